"""Calls a kernel by its address, so that the caller compiles none of the kernel's code again.

A call by name copies the callee into the caller, where it is optimised anew. That would make a conditional with one
gamma draw several times slower to compile. Like `native`, this file relies on Numba's calling convention.
"""

from typing import Annotated, Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic
from numpy.typing import NDArray

from mcmc_kernels.jit import kernel
from mcmc_kernels.random.stream import Stream

# Any layout and read-only, so that one compiled kernel serves every array that a user may hold.
AnyVector = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "A", readonly=True)]
AnyMatrix = Annotated[NDArray[np.float64], types.Array(types.float64, 2, "A", readonly=True)]


def _call(context: Any, builder: Any, address: Any, result: Any, kinds: Any, values: Any) -> Any:
    convention = context.call_conv
    code = builder.inttoptr(address, convention.get_function_type(result, kinds).as_pointer())
    status, value = convention.call_function(builder, code, result, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return value


def address_of(compiled: Any) -> int:
    """Where one specialisation of a kernel lies in this process."""
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller(compiled: Any) -> Any:
    """A function for compiled code that casts its arguments and calls this specialisation. It cannot be cached."""
    target = compiled.signature

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, arguments[0]), signature.args[0], target.args, strict=True)
        values = [context.cast(builder, value, kind, wanted) for value, kind, wanted in given]
        pointer = context.add_dynamic_addr(builder, address_of(compiled), compiled.fndesc.qualname)
        return _call(
            context, builder, builder.ptrtoint(pointer, cgutils.intp_t), target.return_type, target.args, values
        )

    def typed(typing_context: Any, *arguments: Any) -> Any:
        return target.return_type(types.StarArgTuple(arguments)), generate

    return intrinsic(typed)


@intrinsic
def _draw_at(typing_context: Any, address: Any, out: Any, stream: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [arguments[2], *cgutils.unpack_tuple(builder, arguments[3])]
        return _call(context, builder, arguments[0], out.dtype, (stream, *row), values)

    return out.dtype(address, out, stream, row), generate


@kernel
def fill(address: int, stream: Stream, out: Any, columns: Any, row: Any) -> None:
    """Fill `out` from the scalar kernel at `address`. `columns` has an array for each parameter, and `row` a scalar."""
    for i in range(out.size):
        for j in range(len(row)):
            row = tuple_setitem(row, j, columns[j][i])
        out[i] = _draw_at(address, out, stream, row)
