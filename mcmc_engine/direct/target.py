"""The density that rejection and importance sampling aim at, cut off to the support that the user gave."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.judge import outcome_of
from mcmc_engine.compiler.spot_checks import Auditable
from mcmc_engine.direct.pointwise import OnPoints, PointFunction, Pointwise
from mcmc_engine.inputs import nan_where_masked


def _box(support: tuple[ArrayLike, ArrayLike], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = (np.broadcast_to(nan_where_masked(end).astype(float), shape) for end in support)
    except (TypeError, ValueError):
        low = high = np.full(shape, np.nan)
    if not np.all(low < high):
        ends = f", each a number or an array of shape {shape}" if shape else ""
        raise ValueError(f"support must be a pair (low, high) with low < high{ends}; got {support!r}.")
    return low, high


class TargetDensity(ABC):
    """A log-density on arrays of points. Outside the box from `low` to `high` it is -inf, and is never called."""

    def __init__(self, support: tuple[ArrayLike, ArrayLike], shape: tuple[int, ...]) -> None:
        self.low, self.high = _box(support, shape)
        self._is_cut_off = bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @abstractmethod
    def __call__(self, points: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        """The values. If `lenient`, a point where the function raises gives NaN."""

    @property
    @abstractmethod
    def in_python(self) -> bool:
        """Whether each point costs a call in Python."""

    @property
    def takes_arrays(self) -> bool:
        return False

    def for_work(self, evaluations: float) -> OnPoints:
        """The quickest form for about this many evaluations."""
        return self

    @property
    def functions(self) -> list[Auditable]:
        """The user's functions that can change their form without changing what a point stands for."""
        return []

    def show(self, point: np.ndarray) -> str:
        """A point as the user knows it."""
        return str(point)

    def first_of_table(self, defined: np.ndarray) -> float:
        """Where a function of one integer begins, if it looks that up in a table, and otherwise -inf."""
        return -np.inf

    def _within(self, function: OnPoints, points: np.ndarray) -> np.ndarray:
        if not self._is_cut_off:
            return function(points)
        inside = ((points >= self.low) & (points <= self.high)).reshape(len(points), self.low.size).all(axis=1)
        values = np.full(len(points), -np.inf)
        if inside.any():
            values[inside] = function(points[inside])
        return values


class FunctionDensity(TargetDensity):
    """A user's function of one point."""

    def __init__(self, log_density: PointFunction, support: tuple[ArrayLike, ArrayLike], examples: np.ndarray) -> None:
        super().__init__(support, examples.shape[1:])
        self._log_density = log_density
        self._function = Pointwise(log_density, "log_density", self._moved_inside(examples), kind="log-density")

    def __call__(self, points: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        return self._within(partial(self._function, lenient=lenient), points)

    def for_work(self, evaluations: float) -> OnPoints:
        return partial(self._within, self._function.for_work(evaluations))

    @property
    def in_python(self) -> bool:
        return self._function.in_python

    @property
    def takes_arrays(self) -> bool:
        return self._function.takes_arrays

    @property
    def functions(self) -> list[Auditable]:
        return [self._function]

    def first_of_table(self, defined: np.ndarray) -> float:
        """`defined` are the sorted integers at which it has values.

        An index below zero counts from a table's end, so the lower half of those between two `IndexError`s are no part
        of the target.
        """
        if not len(defined) or (defined[-1] - defined[0]) % 2 == 0 or self.low.shape:
            return -np.inf
        for beyond in np.int64(defined[0] - 1), np.int64(defined[-1] + 1):
            inside = self.low <= beyond <= self.high
            if not (inside and isinstance(outcome_of(self._in_python, beyond), IndexError)):
                return -np.inf
        return (defined[0] + defined[-1] + 1) / 2

    def _in_python(self, point: np.integer) -> list[np.ndarray]:
        return [np.asarray(self._log_density(point))]

    def _moved_inside(self, points: np.ndarray) -> np.ndarray:
        """Points outside are reflected in the nearer end, and wrapped if that takes them past the other."""
        width = self.high - self.low
        with np.errstate(invalid="ignore"):
            moved = np.where(points < self.low, self.low + (self.low - points) % width, points)
            moved = np.where(points > self.high, self.high - (points - self.high) % width, moved)
        if points.dtype.kind == "i":
            moved = np.clip(moved.round(), np.ceil(self.low), np.floor(self.high))
        return moved.astype(points.dtype)
