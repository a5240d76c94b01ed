"""The `densescan` command."""

import contextlib
import gc
import io
import signal
import sys
import warnings
import zlib
from collections.abc import Iterator, Sequence
from importlib import import_module

from densescan.cli.arguments import make_parser
from densescan.cli.options import tell

_EXPECTED = (ValueError, TypeError, OverflowError, OSError, ImportError, MemoryError)


@contextlib.contextmanager
def _threads_limited(jobs: int | None) -> Iterator[None]:
    """Reading, writing and pictures use the threads of Arrow and BLAS, which --jobs caps too."""
    if jobs is None or jobs < 1:
        yield
        return
    import numpy  # noqa: F401  Only a BLAS that is loaded can be limited.
    import pyarrow as pa
    from threadpoolctl import threadpool_limits

    before = pa.cpu_count()
    pa.set_cpu_count(min(jobs, before))
    try:
        with threadpool_limits(pa.cpu_count()):
            yield
    finally:
        pa.set_cpu_count(before)


def console() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    gc.set_threshold(10**6)  # By default, collecting takes half of the time to read JSON.
    status = main()
    gc.freeze()  # Collecting the libraries' objects at exit would take a fifth of a small job.
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Column names may not fit the locale.
    try:
        with warnings.catch_warnings(), _threads_limited(getattr(options, "jobs", None)):
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            import_module(f"densescan.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        sys.stdout = None  # The reader has left; do not flush at exit.
        return 141
    except (*_EXPECTED, EOFError, zlib.error) as error:  # The last two from a gzipped stream.
        print("densescan: error:", " ".join(str(error).split()) or "out of memory", file=sys.stderr)
        return 1
    return 0
