"""The files of compiled code, made to survive edits, damage and read-only folders.

`internals.py` puts them in the place of Numba's own.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config

_LAYERS_WITH_KERNELS = ("runtime", "metrics", "search", "algorithms")


@functools.cache
def source_hash() -> str:
    """Of all code that a kernel may call. Numba watches only the kernel's own file."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(repr(config.BOUNDSCHECK).encode())  # Numba's own key omits it.
    for layer in _LAYERS_WITH_KERNELS:
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def is_read_only(folder: str) -> bool:
    return os.access(folder, os.X_OK) and not os.access(folder, os.W_OK)


class CacheFolders:
    """One kernel's files in several folders. It loads from any of them, and saves to the first.

    A damaged file counts as missing, so its code is compiled again and written over it.
    """

    def __init__(self, folders: list[Any], dumps: Callable[[object], bytes]) -> None:
        self._folders, self._dumps, self.flush = folders, dumps, folders[0].flush

    def save(self, key: object, data: object) -> None:
        payload = self._dumps((key, data))
        self._folders[0].save(key, (zlib.crc32(payload), payload))

    def load(self, key: object) -> object:
        for folder in self._folders:
            with contextlib.suppress(Exception):
                checksum, payload = folder.load(key)
                if checksum == zlib.crc32(payload):  # Damaged machine code would crash the process.
                    saved_key, data = pickle.loads(payload)
                    # Two processes that compile at once may give one file name to different code.
                    if saved_key == key:
                        return data
        return None
