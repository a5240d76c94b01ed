"""The project's Numba decorators.

Compiled code never allocates: Python owns every array, so Numba's reference counting is off.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from numba import config, njit
from numba.extending import overload_method, register_jitable

from densescan.runtime.jit import internals
from densescan.runtime.jit.borrowed import CLASSES_WITH_METHODS, Borrowed

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {**internals.NO_REFERENCE_COUNTS, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}
_METHOD_NAMES: set[str] = set()

# How many vectors of running sums fit the processor's registers.
SUMS_AT_ONCE = 4 if "+avx512f" in internals.CPU_FEATURES else 2


def _refuse_to_interpret(*_: object) -> NoReturn:
    raise OSError(
        "densescan cannot run while NUMBA_DISABLE_JIT is set, because its kernels exist only as "
        "compiled code. Unset NUMBA_DISABLE_JIT, or set it to 0."
    )


def callback(function: Callable[..., Any], arguments: tuple[Any, ...], result: Any) -> Any:
    """Compile now, as a C function. Its `address` is valid while the result is kept."""
    if config.DISABLE_JIT:
        _refuse_to_interpret()
    options = {**_OPTIONS, "no_cfunc_wrapper": False}
    compiled = internals.CFunc(function, (arguments, result), {}, options)
    internals.cache_where_possible(compiled, function).compile()
    return compiled


def kernel(function: Function) -> Function:
    """Compile on the first call from Python, run without the GIL, and cache where possible."""
    if config.DISABLE_JIT:  # Importing must still work, for programs that never call a kernel.
        return cast(Function, _refuse_to_interpret)
    return internals.cache_where_possible(njit(nogil=True, **_OPTIONS)(function), function)


def inline(function: Function) -> Function:
    """A helper of kernels, merged into each caller."""
    return register_jitable(**_INLINED)(function)


def subroutine(function: Function) -> Function:
    """A helper of kernels that is too large or too rarely reached to be worth merging."""
    return register_jitable(**_OPTIONS)(function)


def compiled_methods(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple that is borrowed, or part of what is.

    The tuple's class picks the code at compile time, which survives Numba's cache where passing
    a function does not. Numba tells such classes apart by name, so each name must be unique,
    and a method hides any borrowed tuple's field of the same name.
    """
    CLASSES_WITH_METHODS.add(cls)
    for name, member in vars(cls).items():
        if callable(member) and not name.startswith("_") and name not in _METHOD_NAMES:
            _METHOD_NAMES.add(name)
            _register_method(name, member)
    return cls


def _register_method(name: str, method: Callable[..., Any]) -> None:
    @functools.wraps(method)  # Numba reads the parameters from here.
    def choose(self: Any, *args: object) -> object:
        return getattr(self.instance_class, name, None)

    # On Numba's own type for named tuples, the method would hide fields in other people's code.
    overload_method(Borrowed, name, strict=False, jit_options=_INLINED)(choose)
