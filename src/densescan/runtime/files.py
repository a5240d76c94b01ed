"""Writes a file whole or not at all."""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def is_special(path: str | os.PathLike[str]) -> bool:
    """A pipe, a device or an open descriptor, which is written into and never replaced."""
    if re.match(r"/dev/(std(out|err)$|fd/)|/proc/\w+/fd/", os.path.abspath(path)):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".densescan-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    with contextlib.suppress(OSError):  # Not every system can do this for a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def _copying_into(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write to a pipe or a device by way of a temporary file, because many writers seek."""
    with open(path, "ab") as target, tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, target)


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a file to write. It replaces `path`, with the same permissions, once it is complete."""
    try:
        with _copying_into(path) if is_special(path) else _replacing(Path(path).resolve()) as file:
            yield file
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror or error}.") from None
