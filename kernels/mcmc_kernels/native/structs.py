"""Numba's memory layout and calling convention, as structs and routines use them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

_WORD = ir.IntType(64)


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
def _unbox_struct(kind: StructType, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        field = kind.struct.layout.get(name)
        return field and field.numba_type


def _pointer_to(context: Any, builder: Any, base: Any, offset: int, kind: Any) -> Any:
    word = builder.gep(builder.bitcast(base, _WORD.as_pointer()), [_WORD(offset)])
    return builder.bitcast(word, context.get_data_type(kind).as_pointer())


def _load(context: Any, builder: Any, base: Any, offset: int, kind: Any) -> Any:
    value = context.unpack_value(builder, kind, _pointer_to(context, builder, base, offset, kind))
    if not isinstance(kind, types.Array):
        return value
    # A null owner that LLVM can see lets it drop all reference counting on the view.
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)
    array.parent = array.parent.type(None)
    return array._getvalue()


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    field = kind.struct.layout[name]
    return _load(context, builder, struct, field.offset, field.numba_type)


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = signature.args[0].struct.layout[name]
    value = context.cast(builder, arguments[1], signature.args[1], field.numba_type)
    pointer = _pointer_to(context, builder, arguments[0], field.offset, field.numba_type)
    context.pack_value(builder, field.numba_type, value, pointer)


@intrinsic
def struct_at(typing_context: Any, address: Any, kind: Any) -> Any:
    """The struct of Numba type `kind` that lies at `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return kind.instance_type(types.int64, kind), generate


def word_count(kind: Any) -> int:
    """The number of 8-byte words that hold an array's header, a scalar or a pointer."""
    return 5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


def array_words(array: np.ndarray) -> list[int]:
    """Numba's header for a view of `array`. The caller keeps the array alive."""
    return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]


def table_reader(kinds: Sequence[Any]) -> Any:
    """Make `read(table)`, which gives the tuple of arrays and structs whose words lie end to end in `table`."""
    result = types.Tuple(kinds)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offsets = np.cumsum([0, *map(word_count, kinds)]).tolist()
        items = [_load(context, builder, base, offset, kind) for offset, kind in zip(offsets, kinds, strict=False)]
        return context.make_tuple(builder, result, items)

    return intrinsic(lambda typing_context, table: (result(table), generate))


def code_address(dispatcher: Any, argument: StructType) -> int:
    """Compile (or load) `dispatcher(argument) -> None`. The address is valid for as long as the dispatcher lives."""
    dispatcher.compile((argument,))
    compiled = dispatcher.overloads[(argument,)]
    if compiled.signature.return_type != types.none:
        raise TypeError(f"{dispatcher.__name__} must return nothing, to be called as a routine")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def invoke(typing_context: Any, routine: StructType) -> Any:
    """Run a `Routine` from a kernel, by its address. Its exceptions pass through with their arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.none, signature.args)
        code = builder.inttoptr(_get_field(context, builder, routine, arguments[0], "code"), function_type.as_pointer())
        status, _ = convention.call_function(builder, code, types.none, signature.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(routine), generate


@intrinsic
def call_python(typing_context: Any, identity: Any) -> Any:
    """Take the GIL and call the object with this `id`. An exception stays set on the thread, traceback and all."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [])
        python.decref(result)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64), generate
