"""Numba's cache of compiled code, made to survive edits, damage and read-only folders."""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config
from numba.core import caching

_LAYERS_WITH_KERNELS = ("runtime", "metrics", "search", "algorithms")


@functools.cache
def _source_hash() -> str:
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(repr(config.BOUNDSCHECK).encode())  # Numba's own key omits it.
    for layer in _LAYERS_WITH_KERNELS:
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class _CheckedFiles(caching.IndexDataCacheFile):
    """A damaged file counts as missing, so its code is compiled again and written over it."""

    def _load_index(self) -> dict[object, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # Unpickling fails in many ways.
            return {}

    def save(self, key: object, data: object) -> None:
        payload = self._dump((key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: object) -> object:
        with contextlib.suppress(Exception):
            checksum, payload = super().load(key)
            if checksum == zlib.crc32(payload):  # Damaged machine code would crash the process.
                saved_key, data = pickle.loads(payload)
                # Two processes that compile at once may give one file name to different code.
                return data if saved_key == key else None
        return None


class _Folders:
    """Loads from any of several folders, and saves to the first."""

    def __init__(self, folders: list[str], name: str) -> None:
        self._files = [_CheckedFiles(folder, name, _source_hash()) for folder in folders]
        self.save, self.flush = self._files[0].save, self._files[0].flush

    def load(self, key: object) -> object:
        return next(filter(None, (files.load(key) for files in self._files)), None)


class _LastResort(caching.InTreeCacheLocator):
    """Numba refuses to go on when no folder is writable, even if one holds all that it needs."""

    def ensure_cache_path(self) -> None:
        pass


class _Implementation(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _LastResort)

    # Numba watches only a kernel's own file, and would miss a change in what the kernel calls.
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}-{_source_hash()}"


def _read_only_folders(function: Callable[..., Any]) -> list[str]:
    """Those of Numba's usual places that it passes over."""
    kinds = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
    if config.CACHE_DIR:
        kinds.append(caching.UserProvidedCacheLocator)
    folders = [kind(function, inspect.getfile(function)).get_cache_path() for kind in kinds]
    return [path for path in folders if os.access(path, os.X_OK) and not os.access(path, os.W_OK)]


class KernelCache(caching.FunctionCache):
    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        folders = [self.cache_path, *_read_only_folders(function)]
        self._cache_file = _Folders(folders, self._impl.filename_base)

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(OSError):  # A full disk should cost a recompilation, not the fit.
            super().save_overload(sig, data)
