"""Calls BLAS and LAPACK by addresses that are passed at run time, so that cached code is valid in every process."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from mcmc_kernels.native.codegen import Builder, Context, Definition, Signature, Type, TypingContext, Value, Values


def scipy_address(library: str, name: str) -> int:
    """Where a routine of SciPy's "blas" or "lapack" lies in this process."""
    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)


@intrinsic
def call_fortran(typing_context: TypingContext, address: Type, arguments: Type) -> Definition:
    """Call a routine on a tuple of pointers and numbers. Each number is passed by reference, and a `uint8` is a letter.

    It gives what the last integer has become, which in LAPACK is `info`.
    """

    def generate(context: Context, builder: Builder, signature: Signature, given: Values) -> Value:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, given[1]), strict=True):
            if isinstance(kind, types.Integer) and kind != types.uint8:
                value = last_integer = cgutils.alloca_once_value(
                    builder, context.cast(builder, value, kind, types.int32)
                )
            elif isinstance(kind, types.Number):
                value = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(value, cgutils.voidptr_t))
        routine = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(given[0], routine.as_pointer()), pointers)
        return builder.load(last_integer)

    return types.int32(address, arguments), generate


@intrinsic
def shifted(typing_context: TypingContext, pointer: Type, elements: Type) -> Definition:
    """The pointer, so many elements further on."""

    def generate(context: Context, builder: Builder, signature: Signature, given: Values) -> Value:
        return builder.gep(given[0], [given[1]])

    return pointer(pointer, types.int64), generate


@intrinsic
def as_integers(typing_context: TypingContext, pointer: Type) -> Definition:
    """Work space as Fortran's integers, each of which is half as wide as a float."""

    def generate(context: Context, builder: Builder, signature: Signature, given: Values) -> Value:
        return builder.bitcast(given[0], cgutils.int32_t.as_pointer())

    return types.CPointer(types.int32)(pointer), generate
