"""Transactions: calls that run one at a time, and that happen wholly or not at all."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from densescan.runtime.arrays import Array

Method = TypeVar("Method", bound=Callable[..., Any])


def _restore_attributes(owner: object, saved: dict[str, Any]) -> None:
    vars(owner).update(saved)
    for name in vars(owner).keys() - saved.keys():
        delattr(owner, name)


class UndoLog:
    """How to take back what the running call has changed, and the lock that callers wait for.

    A change is logged before it is made, so a call pays only for what it touches. Every step must
    be safe to repeat: a second Ctrl-C may cut it short, and the next call then takes it again.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.steps: list[Callable[[], object]] = []
        self.in_call = False

    def on_failure(self, step: Callable[[], object]) -> None:
        self.steps.append(step)

    def keep_attributes(self, owner: object) -> None:
        """Log which objects the owner's attributes refer to, but not what those objects hold."""
        self.on_failure(functools.partial(_restore_attributes, owner, vars(owner).copy()))

    def assign(self, array: Array, index: Any, values: Any) -> None:
        """`array[index] = values`, in a way that can be taken back."""
        self.on_failure(functools.partial(array.__setitem__, index, array[index].copy()))
        array[index] = values

    def roll_back(self, steps_to_keep: int) -> None:
        while len(self.steps) > steps_to_keep:
            self.steps[-1]()
            self.steps.pop()


def transaction(method: Method) -> Method:
    """Make a transaction of a method whose object has an `_undo` log. Nested calls share one."""

    @functools.wraps(method)
    def call(self: Any, *args: Any, **options: Any) -> Any:
        undo: UndoLog = self._undo
        with undo.lock:
            nested = undo.in_call
            if not nested:
                undo.roll_back(0)
            steps, start = undo.steps, len(undo.steps)
            try:
                undo.in_call = True
                undo.keep_attributes(self)
                result = method(self, *args, **options)
                # No function is called from here on, so Python has no occasion to raise Ctrl-C.
                undo.in_call, undo.steps = nested, steps if nested else []
                return result
            except BaseException:
                undo.in_call, undo.steps = nested, steps
                undo.roll_back(start)
                raise

    return cast(Method, call)
