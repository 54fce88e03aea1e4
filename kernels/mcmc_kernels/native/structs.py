"""Teaches Numba to take a `Struct` as an argument, and to read and assign its fields."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.pythonapi import _UnboxContext
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from mcmc_kernels.native.codegen import Builder, Context, Definition, Signature, Type, TypingContext, Value, Values
from mcmc_kernels.native.layout import load, pointer_to


class StructType(types.Type):
    """A pointer to the words of a `Struct`. Fields are loaded where they are used, and nothing counts references."""

    def __init__(self, struct: Any) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")


def register_struct_type(cls: type[StructType]) -> type[StructType]:
    """Tell Numba how to hold a subclass of `StructType`, which can then have methods of its own."""
    register_model(cls)(models.OpaqueModel)
    return cls


register_struct_type(StructType)


@unbox(StructType)
def _unbox_struct(kind: StructType, value: Value, unboxing: _UnboxContext) -> NativeValue:
    address = unboxing.pyapi.object_getattr_string(value, "address")
    pointer = unboxing.pyapi.long_as_voidptr(address)
    unboxing.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Type | None:
        field = kind.struct.layout.get(name)
        return field.numba_type if field else None


@lower_getattr_generic(StructType)
def load_field(context: Context, builder: Builder, kind: StructType, struct: Value, name: str) -> Value:
    field = kind.struct.layout[name]
    return load(context, builder, struct, field.offset, field.numba_type)


@lower_setattr_generic(StructType)
def _store_field(context: Context, builder: Builder, signature: Signature, arguments: Values, name: str) -> None:
    field = signature.args[0].struct.layout[name]
    value = context.cast(builder, arguments[1], signature.args[1], field.numba_type)
    pointer = pointer_to(context, builder, arguments[0], field.offset, field.numba_type)
    context.pack_value(builder, field.numba_type, value, pointer)


@intrinsic
def struct_at(typing_context: TypingContext, address: Type, kind: Type) -> Definition:
    """The struct of Numba type `kind` that lies at `address`."""

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return kind.instance_type(types.int64, kind), generate
