"""The sets in which parameters live."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcmc_engine.arguments import whole_number
from mcmc_engine.errors import ModelError
from mcmc_kernels import transforms

Shape = int | tuple[int, ...]

LARGEST_INTEGER = 2**53  # Users' functions hand integers over as floats, which are exact up to here.


def _shape(shape: Shape) -> tuple[int, ...]:
    lengths = shape if np.iterable(shape) else [shape]
    try:
        return tuple(whole_number("shape", length, least=1) for length in lengths)
    except ValueError:
        raise ModelError(f"A shape is a whole number above 0, or a tuple of them; got {shape!r}.") from None


class Support:
    """A shape, bounds and a kind of constraint."""

    kind: ClassVar[int]

    def __init__(self, shape: Shape, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> None:
        given = _shape(shape)
        try:
            bounds = [np.array(bound, float) for bound in (low, high)]
            self.shape = given or np.broadcast_shapes(*(bound.shape for bound in bounds))
            self.low, self.high = (np.broadcast_to(bound, self.shape) for bound in bounds)
        except (TypeError, ValueError):
            raise ModelError(f"The bounds {low!r} and {high!r} must be numbers that fit the shape {given}.") from None
        if not np.all(self.low <= self.high if self.kind == transforms.INTEGER else self.low < self.high):
            raise ModelError(f"{type(self).__name__} needs low below high; got {low!r} and {high!r}.")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def unconstrained_size(self) -> int:
        """The number of unconstrained coordinates."""
        return self.size

    @property
    def is_elementwise(self) -> bool:
        """Whether each element has an unconstrained coordinate of its own, on the whole line."""
        return self.kind in (transforms.REAL, transforms.BOUNDED)

    @property
    def is_linear(self) -> NDArray[np.bool_]:
        """For each unconstrained coordinate, whether it is on the natural scale, and not on a logarithmic one."""
        if self.kind == transforms.PERIODIC:
            return np.ones(self.size, bool)
        linear = np.asarray(np.isinf(self.low) & np.isinf(self.high) & (self.kind != transforms.CORRELATION))
        if self.kind == transforms.ORDERED:
            linear[..., 1:] = False
        return linear.ravel()[: self.unconstrained_size]

    @property
    def dtype(self) -> np.dtype:
        """The type in which draws are stored."""
        return np.dtype(float)

    @property
    def varies(self) -> NDArray[np.bool_]:
        """False for the elements that the constraint itself holds constant."""
        return np.ones(self.shape, bool)

    def _arguments(self) -> list[object]:
        return [self.shape] if self.shape else []

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments()))})"


class _Bounded(Support):
    def __init__(self, low: ArrayLike, high: ArrayLike, shape: Shape = ()) -> None:
        super().__init__(shape, low, high)

    def _arguments(self) -> list[object]:
        bounds = [(bound.flat[0] if np.all(bound == bound.flat[0]) else bound) for bound in (self.low, self.high)]
        return [*(bound.tolist() for bound in bounds), *super()._arguments()]


class Real(Support):
    """Any real numbers."""

    kind = transforms.REAL

    def __init__(self, shape: Shape = ()) -> None:
        super().__init__(shape)


class Positive(Support):
    """Numbers above zero."""

    kind = transforms.BOUNDED

    def __init__(self, shape: Shape = ()) -> None:
        super().__init__(shape, low=0.0)


class Interval(_Bounded):
    """Numbers strictly between `low` and `high`, which may be arrays, and may be infinite."""

    kind = transforms.BOUNDED


class Periodic(_Bounded):
    """Numbers on a circle, such as angles: `high` is the same point as `low`."""

    kind = transforms.PERIODIC

    def __init__(self, low: ArrayLike, high: ArrayLike, shape: Shape = ()) -> None:
        super().__init__(low, high, shape)
        if not np.isfinite(self.high - self.low).all():
            raise ModelError(f"Periodic needs finite bounds; got {low!r} and {high!r}.")


class Integer(_Bounded):
    """Whole numbers from `low` to `high`, both included. A bound may be infinite."""

    kind = transforms.INTEGER

    def __init__(self, low: ArrayLike, high: ArrayLike, shape: Shape = ()) -> None:
        super().__init__(low, high, shape)
        self.low, self.high = (np.clip(bound, -LARGEST_INTEGER, LARGEST_INTEGER) for bound in (self.low, self.high))
        if np.any(self.low % 1) or np.any(self.high % 1):
            raise ModelError(f"Integer needs whole numbers as bounds; got {low!r} and {high!r}.")

    @property
    def unconstrained_size(self) -> int:
        return 0

    @property
    def dtype(self) -> np.dtype:
        # Signed, with room for the difference of two draws.
        span = max(self.high.max(), 0) - min(self.low.min(), 0)
        return np.min_scalar_type(-int(span) - 1)


class Simplex(Support):
    """Positive numbers that sum to 1 along the last axis."""

    kind = transforms.SIMPLEX

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, low=0.0)
        if not self.shape or self.shape[-1] < 2:
            raise ModelError(f"A Simplex needs at least 2 parts on its last axis; got shape {shape!r}.")

    @property
    def unconstrained_size(self) -> int:
        return self.size - self.size // self.shape[-1]


class Ordered(Support):
    """Real numbers that increase along the last axis."""

    kind = transforms.ORDERED

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        if not self.shape:
            raise ModelError("Ordered needs a length, such as Ordered(3).")


class CholeskyCorr(Support):
    """The lower Cholesky factor L of an n by n correlation matrix `L @ L.T`. Its prior is `logpdf.lkj_cholesky`."""

    kind = transforms.CORRELATION

    def __init__(self, n: int) -> None:
        super().__init__((n, n))
        if n < 2:
            raise ModelError(f"CholeskyCorr needs n of 2 or more; got {n!r}.")

    @property
    def unconstrained_size(self) -> int:
        return self.shape[0] * (self.shape[0] - 1) // 2

    @property
    def varies(self) -> NDArray[np.bool_]:
        varies = np.tri(*self.shape, dtype=np.bool_)
        varies[0, 0] = False
        return varies

    def _arguments(self) -> list[object]:
        return [self.shape[0]]
