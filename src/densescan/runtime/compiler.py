"""The project's Numba decorators.

Compiled code never allocates: Python owns every array, so Numba's reference counting is off.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import config, njit, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.codegen import get_host_cpu_features
from numba.extending import overload_method, register_jitable

from densescan.runtime.borrowed import Borrowed

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}
_LAYERS_WITH_KERNELS = ("runtime", "metrics", "search", "algorithms")
_METHOD_NAMES: set[str] = set()

# The vectors of running sums that fit the registers. Numba's cache is keyed by the same features.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
SUMS_AT_ONCE = 4 if "+avx512f" in _FEATURES else 2


@functools.cache
def _source_hash() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(repr(config.BOUNDSCHECK).encode())  # Numba's own key omits it.
    for layer in _LAYERS_WITH_KERNELS:
        for path in sorted((package / layer).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class _Implementation(FunctionCache._impl_class):
    # Numba watches only a kernel's own file, and would miss a change in what the kernel calls.
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}-{_source_hash()}"


class _Cache(FunctionCache):
    _impl_class = _Implementation

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(OSError):  # A full disk should cost a recompilation, not the fit.
            super().save_overload(sig, data)


def _cache_where_possible(compiled: Any, function: Callable[..., Any]) -> Any:
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _Cache(function)
    return compiled


def callback(function: Callable[..., Any], arguments: tuple[Any, ...], result: Any) -> Any:
    """Compile now, as a C function. Its `address` is valid while the result is kept."""
    options = {**_OPTIONS, "no_cfunc_wrapper": False}
    compiled = _cache_where_possible(CFunc(function, (arguments, result), {}, options), function)
    compiled.compile()
    return compiled


def kernel(function: Function) -> Function:
    """Compile on the first call from Python, run without the GIL, and cache where possible."""
    return _cache_where_possible(njit(nogil=True, **_OPTIONS)(function), function)


def inline(function: Function) -> Function:
    """A helper of kernels, merged into each caller."""
    return register_jitable(**_INLINED)(function)


def subroutine(function: Function) -> Function:
    """A helper of kernels that is too large or too rarely reached to be worth merging."""
    return register_jitable(**_OPTIONS)(function)


def compiled_methods(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple.

    The tuple's class picks the code at compile time, which survives Numba's cache where passing
    a function does not. Numba tells such classes apart by name, so each name must be unique,
    and a method hides any tuple's field of the same name.
    """
    for name, member in vars(cls).items():
        if callable(member) and not name.startswith("_") and name not in _METHOD_NAMES:
            _METHOD_NAMES.add(name)
            _register_method(name, member)
    return cls


def _register_method(name: str, method: Callable[..., Any]) -> None:
    @functools.wraps(method)  # Numba reads the parameters from here.
    def choose(self: Any, *args: object) -> object:
        return getattr(self.instance_class, name, None)

    for receiver in (types.BaseNamedTuple, Borrowed):
        overload_method(receiver, name, strict=False, jit_options=_INLINED)(choose)
