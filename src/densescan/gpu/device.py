"""Finds the GPU of one job, and says how much work it can take at a time."""

import contextlib
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

_SHARE_OF_MEMORY = 1 / 8
_BYTES_PER_PAIR = 8
_PAIRS_PER_ROW_IN_FLIGHT = 256
_BLOCK_ELEMENTS = 2**25
_QUEUED_BYTES = 2**16  # CUDA takes this much from ordinary memory at once.


@dataclass(frozen=True)
class Device:
    location: torch.device
    batch_size: int | None
    verbose: bool

    @property
    def name(self) -> str:
        return str(self.location) if self.location.type == "cuda" else "interpreter"

    @property
    def is_hopper(self) -> bool:
        """Whether the GPU is of the Hopper generation. The interpreter counts as one."""
        return self.name == "interpreter" or torch.cuda.get_device_capability(self.location)[0] == 9

    def tensor(self, values: Any, dtype: torch.dtype | None = None) -> Tensor:
        """A copy of host values. A small one is queued without waiting for the GPU."""
        values = np.asarray(values)
        if values.nbytes <= _QUEUED_BYTES:
            return torch.from_numpy(values.copy()).to(self.location, dtype, non_blocking=True)
        if min(values.strides) < 0:  # Even on an axis of one element.
            values = values.copy()
        return torch.tensor(values, dtype=dtype, device=self.location)

    def pair_budget(self) -> int:
        """How many pairs of rows one list may hold."""
        if self.batch_size:
            return self.batch_size * _PAIRS_PER_ROW_IN_FLIGHT
        if self.location.type != "cuda":
            return _BLOCK_ELEMENTS
        memory = torch.cuda.get_device_properties(self.location).total_memory
        return int(memory * _SHARE_OF_MEMORY / _BYTES_PER_PAIR)

    def blocks(self, n_rows: int, width: int) -> Iterator[slice]:
        """Stretches of rows whose float64 temporaries stay small."""
        step = min(_BLOCK_ELEMENTS // width + 1, self.batch_size or n_rows)
        return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, max(step, 1)))


def _find_gpu(name: str, data_gpu: int | None) -> torch.device:
    if not torch.cuda.is_available():
        cause = "finds no usable GPU" if torch.version.cuda else "was built without CUDA"
        raise ValueError(
            f"Device {name!r} needs an NVIDIA GPU, but torch {torch.__version__} {cause}. "
            "Use device 'cpu', which gives the same labels."
        )
    count = torch.cuda.device_count()
    if ":" in name:
        index = int(name.partition(":")[2])
    else:
        index = torch.cuda.current_device() if data_gpu is None else data_gpu
    if index >= count:
        raise ValueError(f"There is no device {name!r}: the GPUs are numbered 0 to {count - 1}.")
    if torch.version.hip or torch.cuda.get_device_capability(index) < (8, 0):
        raise ValueError(
            f"Device {name!r} is a {torch.cuda.get_device_name(index)}, but the kernels need an "
            "NVIDIA GPU of compute capability 8.0 or more. Use device 'cpu'."
        )
    try:
        triton.runtime.driver.active.get_current_device()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        raise ValueError(
            f"Device {name!r} needs a C compiler and Python's headers, with which Triton builds "
            f"its launcher, but that failed: {error} Install them, or use device 'cpu'."
        ) from error
    return torch.device("cuda", index)


@contextlib.contextmanager
def open_device(
    name: str, data_gpu: int | None, batch_size: int | None, verbose: bool
) -> Iterator[Device]:
    """Open the named GPU, or without a number the data's. Work goes to its current stream."""
    interpreted = triton.knobs.runtime.interpret
    location = torch.device("cpu") if interpreted else _find_gpu(name, data_gpu)
    # The interpreter computes with NumPy, which would report the overflows that filters allow for.
    with np.errstate(all="ignore") if interpreted else torch.cuda.device(location):
        try:
            yield Device(location, batch_size, verbose)
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"The GPU {location} ran out of memory. Lower batch_size (now {batch_size}) or the "
                "number of rows, give float32 in place of float64, or use device 'cpu'."
            ) from error
