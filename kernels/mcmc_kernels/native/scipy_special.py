"""The C functions of `scipy.special.cython_special`, under symbols that are the same in every process.

Code that calls one holds only its symbol, and so can be cached on disk. `link` must run before that code is loaded.
"""

from functools import cache

import llvmlite.binding as llvm
from numba import types
from numba.extending import get_cython_function_address

_SIGNATURES: dict[str, str] = {}  # As Cython writes them, by the function's name.


def _symbol(name: str) -> str:
    return f"scipy_special_{name}"


def declare(name: str, arguments: int) -> types.ExternalFunction:
    """A function of floats, for kernels to call. After those it takes a 0, which Cython's convention asks for."""
    _SIGNATURES[name] = f"double ({'double, ' * arguments}int __pyx_skip_dispatch)"
    return types.ExternalFunction(_symbol(name), types.float64(*[types.float64] * arguments, types.intc))


@cache
def _link(name: str) -> None:
    from scipy import LowLevelCallable
    from scipy.special import cython_special

    for exported, capsule in vars(cython_special)["__pyx_capi__"].items():
        # A function of several types is exported once for each, with a numbered prefix.
        is_namesake = exported.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
        if is_namesake and LowLevelCallable(capsule).signature == _SIGNATURES[name]:
            llvm.add_symbol(_symbol(name), get_cython_function_address(cython_special.__name__, exported))
            return
    raise ImportError(f"this version of SciPy does not export `{name}` as `{_SIGNATURES[name]}`: install another")


def link() -> None:
    """It is left until it is needed, since `scipy.special` is slow to import."""
    for name in _SIGNATURES:
        _link(name)
