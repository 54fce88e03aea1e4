"""The private parts of a `Dispatcher`, which is what `njit` makes: its cache, and the machine code that it holds."""

from collections.abc import Callable
from typing import TypeAlias

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher

from mcmc_kernels.native.codegen import Type

Specialisation: TypeAlias = CompileResult  # A function's machine code for one signature.


def wrap_compilation(function: Dispatcher, decorator: Callable[[Callable], Callable]) -> None:
    """Apply a decorator to each compilation of the function, those that a call sets off included."""
    function.compile = decorator(function.compile)


def use_cache(function: Dispatcher, cache: NullCache) -> None:
    function._cache = cache


def specialise(function: Dispatcher, kinds: tuple[Type, ...]) -> Specialisation:
    """Compile the function for these types of argument, or load it from its cache."""
    function.compile(kinds)
    return function.overloads[kinds]


def address_of(compiled: Specialisation) -> int:
    """Where the code lies in this process. The address is valid for as long as its dispatcher lives."""
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def callable_from_python(compiled: Specialisation) -> Callable:
    """It converts its arguments to the types of this signature, where the dispatcher would compile for theirs."""
    return compiled.entry_point
