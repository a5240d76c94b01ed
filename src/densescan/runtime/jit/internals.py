"""Every private interface of Numba that densescan uses. Check this module against each new Numba.

Compiling needs the names that are imported at the top. Caching needs much more, so a kernel runs
without a cache if any of that has moved or changed.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import config
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from densescan.runtime.jit.cache import CacheFolders, is_read_only, source_hash

__all__ = ["AttributeTemplate", "CFunc", "cgutils", "global_compiler_lock", "infer_getattr"]

# Numba's cache is keyed by the same features.
CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
NO_REFERENCE_COUNTS = {"_nrt": False}


@functools.cache
def _cache_class() -> Any:
    """Numba's own cache, changed to keep its files in `CacheFolders`."""
    from numba.core import caching, serialize

    class IndexedFiles(caching.IndexDataCacheFile):
        def _load_index(self) -> dict[object, str]:
            try:
                return dict(super()._load_index())
            except Exception:  # A damaged index counts as empty, and is written over.
                return {}

    class LastResort(caching.InTreeCacheLocator):
        def ensure_cache_path(self) -> None:
            """Numba gives up when no folder is writable, even if one holds all that it needs."""

    class Implementation(caching.CompileResultCacheImpl):
        _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, LastResort)

    class KernelCache(caching.FunctionCache):
        _impl_class = Implementation

        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__(function)
            locators = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
            if config.CACHE_DIR:
                locators.append(caching.UserProvidedCacheLocator)
            source = inspect.getfile(function)
            usual = [locator(function, source).get_cache_path() for locator in locators]
            name = f"{self._impl.filename_base}-{source_hash()}"
            folders = [self.cache_path, *filter(is_read_only, usual)]
            # Numba's own files would miss an edit to what a kernel calls, so they must be replaced.
            delattr(self, "_cache_file")
            files = [IndexedFiles(folder, name, source_hash()) for folder in folders]
            self._cache_file = CacheFolders(files, serialize.dumps)

        def load_overload(self, *arguments: Any, **options: Any) -> Any:
            with contextlib.suppress(Exception):
                return super().load_overload(*arguments, **options)

        def save_overload(self, *arguments: Any, **options: Any) -> None:
            with contextlib.suppress(Exception):  # A full disk costs a compilation, not the fit.
                super().save_overload(*arguments, **options)

    return KernelCache


def cache_where_possible(compiled: Any, function: Callable[..., Any]) -> Any:
    """Give a dispatcher or a `CFunc` our cache, unless Numba has changed or finds no folder."""
    with contextlib.suppress(Exception):
        compiled._cache = _cache_class()(function)
    return compiled
