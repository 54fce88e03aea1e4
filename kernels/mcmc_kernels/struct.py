"""State that Python and kernels share: named scalars and arrays behind one pointer."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform, get_args, get_origin

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype
from numpy.typing import DTypeLike, NDArray

from mcmc_kernels.jit import kernel
from mcmc_kernels.native import StructType, array_words, code_address, invoke, struct_at, word_count

Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Bits = Annotated[int, types.uint64]

F = TypeVar("F", bound=Callable[..., None])

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}
_PADDING = 128  # Two cache lines, which some processors fetch as a pair.


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Zeros that share no cache line with anything else, so that threads do not slow each other."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * _PADDING, np.uint8)
    start = _PADDING - memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def own(values: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
    """A padded copy of `values`, for a kernel to write to."""
    array = zeros(np.shape(values), dtype)
    array[...] = values
    return array


def fixed(values: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
    """A read-only copy of `values`: a setting or an address, which a snapshot leaves out."""
    array = np.array(values, dtype, order="C")
    array.flags.writeable = False
    return array


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is list:
        return types.Array(_numba_type(get_args(annotation)[0]), 1, "C")
    return _SCALARS.get(annotation) or annotation._numba_type_


class Field(NamedTuple):
    offset: int
    numba_type: Any
    default: Any


class _Scalar:
    """Reads and writes a scalar field in the words that the kernels see."""

    def __init__(self, field: Field) -> None:
        self.dtype = as_dtype(field.numba_type)
        self.index = field.offset * 8 // self.dtype.itemsize

    def __get__(self, struct: "Struct", owner: type) -> Any:
        return struct.words.view(self.dtype)[self.index].item()

    def __set__(self, struct: "Struct", value: Any) -> None:
        struct.words.view(self.dtype)[self.index] = value


@dataclass_transform(kw_only_default=True)
class _Declared:
    """Lets type checkers read a struct's constructor from its annotations."""


class Struct(_Declared):
    """Declared like a dataclass. Fields are scalars, arrays (`Vector`, ...), other structs and lists of structs.

    Kernels take a struct as an argument, read any field and assign to the scalar ones. Python may assign to any field
    while no kernel runs. A kernel should name an array before a hot loop, or each pass reloads its address.
    """

    layout: ClassVar[dict[str, Field]] = {}
    _size: ClassVar[int] = 0
    _numba_type_: ClassVar[StructType]

    def __init_subclass__(cls, numba_class: type[StructType] = StructType) -> None:
        cls.layout = dict(cls.layout)
        for name, annotation in cls.__annotations__.items():
            if get_origin(annotation) is not ClassVar:
                field = cls.layout[name] = Field(cls._size, _numba_type(annotation), cls.__dict__.get(name))
                cls._size += word_count(field.numba_type)
                if isinstance(field.numba_type, types.Number | types.Boolean):
                    setattr(cls, name, _Scalar(field))
        cls._numba_type_ = numba_class(cls)

    def __init__(self, **values: Any) -> None:
        self.words = zeros(self._size, np.int64)
        self.address = self.words.ctypes.data
        self._tables: dict[str, np.ndarray] = {}
        self._held: list[object] = []
        for name, field in self.layout.items():
            value = values.pop(name, field.default)
            if value is None:
                raise TypeError(f"{type(self).__name__} needs {name}")
            setattr(self, name, value)
        if values:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(values))}")

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.layout.get(name)
        if field and isinstance(field.numba_type, StructType | types.Array):
            words = self._encode(name, field.numba_type, value)
            self.words[field.offset : field.offset + len(words)] = words
        super().__setattr__(name, value)

    def _encode(self, name: str, kind: Any, value: Any) -> list[int]:
        if isinstance(kind, StructType):
            if isinstance(value, kind.struct):
                return [value.address]
        elif isinstance(kind.dtype, StructType):
            self._tables[name] = fixed([self._encode(name, kind.dtype, item)[0] for item in value], np.int64)
            return array_words(self._tables[name])
        elif (value.dtype, value.ndim, value.flags.c_contiguous) == (as_dtype(kind.dtype), kind.ndim, True):
            return array_words(value)
        raise TypeError(f"{type(self).__name__}.{name} must be {kind}")

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} holds addresses, so it cannot be copied or pickled")

    def holding(self, owner: object) -> Self:
        """Keep `owner` alive with this struct, which holds an address inside it."""
        self._held.append(owner)
        return self

    def cell(self, name: str) -> np.ndarray:
        """A 0-d view of a scalar field."""
        field = self.layout[name]
        return self.words[field.offset :].view(as_dtype(field.numba_type))[0, ...]

    def memory(self, prefix: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, np.ndarray]]:
        """Name a writable view of everything that can change, here and below. No address is among them."""
        seen = set() if seen is None else seen
        for name in self.layout:
            value = getattr(self, name)
            if isinstance(value, Struct | list):
                for key, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
                    if id(item) not in seen:
                        seen.add(id(item))
                        yield from item.memory(f"{prefix}{name}." if key is None else f"{prefix}{name}.{key}.", seen)
            elif not isinstance(value, np.ndarray):
                if name != "code":
                    yield prefix + name, self.cell(name)
            elif value.flags.writeable and id(value) not in seen:
                seen.add(id(value))
                yield prefix + name, value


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
            values["code"] = cls._code = cls.__dict__.get("_code") or code_address(cls.body, cls._numba_type_)
        super().__init__(**values)

    def __call__(self) -> Self:
        """Run once, without the GIL."""
        _run(self.address)
        return self


_ROUTINE = Routine._numba_type_


@kernel
def _run(address: int) -> None:
    invoke(struct_at(address, _ROUTINE))
