"""The sets in which parameters live."""

import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcmc_engine.arguments import whole_number
from mcmc_engine.errors import ModelError
from mcmc_kernels import transforms

Shape = int | tuple[int, ...]
Dims = str | int | Sequence[str | int] | None
Lengths = tuple[int | None, ...]  # None for a named axis whose length is not known yet.

LARGEST_INTEGER = 2**53  # Users' functions hand integers over as floats, which are exact up to here.


def _shape(shape: Shape) -> tuple[int, ...]:
    lengths = shape if np.iterable(shape) else [shape]
    try:
        return tuple(whole_number("shape", length, least=1) for length in lengths)
    except ValueError:
        raise ModelError(f"A shape is a whole number above 0, or a tuple of them; got {shape!r}.") from None


def _axes(dims: Dims) -> list[str | int]:
    """Each axis as its name, or else as its length."""
    axes = [] if dims is None else list(dims) if isinstance(dims, tuple | list) else [dims]
    try:
        checked = [axis if isinstance(axis, str) else whole_number("dims", axis, least=1) for axis in axes]
    except ValueError:
        raise ModelError(f'dims is a name, or a tuple of names and lengths like ("site", 2); got {dims!r}.') from None
    for axis in checked:
        if isinstance(axis, str) and checked.count(axis) > 1:
            raise ModelError(f"dims has `{axis}` twice. Give each axis a name of its own.")
    return checked


def _known_lengths(shape: tuple[int, ...], axes: list[str | int], of_bounds: tuple[int, ...]) -> Lengths:
    """The length of each axis, as far as the shape, the dims and the bounds tell it."""
    if not axes:
        return shape or of_bounds
    if shape:
        if len(shape) != len(axes) or any(isinstance(a, int) and a != n for a, n in zip(axes, shape, strict=True)):
            raise ModelError(f"The dims {tuple(axes)} do not fit the shape {shape}. With dims, leave the shape out.")
        return shape
    implied = [*[None] * len(axes), *(length if length > 1 else None for length in of_bounds)][-len(axes) :]
    return tuple(axis if isinstance(axis, int) else length for axis, length in zip(axes, implied, strict=True))


class Support:
    """A shape, bounds and a kind of constraint. `dims` has each axis's name or None, and is empty if none was given."""

    kind: int
    named_bounds: tuple[str | None, str | None] = (None, None)  # The parameters that stand in for `low` and `high`.

    def __init__(self, shape: Shape, low: ArrayLike = -np.inf, high: ArrayLike = np.inf, *, dims: Dims = None) -> None:
        given, axes = _shape(shape), _axes(dims)
        try:
            self._low, self._high = np.array(low, float), np.array(high, float)
            of_bounds = np.broadcast_shapes(self._low.shape, self._high.shape)
        except (TypeError, ValueError):
            advice = " Only an Interval takes the name of a parameter." if str in (type(low), type(high)) else ""
            raise ModelError(f"The bounds {low!r} and {high!r} must be numbers of one shape.{advice}") from None
        if not np.all(self._low <= self._high if self.kind == transforms.INTEGER else self._low < self._high):
            raise ModelError(f"{type(self).__name__} needs low below high; got {low!r} and {high!r}.")
        self.dims: tuple[str | None, ...] = tuple(axis if isinstance(axis, str) else None for axis in axes)
        self._lengths = _known_lengths(given, axes, of_bounds)
        if None not in self._lengths:
            self._check_shape()

    def _check_shape(self) -> None:
        try:
            for bound in (self._low, self._high):
                np.broadcast_to(bound, self.shape)
        except ValueError:
            along = f" along {self.dims}" if self.dims else ""
            raise ModelError(
                f"{type(self).__name__} has bounds of shapes {self._low.shape} and {self._high.shape}, which do not "
                f"fit its shape {self.shape}{along}. Give each bound as one number, or as one for each element."
            ) from None

    def sized(self, lengths: Mapping[str, int]) -> Self:
        """A copy whose named axes have these lengths. An axis that is not among them keeps the length that it has."""
        resized = copy(self)
        resized._lengths = self._resized({name: lengths[name] for name in self.dims if name and name in lengths})
        if 0 in resized._lengths:
            raise ModelError(f"{self!r} has an axis with no labels. Each axis needs at least one.")
        resized._check_shape()
        return resized

    def _resized(self, lengths: Mapping[str, int]) -> Lengths:
        resized = list(self._lengths)
        for axis, name in enumerate(self.dims):
            if name is not None and name in lengths:
                resized[axis] = lengths[name]
        return tuple(resized)

    def with_dims(self, names: str | Sequence[str]) -> Self:
        """A copy whose leading axes have these names."""
        leading = (names,) if isinstance(names, str) else tuple(names)
        if len(leading) > len(self._lengths):
            raise ModelError(f"{self!r} has too few axes for the dims {leading}.")
        named = copy(self)
        named.dims = leading + (self.dims or (None,) * len(self._lengths))[len(leading) :]
        return named

    @property
    def lengths(self) -> Lengths:
        return self._lengths

    @property
    def shape(self) -> tuple[int, ...]:
        known = tuple(length for length in self._lengths if length is not None)
        if len(known) < len(self._lengths):
            name = self.dims[self._lengths.index(None)]
            raise ModelError(
                f"{self!r} needs the length of `{name}`. Give it in coords, such as coords={{{name!r}: [...]}}, "
                f"or give the data a column of labels called `{name}`."
            )
        return known

    @property
    def low(self) -> NDArray[np.float64]:
        return np.broadcast_to(self._low, self.shape)

    @property
    def high(self) -> NDArray[np.float64]:
        return np.broadcast_to(self._high, self.shape)

    @property
    def parents(self) -> tuple[str, ...]:
        """The names in its bounds."""
        return tuple(name for name in self.named_bounds if name is not None)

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
        if self.kind in (transforms.PERIODIC, transforms.ZERO_SUM):
            return np.ones(self.unconstrained_size, bool)
        if not self.is_elementwise:
            return np.zeros(self.unconstrained_size, bool)
        return np.ravel(np.isinf(self.low) & np.isinf(self.high))

    @property
    def log_jacobian_constant(self) -> float:
        """What the kernels leave out of the log Jacobian of its transform. Only the evidence needs it."""
        if self.kind != transforms.BOUNDED:
            return 0.0
        widths = self.high - self.low
        return float(np.log(widths[np.isfinite(widths)]).sum())

    @property
    def dtype(self) -> np.dtype:
        """The type in which draws are stored."""
        return np.dtype(float)

    @property
    def varies(self) -> NDArray[np.bool_]:
        """False for the elements that the constraint itself holds constant."""
        return np.ones(self.shape, bool)

    @property
    def repeats(self) -> NDArray[np.bool_]:
        """True for the elements that are always equal to another, which stands for them in warnings."""
        return np.zeros(self.shape, bool)

    def _arguments(self) -> list[object]:
        return [self.shape] if self._lengths and None not in self._lengths else []

    def _bounds(self) -> list[object]:
        """As they might have been given."""
        ends = [(end.flat[0] if np.all(end == end.flat[0]) else end).tolist() for end in (self._low, self._high)]
        return [end if name is None else name for name, end in zip(self.named_bounds, ends, strict=True)]

    def __repr__(self) -> str:
        arguments = list(map(repr, self._arguments()))
        if self.dims:
            axes = tuple(name or length for name, length in zip(self.dims, self._lengths, strict=True))
            arguments.append(f"dims={axes if len(axes) > 1 else axes[0]!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"


class _Bounded(Support):
    def __init__(self, low: ArrayLike, high: ArrayLike, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(shape, low, high, dims=dims)

    def _arguments(self) -> list[object]:
        return [*self._bounds(), *super()._arguments()]


class _Square(Support):
    """An n by n matrix. One name in `dims` serves for its rows, and with `_2` added for its columns."""

    smallest: ClassVar[int]

    def __init__(self, n: int | None = None, *, dims: Dims = None) -> None:
        axes = _axes(dims)
        if len(axes) == 1:
            axes.append(f"{axes[0]}_2" if isinstance(axes[0], str) else axes[0])
        if len(axes) > 2 or (n is None and not axes):
            name = type(self).__name__
            raise ModelError(f'{name} is one square matrix, such as {name}(3) or {name}(dims="term").')
        side = next((axis for axis in axes if isinstance(axis, int)), None) if n is None else n
        super().__init__(() if side is None else (side, side), dims=axes)

    def _resized(self, lengths: Mapping[str, int]) -> Lengths:
        sides = tuple(lengths.values())
        return (sides[0], sides[-1]) if sides else self._lengths

    def _check_shape(self) -> None:
        if self.shape[0] != self.shape[1]:
            raise ModelError(f"{type(self).__name__} is square, but its dims {self.dims} have lengths {self.shape}.")
        if self.shape[0] < self.smallest:
            raise ModelError(f"{type(self).__name__} needs n of {self.smallest} or more; got {self.shape[0]}.")

    def _arguments(self) -> list[object]:
        return [] if None in self._lengths else [self.shape[0]]


class Real(Support):
    """Any real numbers."""

    kind = transforms.REAL

    def __init__(self, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(shape, dims=dims)


class Positive(Support):
    """Numbers above zero."""

    kind = transforms.BOUNDED

    def __init__(self, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(shape, low=0.0, dims=dims)


class Interval(_Bounded):
    """Numbers strictly between `low` and `high`. Each may be an array, infinite, or the name of another parameter."""

    def __init__(self, low: ArrayLike | str, high: ArrayLike | str, shape: Shape = (), *, dims: Dims = None) -> None:
        self.named_bounds = (low if isinstance(low, str) else None, high if isinstance(high, str) else None)
        self.kind = transforms.LINKED if self.parents else transforms.BOUNDED
        self._has_own_shape = bool(_shape(shape) or _axes(dims))
        fixed_low, fixed_high = -np.inf if isinstance(low, str) else low, np.inf if isinstance(high, str) else high
        super().__init__(fixed_low, fixed_high, shape, dims=dims)

    def with_axes_of(self, parents: Sequence[Support]) -> Self:
        """If nothing else gives it a shape, a copy with the axes that those of its bounds that are arrays share."""
        axes = {(parent.dims, parent.lengths) for parent in parents if parent.lengths}
        if self.lengths or len(axes) != 1:
            return self
        named = copy(self)
        named.dims, named._lengths = axes.pop()
        return named

    def fitted(self, name: str, parents: Mapping[str, tuple[int, ...]]) -> Self:
        """A copy for bounds with these shapes. If it was given no shape, it takes theirs."""
        fitted, shapes = copy(self), (self._low.shape, self._high.shape, *parents.values())
        try:
            if not self._has_own_shape:
                fitted._lengths = np.broadcast_shapes(*shapes)
            fits = np.broadcast_shapes(fitted.shape, *shapes) == fitted.shape
        except ValueError:
            fits = False
        if not fits:
            described = " and ".join(f"`{parent}` has shape {shape}" for parent, shape in parents.items())
            raise ModelError(
                f"The bounds of `{name}`, {self!r}, do not fit its shape: {described}. Each element needs one low "
                "and one high bound, by NumPy's rules of broadcasting."
            )
        return fitted


class Periodic(_Bounded):
    """Numbers on a circle, such as angles: `high` is the same point as `low`."""

    kind = transforms.PERIODIC

    def __init__(self, low: ArrayLike, high: ArrayLike, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(low, high, shape, dims=dims)
        if not np.isfinite(self._high - self._low).all():
            raise ModelError(f"Periodic needs finite bounds; got {low!r} and {high!r}.")


class Integer(_Bounded):
    """Whole numbers from `low` to `high`, both included. A bound may be infinite."""

    kind = transforms.INTEGER

    def __init__(self, low: ArrayLike, high: ArrayLike, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(low, high, shape, dims=dims)
        self._low, self._high = (np.clip(end, -LARGEST_INTEGER, LARGEST_INTEGER) for end in (self._low, self._high))
        if np.any(self._low % 1) or np.any(self._high % 1):
            raise ModelError(f"Integer needs whole numbers as bounds; got {low!r} and {high!r}.")

    @property
    def unconstrained_size(self) -> int:
        return 0

    @property
    def dtype(self) -> np.dtype:
        # Signed, with room for the difference of two draws.
        span = max(self.high.max(), 0) - min(self.low.min(), 0)
        return np.min_scalar_type(-int(span) - 1)


class _WithFixedSum(Support):
    def _check_shape(self) -> None:
        if not self.shape or self.shape[-1] < 2:
            raise ModelError(
                f"A {type(self).__name__} needs at least 2 parts on its last axis; got shape {self.shape}."
            )

    @property
    def unconstrained_size(self) -> int:
        return self.size - self.size // self.shape[-1]


class Simplex(_WithFixedSum):
    """Positive numbers that sum to 1 along the last axis."""

    kind = transforms.SIMPLEX

    def __init__(self, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(shape, low=0.0, dims=dims)


class ZeroSum(_WithFixedSum):
    """Real numbers that sum to 0 along the last axis. Their usual prior is `logpdf.zero_sum_normal`."""

    kind = transforms.ZERO_SUM

    def __init__(self, shape: Shape = (), *, dims: Dims = None) -> None:
        super().__init__(shape, dims=dims)


class Ordered(Support):
    """Numbers that increase along the last axis, all strictly between `low` and `high`."""

    kind = transforms.ORDERED

    def __init__(
        self, shape: Shape = (), low: ArrayLike = -np.inf, high: ArrayLike = np.inf, *, dims: Dims = None
    ) -> None:
        super().__init__(shape, low, high, dims=dims)

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self._low).any() or np.isfinite(self._high).any())

    @property
    def is_linear(self) -> NDArray[np.bool_]:
        return (np.arange(self.size) % self.shape[-1] == 0) & (not self.is_bounded)

    def _check_shape(self) -> None:
        if not self.shape:
            raise ModelError("Ordered needs a length, such as Ordered(3).")
        super()._check_shape()
        if any(np.any(end != end[..., :1]) for end in (self.low, self.high)):
            raise ModelError(
                "Ordered takes one low and one high for each row, so they cannot vary along its last axis."
            )

    def _arguments(self) -> list[object]:
        if not self.is_bounded:
            return super()._arguments()
        return [*(super()._arguments() or [()]), *self._bounds()]


class CholeskyCorr(_Square):
    """The lower Cholesky factor L of an n by n correlation matrix `L @ L.T`. Its prior is `logpdf.lkj_cholesky`."""

    kind = transforms.CORRELATION
    smallest = 2

    @property
    def unconstrained_size(self) -> int:
        return self.shape[0] * (self.shape[0] - 1) // 2

    @property
    def varies(self) -> NDArray[np.bool_]:
        varies = np.tri(*self.shape, dtype=np.bool_)
        varies[0, 0] = False
        return varies


class Covariance(_Square):
    """A symmetric, positive definite n by n matrix. Its density is that of its lower triangle, as a Wishart's is."""

    kind = transforms.COVARIANCE
    smallest = 1

    @property
    def unconstrained_size(self) -> int:
        return self.shape[0] * (self.shape[0] + 1) // 2

    @property
    def log_jacobian_constant(self) -> float:
        side = self.shape[0]
        return -(self.unconstrained_size - side) * math.log(side) / 2

    @property
    def repeats(self) -> NDArray[np.bool_]:
        return ~np.tri(*self.shape, dtype=np.bool_)


def descendants(params: Mapping[str, Support], ancestors: Collection[str]) -> set[str]:
    """Those of `params` that any of the ancestors bounds, directly or by way of others among them."""
    children = {name for name, support in params.items() if any(parent in ancestors for parent in support.parents)}
    return children | descendants(params, children) if children else children
