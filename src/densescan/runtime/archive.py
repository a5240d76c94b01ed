"""A zip of .npy arrays with a JSON header: a file that can be opened without trusting it."""

import json
import math
import os
import zipfile
from typing import Any

import numpy as np

from densescan.runtime.arrays import Array
from densescan.runtime.files import atomic_write

_HEADER = "header.json"
_ARRAY = "$array"
_CHUNK_BYTES = 2**24


def write_archive(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """Write `content`, which is JSON in which arrays may stand anywhere."""
    arrays: dict[str, Array] = {}

    def encode(value: object) -> object:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            return value.item()
        array = np.asarray(value)
        if array.dtype == object:
            raise TypeError(f"Cannot save {value!r}: a model file holds only numbers and text.")
        arrays[f"{len(arrays)}.npy"] = array
        return {_ARRAY: next(reversed(arrays))}

    header = json.dumps(content, default=encode, indent=1)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), False)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        size = archive.getinfo(name).file_size - member.tell()
        if fortran or dtype.kind not in "biufmM" or math.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"{name} does not hold the {dtype} of shape {shape} that it promises")
        data = np.empty(size, np.uint8)
        for start in range(0, size, _CHUNK_BYTES):
            data[start : start + _CHUNK_BYTES] = np.frombuffer(member.read(_CHUNK_BYTES), np.uint8)
    return data.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_archive(path: str | os.PathLike[str], kind: str, version: int) -> dict[str, Any]:
    """Read what `write_archive` wrote. The arrays never take more memory than the file's size."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(info.file_size for info in archive.infolist()) > os.fstat(file.fileno()).st_size:
                raise ValueError("its parts add up to more than the file")
            text, unread = archive.read(_HEADER), set(archive.namelist())
            header = json.loads(text)
            if header["format"] != kind:
                raise ValueError(f"it is a {header['format']}")
            if header["version"] <= version:

                def decode(item: dict[str, Any]) -> object:
                    if set(item) != {_ARRAY}:
                        return item
                    unread.remove(item[_ARRAY])
                    return _read_array(archive, item[_ARRAY])

                return json.loads(text, object_hook=decode)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each fail in many ways.
            raise ValueError(
                f"{path} is not a {kind}, or is damaged or cut short: {error}"
            ) from None
    raise ValueError(
        f"{path} has format version {header['version']}, but this densescan reads up to "
        f"{version}. Upgrade densescan."
    )
