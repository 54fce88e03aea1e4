"""Calls a kernel by its address, so that the caller compiles none of the kernel's code again.

A call by name copies the callee into the caller, where it is optimised anew. That would make a conditional with one
gamma draw several times slower to compile.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin
from numpy.typing import NDArray

from mcmc_kernels.jit import allocating_kernel
from mcmc_kernels.native.codegen import (
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    TypingContext,
    Value,
    Values,
    call_address,
)
from mcmc_kernels.native.dispatchers import Specialisation, address_of
from mcmc_kernels.random.stream import Stream

# Any layout and read-only, so that one compiled kernel serves every array that a user may hold.
AnyVector = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "A", readonly=True)]
AnyMatrix = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", readonly=True)]

_ONE = cgutils.intp_t(1)


class Callee(NamedTuple):
    """What a linked function calls: one specialisation of a kernel, with the arguments cast to its types."""

    compiled: Specialisation
    dropped: int = 0  # How many leading arguments it does not take.
    constants: tuple[object, ...] = ()  # What it takes in their place.


Choose = Callable[..., Callee]


def link(function: Callable[..., object]) -> Callable[[Choose], Choose]:
    """Like Numba's `overload`, but the decorated function picks code that is compiled already, given the types.

    The caller then holds an address, so it cannot be cached on disk.
    """

    def register(choose: Choose) -> Choose:
        @infer_global(function)
        class Typing(AbstractTemplate):
            def generic(self, arguments: tuple[Type, ...], keywords: dict[str, Type]) -> Signature:
                kinds = [types.unliteral(kind) for kind in arguments]
                return choose(*kinds).compiled.signature.return_type(*kinds)

        @lower_builtin(function, types.VarArg(types.Any))
        def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
            compiled, dropped, constants = choose(*signature.args)
            wanted = compiled.signature.args
            values = [context.get_constant(*item) for item in zip(wanted, constants, strict=False)]
            given = list(zip(arguments[dropped:], signature.args[dropped:], strict=True))
            for kind in wanted[len(constants) :]:
                if isinstance(kind, types.StarArgTuple | types.StarArgUniTuple):
                    items = [context.cast(builder, *item, to) for item, to in zip(given, kind, strict=True)]
                    values.append(context.make_tuple(builder, kind, items))
                else:
                    values.append(context.cast(builder, *given.pop(0), kind))
            pointer = context.add_dynamic_addr(builder, address_of(compiled), compiled.fndesc.qualname)
            address = builder.ptrtoint(pointer, cgutils.intp_t)
            return call_address(context, builder, address, signature.return_type(*wanted), values)

        return choose

    return register


@intrinsic
def _lengths(typing_context: TypingContext, parameters: Type) -> Definition:
    """The length of each vector in a tuple, and 1 for each scalar."""
    result = types.UniTuple(types.int64, len(parameters))

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        lengths = [
            context.make_array(kind)(context, builder, value).nitems if isinstance(kind, types.Array) else _ONE
            for kind, value in zip(parameters, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        ]
        return context.make_tuple(builder, result, lengths)

    return result(parameters), generate


@intrinsic
def _draw_at(
    typing_context: TypingContext, address: Type, takes: Type, gives: Type, stream: Type, parameters: Type, i: Type
) -> Definition:
    """Call a scalar kernel on element `i` of each parameter. A scalar, or a vector of one element, serves for all."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        values = [arguments[3]]
        for kind, value in zip(parameters, cgutils.unpack_tuple(builder, arguments[4]), strict=True):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                index = builder.select(builder.icmp_signed("==", array.nitems, _ONE), cgutils.intp_t(0), arguments[5])
                pointer = cgutils.get_item_pointer(context, builder, kind, array, [index])
                kind, value = kind.dtype, context.unpack_value(builder, kind.dtype, pointer)
            values.append(context.cast(builder, value, kind, takes))
        return call_address(context, builder, arguments[0], gives(stream, *[takes] * len(parameters)), values)

    return gives(address, takes, gives, stream, parameters, i), generate


@allocating_kernel
def draw_vector(
    address: int, takes: float, gives: float, size: int | None, stream: Stream, *parameters: float | np.ndarray
) -> np.ndarray:
    """Draws from the scalar kernel at `address`, over scalars and vectors that broadcast.

    `takes` and `gives` are examples of the types of that kernel's parameters and result.
    """
    count = 1 if size is None else size
    for length in _lengths(parameters):
        if length != 1 and length != count:
            if count != 1 or size is not None:
                raise ValueError("the parameters could not be broadcast together, or to the size asked for")
            count = length
    out = np.empty(count, type(gives))
    for i in range(count):
        out[i] = _draw_at(address, takes, gives, stream, parameters, i)
    return out
