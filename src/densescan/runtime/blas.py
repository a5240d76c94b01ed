"""Keeps BLAS on one thread for small products, as its idle threads would spin and slow ours."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Guard:
    """The limit may be process-wide, so one thread at a time sets it, works and restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._limit = contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock, self._limit:
            self._limit.enter_context(_libraries().limit(limits=1))
            yield

    def reset(self) -> None:
        """Release the guard in a forked child, which lacks the thread that held it."""
        self._lock = threading.Lock()
        self._limit.close()


single_threaded_blas = _Guard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset)
