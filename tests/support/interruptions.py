"""Raises KeyboardInterrupt at a chosen line of densescan's own code."""

import linecache
import sys
from pathlib import Path

import densescan

PACKAGE = str(Path(densescan.__file__).parent)


def _traced(call, target, on_line):
    def trace(frame, event, _):
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE):
            return None
        # A signal is never raised at a bare `try`, nor between a block and its manager's exit.
        line = linecache.getline(code.co_filename, frame.f_lineno or 0).lstrip()
        if event == "line" and not line.startswith(("with ", "try:")):
            on_line()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call(target)
    finally:
        sys.settrace(before)


def count_lines(call, target):
    lines = []
    _traced(call, target, lambda: lines.append(None))
    return len(lines)


def interrupted(call, target, line, again=None):
    """Whether `call(target)` got that far. `again` counts the steps of undoing before a second."""
    lines_left, steps_left = [line], [again]

    def on_step(frame, event, _):
        if event == "call" and frame.f_back.f_code.co_name == "roll_back":
            steps_left[0] -= 1
            if steps_left[0] == 0:
                raise KeyboardInterrupt

    def on_line():
        lines_left[0] -= 1
        if lines_left[0] < 0:
            sys.setprofile(on_step if again else None)
            raise KeyboardInterrupt

    try:
        _traced(call, target, on_line)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
