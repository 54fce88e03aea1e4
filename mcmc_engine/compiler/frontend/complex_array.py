"""The complex array that a traced function sees. The graph has only real kinds, so it is a pair of real arrays."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from mcmc_engine.compiler.frontend.array import (
    ArrayMethods,
    Function,
    Traced,
    Value,
    call,
    depends,
    leaves,
    like,
    unwrap,
    wrap,
)
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.kinds import Shape

# A real and an imaginary part, each a traced array or one of NumPy's floats. Their shapes need only broadcast.
Pair = tuple[Value, Value]

ZERO = np.float64(0)


def _operators(function: Function) -> tuple[Function, Function, Function]:
    def binary(left: Value, right: Value) -> Value:
        return call(function, left, right)

    def in_place(self: "Complex", other: object) -> Value:
        return call(function, self, other, out=self) if self.is_array else binary(self, other)

    return binary, (lambda self, other: binary(other, self)), in_place


class Complex(ArrayMethods):
    """Behaves as a complex array or scalar of NumPy's does, or refuses. A view of it is a view of each part."""

    def __init__(self, real: Value, imag: Value) -> None:
        self.real, self.imag = real, imag
        self.shape: Shape = real.shape
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.dtype = np.result_type(real.dtype, imag.dtype, np.complex64)
        self.is_array = isinstance(real, Traced) and real.is_array

    def parts(self) -> Pair:
        return self.real, self.imag

    def example(self) -> Value:
        """A value of the same type and shape."""
        ones = np.ones(self.shape, self.dtype)
        return ones if self.is_array else ones[()]

    def __getitem__(self, key: object) -> Value:
        real, imag = (part if isinstance(part, Traced) else wrap(np.asarray(part)) for part in self.parts())
        return paired(real[key], imag[key])

    def __setitem__(self, key: object, value: object) -> None:
        self.real[key], self.imag[key] = pair_of(value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        values.real, values.imag = np.asarray(self.real), np.asarray(self.imag)
        values.flags.writeable = bool(copy)  # A write to it would not reach the parts.
        return np.asarray(values, dtype)

    def __complex__(self) -> complex:
        return complex(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __len__(self) -> int:
        return len(self.real)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if varies(self):
            refuse(f"a complex value that depends on a parameter is asked for `.{name}`, which cannot be traced")
        found = getattr(np.asarray(self), name)
        return partial(call, getattr(np.ndarray, name), self) if callable(found) else found

    def _each(self, how: Callable[[Value], Value]) -> Value:
        return paired(how(self.real), how(self.imag))

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Value:
        converted = call(np.array if copy else np.asarray, self, dtype)
        return converted if self.is_array else converted[()]

    def copy(self, order: str = "C") -> Value:
        return self._each(lambda part: part.copy(order))

    def reshape(self, *shape: object, order: str = "C") -> Value:
        return self._each(lambda part: wrap(part.reshape(*shape, order=order)))

    def transpose(self, *axes: object) -> Value:
        return self._each(lambda part: part.transpose(*axes))

    def item(self, *index: object) -> Value:
        return joined(self.real.item(*index), self.imag.item(*index))

    def tolist(self) -> Value:
        if not varies(self):
            return np.asarray(self).tolist()
        return [item.tolist() for item in self] if self.ndim else self.item()

    T, mT = property(transpose), property(lambda self: self.swapaxes(-1, -2))
    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)


def varies(value: object) -> bool:
    """Whether anything in a real or complex value depends on a parameter."""
    return any(depends(item.parts() if isinstance(item, Complex) else item) for item in leaves(value))


def is_complex(value: object) -> bool:
    """Whether this is a complex number or array, or nested lists that hold one."""
    if isinstance(value, list | tuple):
        return any(map(is_complex, value))
    if type(value) is np.ndarray or hasattr(type(value), "to_numpy"):
        return getattr(getattr(value, "dtype", None), "kind", None) == "c"
    return isinstance(value, Complex | complex | np.complexfloating)


def of_array(values: np.ndarray, writeable: bool) -> Complex:
    parts = [part.copy(order="K") for part in (values.real, values.imag)]
    for part in parts:
        part.flags.writeable = writeable
    return Complex(*map(wrap, parts))


def as_floats(value: Value) -> Value:
    """A real operand as a traced array of floats, or as one of NumPy's floats."""
    if isinstance(value, int | float | np.generic):
        return np.float64(value)
    if isinstance(value, np.ma.MaskedArray):
        refuse("a masked array cannot be traced")
    return value.astype(float, copy=False) if isinstance(value, Traced) else call(np.asarray, value, float)


def pair_of(value: Value) -> Pair:
    """The parts of any operand. A real one has a single 0 for its imaginary part."""
    if isinstance(value, complex | np.complexfloating):
        return np.float64(value.real), np.float64(value.imag)
    if isinstance(value, list | tuple) or hasattr(type(value), "to_numpy"):
        value = call(np.asarray, value)
    if type(value) is np.ndarray and value.dtype.kind == "c":
        value = of_array(value, writeable=False)
    return value.parts() if isinstance(value, Complex) else (as_floats(value), ZERO)


def nested_parts(value: Value) -> Pair:
    """Parts that each have the operand's own shape, or are lists nested as it is."""
    if isinstance(value, list | tuple):
        pairs = [nested_parts(item) for item in value]
        return like(value, (real for real, _ in pairs)), like(value, (imag for _, imag in pairs))
    real, imag = pair_of(value)
    return real, imag if imag.shape == real.shape else wrap(np.zeros(real.shape))


def paired(real: Value, imag: Value) -> Value:
    """What a traced function gets for parts of one shape, whose memory it shares. A known number is a plain one."""
    if isinstance(real, list | tuple):
        return like(real, map(paired, real, imag))
    if isinstance(real, Traced) or isinstance(imag, Traced):
        return Complex(real, imag)
    return np.complex128(complex(real, imag))


def spread(part: Value, shape: Shape) -> Value:
    """A result of this shape that shares no memory, or a scalar if it has no axes."""
    if shape:
        return call(np.array, part if part.shape == shape else call(np.broadcast_to, part, shape))
    return part[()] if isinstance(part, np.ndarray) or getattr(part, "is_array", False) else part


def joined(real: Value, imag: Value, shape: Shape = ()) -> Value:
    """A new complex value, which shares memory with neither part. They are broadcast together, and to `shape`."""
    real, imag = as_floats(real), as_floats(imag)
    shape = np.broadcast_shapes(real.shape, imag.shape, shape)
    return paired(spread(real, shape), spread(imag, shape))


def is_zero(part: Value) -> bool:
    """Whether a part is known to be 0 throughout."""
    return not depends(part) and not np.any(unwrap(part))
