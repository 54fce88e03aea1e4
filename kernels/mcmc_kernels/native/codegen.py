"""The types that code generators take and give, and the call by address that several of them emit."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import base, cgutils, typing

Builder: TypeAlias = ir.IRBuilder
Context: TypeAlias = base.BaseContext
Signature: TypeAlias = typing.Signature
TypingContext: TypeAlias = typing.Context
Type: TypeAlias = types.Type  # Numba's, of a value in compiled code.
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[ir.Value]
# What an intrinsic makes of the types of its arguments: its signature, and the function that emits its instructions.
Definition: TypeAlias = tuple[Signature, Callable[[Context, Builder, Signature, Values], Value | None]]

WORD = ir.IntType(64)


def call_address(context: Context, builder: Builder, address: Value, signature: Signature, arguments: Values) -> Value:
    """Emit a call of the compiled function at `address`. Its exceptions pass through."""
    convention, result, kinds = context.call_conv, signature.return_type, signature.args
    code = builder.inttoptr(address, convention.get_function_type(result, kinds).as_pointer())
    status, value = convention.call_function(builder, code, result, kinds, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return value
