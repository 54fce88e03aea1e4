"""How Numba lays arrays, scalars and pointers out in 8-byte words, so that Python can write what kernels read."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from mcmc_kernels.native.codegen import WORD, Builder, Context, Signature, Type, Value, Values

DATA_WORD = 4  # Where an array's header has the address of its elements.

_FIRST_FIELD = object.__basicsize__
_word_at = ctypes.c_ssize_t.from_address


def dtype_of(kind: Type) -> np.dtype:
    """NumPy's type for one of Numba's scalar types."""
    return as_dtype(kind)


def word_count(kind: Type) -> int:
    """The number of words that hold an array's header, a scalar or a pointer."""
    return 5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


def data_address(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a fifth of the time. NumPy's C interface has it as the first field of every array."""
    return _word_at(id(array) + _FIRST_FIELD).value


def array_words(array: np.ndarray) -> tuple[int, ...]:
    """Numba's header for a view of `array`. The caller keeps the array alive."""
    return (0, 0, array.size, array.itemsize, data_address(array), *array.shape, *array.strides)


def pointer_to(context: Context, builder: Builder, base: Value, offset: int, kind: Type) -> Value:
    """Emit the address of the value that lies `offset` words after `base`."""
    word = builder.gep(builder.bitcast(base, WORD.as_pointer()), [WORD(offset)])
    return builder.bitcast(word, context.get_data_type(kind).as_pointer())


def load(context: Context, builder: Builder, base: Value, offset: int, kind: Type) -> Value:
    """Emit a load of that value."""
    value = context.unpack_value(builder, kind, pointer_to(context, builder, base, offset, kind))
    if not isinstance(kind, types.Array):
        return value
    # A null owner that LLVM can see lets it drop all reference counting on the view.
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)
    array.parent = array.parent.type(None)
    return array._getvalue()


def table_reader(kinds: Sequence[Type]) -> Callable[[np.ndarray], tuple]:
    """Make `read(table)`, which gives the tuple of arrays and structs whose words lie end to end in `table`."""
    result = types.Tuple(kinds)

    def generate(context: Context, builder: Builder, signature: Signature, arguments: Values) -> Value:
        base = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offsets = np.cumsum([0, *map(word_count, kinds)]).tolist()
        items = [load(context, builder, base, offset, kind) for offset, kind in zip(offsets, kinds, strict=False)]
        return context.make_tuple(builder, result, items)

    return intrinsic(lambda typing_context, table: (result(table), generate))
