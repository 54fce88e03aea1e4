"""State that Python and kernels share: named scalars and arrays behind one pointer."""

import math
import struct as packing
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, NoReturn, Self, TypeVar, dataclass_transform, get_args, get_origin

import numpy as np
from numba import types
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.layout import array_words, data_address, word_count
from mcmc_kernels.native.routines import code_address, invoke
from mcmc_kernels.native.structs import StructType, struct_at

Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]
ShortIndices = Annotated[NDArray[np.uint32], types.uint32[::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Bits = Annotated[int, types.uint64]

F = TypeVar("F", bound=Callable[..., None])

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}
_BLOCK = 2**14
_PADDING = 128  # Two cache lines, which some processors fetch as a pair.


class Codec(packing.Struct):
    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Numba's cache pickles a class of structs whole, if a script defines it."""
        return Codec, (self.format,)


class _Arena:
    """Hands out aligned runs of zeros, with a gap between them. A run builds hundreds, so each must be cheap."""

    def __init__(self) -> None:
        self._block, self._address, self._used = memoryview(b""), 0, _BLOCK

    def take(self, size: int) -> tuple[memoryview, int, int]:
        """A block, and the offset and address of the run in it. The block is freed with the last of its runs."""
        start = self._used
        if start + size + _PADDING > _BLOCK:
            block = np.zeros(max(size + 2 * _PADDING, _BLOCK), np.uint8)
            address = data_address(block)
            start = _PADDING - address % 64
            if block.size > _BLOCK:
                return block.data, start, address + start
            self._block, self._address = block.data, address
        self._used = start + (size + 63) // 64 * 64 + _PADDING
        return self._block, start, self._address + start


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.arena = _Arena()


_THREAD = _OfThread()


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Zeros that share no cache line with anything else, so that threads do not slow each other."""
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    block, start, _ = _THREAD.arena.take(int(count) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, block, start)


def own(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """A padded copy of `values`, for a kernel to write to."""
    array = zeros(np.shape(values), dtype)
    array[...] = values
    return array


def fixed(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """A read-only copy of `values`: a setting or an address, which a snapshot leaves out."""
    array = np.array(values, dtype, order="C")
    array.flags.writeable = False
    return array


def _numba_type(annotation: Any) -> types.Type:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is list:
        return types.Array(_numba_type(get_args(annotation)[0]), 1, "C")
    return _SCALARS.get(annotation) or annotation._numba_type_


class Field:
    """A field's place among a struct's words, and how Python reads and writes it there."""

    def __init__(self, name: str, offset: int, numba_type: types.Type, default: float | None) -> None:
        self.name, self.offset, self.numba_type, self.default = name, offset, numba_type, default
        self._rank = getattr(numba_type, "ndim", None)
        item = numba_type if self._rank is None else numba_type.dtype
        self._struct = item.struct if isinstance(item, StructType) else None
        self.dtype = np.dtype(np.int64) if self._struct else np.dtype(item.name)
        self.scalar = self._rank is None and not self._struct
        self.format = self.dtype.char + "x" * (8 - self.dtype.itemsize) if self.scalar else f"{word_count(numba_type)}q"
        self.place = slice(offset, offset + word_count(numba_type))
        self._codec = Codec(self.format)

    def __get__(self, struct: "Struct", owner: type) -> Any:
        if self.scalar:
            return self._codec.unpack_from(struct._block, struct._start + 8 * self.offset)[0]
        return struct._values[self.name]

    def __set__(self, struct: "Struct", value: Any) -> None:
        content = self._codec.pack(value) if self.scalar else self._codec.pack(*self.words(value, struct))
        start = struct._start + 8 * self.offset
        # Not `pack_into`, which clears a field first, where a running kernel could see it.
        struct._block[start : start + len(content)] = content
        struct._values[self.name] = value

    def words(self, value: Any, struct: "Struct") -> tuple[int, ...]:
        """Those of an array, a struct or a list of structs."""
        if not self._struct:
            if value.dtype == self.dtype and value.ndim == self._rank and value.flags.c_contiguous:
                return array_words(value)
        elif self._rank is None:
            if isinstance(value, self._struct):
                return (value.address,)
        else:
            table = np.array([item.address for item in value if isinstance(item, self._struct)], np.int64)
            if table.size == len(value):
                struct.held.append(table)
                return array_words(table)
        raise TypeError(f"{type(struct).__name__}.{self.name} must be {self.numba_type}")


@dataclass_transform(kw_only_default=True)
class _Declared:
    """Lets type checkers read a struct's constructor from its annotations."""


class Struct(_Declared):
    """Declared like a dataclass. Fields are scalars, arrays (`Vector`, ...), other structs and lists of structs.

    Kernels take a struct as an argument, read any field and assign to the scalar ones. Python may assign to any field
    while no kernel runs. A kernel should name an array before a hot loop, or each pass reloads its address.
    """

    # Add one to this whenever a field keeps its name and shape but takes another meaning. A stored run then tunes
    # again, as it does by itself after a field is added, removed or reshaped.
    revision: ClassVar[int] = 0
    constant: ClassVar[bool] = False  # Whether its own scalars are only wiring, which a snapshot leaves out.

    layout: ClassVar[dict[str, Field]] = {}
    _size: ClassVar[int] = 0
    _codec: ClassVar[Codec]
    _defaults: ClassVar[list[Any]]  # For each word.
    _required: ClassVar[frozenset[str]]
    _numba_type_: ClassVar[StructType]

    def __init_subclass__(cls, numba_class: type[StructType] = StructType) -> None:
        cls.layout = dict(cls.layout)
        for name, annotation in cls.__annotations__.items():
            if get_origin(annotation) is not ClassVar:
                field = cls.layout[name] = Field(name, cls._size, _numba_type(annotation), cls.__dict__.get(name))
                cls._size += word_count(field.numba_type)
                setattr(cls, name, field)
        cls._codec = Codec("".join(field.format for field in cls.layout.values()))
        cls._defaults = [field.default for field in cls.layout.values() for _ in range(word_count(field.numba_type))]
        cls._required = frozenset(name for name, field in cls.layout.items() if field.default is None)
        cls._numba_type_ = numba_class(cls)

    def __init__(self, **values: Any) -> None:
        self._place(values)

    def _place(self, values: dict[str, Any]) -> None:
        layout, words = self.layout, self._defaults.copy()
        if not self._required <= values.keys():
            raise TypeError(f"{type(self).__name__} needs {min(self._required - values.keys())}")
        self._block, self._start, self.address = _THREAD.arena.take(8 * self._size)
        self._values = values  # Among them, whatever the addresses in the words point to.
        self.held: list[object] = []
        for name, value in values.items():
            field = layout.get(name)
            if field is None:
                raise TypeError(f"{type(self).__name__} has no field {name}")
            if field.scalar:
                words[field.offset] = value
            else:
                words[field.place] = field.words(value, self)
        self._codec.pack_into(self._block, self._start, *words)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{type(self).__name__} holds addresses, so it cannot be copied or pickled")

    def holding(self, owner: object) -> Self:
        """Keep `owner` alive with this struct, which holds an address inside it."""
        self.held.append(owner)
        return self

    def cell(self, name: str) -> np.ndarray:
        """A 0-d view of a scalar field."""
        field = self.layout[name]
        return np.ndarray((), field.dtype, self._block, self._start + 8 * field.offset)

    def walk(self, prefix: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, "Struct"]]:
        """This struct and each one below it, once, with its path. The order of declaration changes no path."""
        seen = set() if seen is None else seen
        if id(self) in seen:
            return
        seen.add(id(self))
        yield prefix, self
        for name in sorted(self.layout):
            value = getattr(self, name)
            if isinstance(value, Struct):
                yield from value.walk(f"{prefix}{name}.", seen)
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    yield from item.walk(f"{prefix}{name}.{index}.", seen)

    def memory(self, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
        """Name a writable view of everything that can change, here and below. No address is among them."""
        seen: set[int] = set()
        for path, struct in self.walk(prefix):
            for name, field in sorted(struct.layout.items()):
                value = getattr(struct, name)
                if field.scalar and name != "code" and not struct.constant:
                    yield path + name, struct.cell(name)
                elif isinstance(value, np.ndarray) and value.flags.writeable and id(value) not in seen:
                    seen.add(id(value))
                    yield path + name, value


class Routine(Struct):
    """A struct with the code that acts on it. Kernels run any routine with `invoke`, so none compiles for another."""

    code: int = 0

    body: ClassVar[Any] = None
    _code: ClassVar[int] = 0

    @classmethod
    def runs(cls, function: F) -> F:
        """Decorate the kernel, a function of the routine alone, that `invoke` runs for this class."""
        cls.body = staticmethod(function)
        return function

    def __init__(self, **values: Any) -> None:
        cls = type(self)
        if "code" not in values:
            if not cls.__dict__.get("_code"):  # A subclass must not inherit it.
                cls._code = code_address(cls.body, cls._numba_type_)
            values["code"] = cls._code
        self._place(values)

    def __call__(self) -> Self:
        """Run once, without the GIL."""
        _run(self.address)
        return self


_ROUTINE = Routine._numba_type_


@kernel
def _run(address: int) -> None:
    invoke(struct_at(address, _ROUTINE))
