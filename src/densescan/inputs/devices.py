"""Arrays that live on a GPU, and the way to the host and back. No library is imported for it."""

import re
import sys
from typing import Any

from densescan.inputs.parameters import ParameterError


def check_device(device: object) -> str:
    """Gives "cpu", "cuda" or "cuda:N". No card has run the kernels, so "auto" takes none."""
    name = str(device) if _is_instance(device, "torch", "device") else device
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|torch|cuda(:[0-9]{1,4})?", name):
        raise ParameterError(f"device {device!r} is unknown. Use auto, cpu, cuda or cuda:N.")
    return {"auto": "cpu", "torch": "cuda"}.get(name, name)


def _is_instance(value: object, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def is_tensor(values: object) -> bool:
    return _is_instance(values, "torch", "Tensor")


def is_on_gpu(values: Any) -> bool:
    return values.is_cuda if is_tensor(values) else _is_instance(values, "cupy", "ndarray")


def gpu_number(values: Any) -> int | None:
    """Of the GPU that holds the values, if one does."""
    if not is_on_gpu(values):
        return None
    return values.device.index if is_tensor(values) else values.device.id


def check_tensor(name: str, tensor: Any, half: bool = False) -> Any:
    """A plain tensor with the same values, of a type that NumPy has: float16 only with `half`."""
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta or tensor.is_quantized:
        raise ValueError(f"{name} is a sparse, nested, quantized or meta tensor. Give a plain one.")
    is_short = tensor.is_floating_point() and tensor.element_size() < 4
    is_short = is_short and not (half and tensor.dtype == torch.float16)
    tensor = tensor.detach() if tensor.requires_grad else tensor
    return (tensor.float() if is_short else tensor).resolve_conj().resolve_neg()


def to_host(values: Any, name: str = "X", half: bool = False) -> Any:
    """A tensor or a CuPy array as a NumPy one. Anything else is returned as it is."""
    if is_tensor(values):
        return check_tensor(name, values, half).cpu().numpy()
    return values.get() if is_on_gpu(values) else values


def same_kind(result: Any, like: Any) -> Any:
    """`result` in the library and on the GPU of `like`, or as NumPy if that is on no GPU."""
    if not is_on_gpu(like):
        return to_host(result)
    if is_tensor(like):
        return sys.modules["torch"].as_tensor(result, device=like.device)
    cupy = sys.modules["cupy"]
    with like.device:
        return cupy.asarray(cupy.from_dlpack(result) if is_tensor(result) else result)
