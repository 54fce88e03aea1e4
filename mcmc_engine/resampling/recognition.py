"""Recognises a statistic that is arithmetic on means, variances and quantiles, by running it on stand-ins.

So `np.median`, `partial(np.quantile, q=0.9)` and `lambda x, y: x.std() / np.mean(y > 0)` all reach the fast kernels.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from mcmc_engine.resampling.moments import Moments, moments_of
from mcmc_engine.threads import cached_property


class Summaries(Protocol):
    """Summaries of many versions of the data. Each has a column's leading shape, and then an axis of versions."""

    weighted: bool = False  # Whether an observation can count a fractional number of times.

    def size(self, column: "SampleColumn") -> int | np.ndarray: ...
    def mean(self, column: "SampleColumn") -> np.ndarray: ...
    def squares(self, column: "SampleColumn") -> np.ndarray:
        """The sum of squares about the mean."""

    def quantile(self, column: "SampleColumn", level: float) -> np.ndarray: ...


def between_ranks(ranked: Callable[[np.ndarray], np.ndarray], size: int | np.ndarray, level: float) -> np.ndarray:
    """NumPy's default quantile, from the order statistics of each version, which are counted from 0."""
    whole, share = np.divmod(level * (size - 1), 1)
    rank = whole.astype(int)
    below = ranked(rank)
    return below + share * (ranked(rank + (share > 0)) - below) if share.any() else below


Formula = Callable[[Summaries], np.ndarray]


class StandIn(NDArrayOperatorsMixin):
    """Raises on anything that would let a statistic depend on the data unseen."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("not a summary")

    __bool__ = __array__ = _refuse


def _is_elementwise(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], keywords: dict[str, object], kind: type
) -> bool:
    plain = method == "__call__" and not keywords and ufunc.nout == 1 and ufunc.signature is None
    return plain and all(isinstance(item, kind | int | float | np.number) for item in inputs)


class Summary(StandIn):
    """A number that is known for any version of the data."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: object) -> Any:
        if not _is_elementwise(ufunc, method, inputs, keywords, Summary):
            return NotImplemented
        return Summary(lambda of: ufunc(*(item.formula(of) if isinstance(item, Summary) else item for item in inputs)))


class SampleColumn(StandIn):
    """A sample, or an elementwise function of the samples of one group. If `sliced`, it poses as one vector."""

    def __init__(self, values: np.ndarray, group: int, sliced: bool) -> None:
        self.values, self.group, self._sliced = values, group, sliced

    @cached_property
    def moments(self) -> Moments:
        return moments_of(self.values)

    @cached_property
    def ordered(self) -> np.ndarray:
        """The values as floats, sorted along the last axis."""
        return np.sort(self.values.astype(float, copy=False), axis=-1)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: object) -> Any:
        together = all(item.group == self.group for item in inputs if isinstance(item, SampleColumn))
        if not (together and _is_elementwise(ufunc, method, inputs, keywords, SampleColumn)):
            return NotImplemented
        values = ufunc(*(item.values if isinstance(item, SampleColumn) else item for item in inputs))
        return type(self)(values, self.group, self._sliced)

    def __array_function__(
        self, function: Callable[..., object], types: object, arguments: tuple, keywords: dict[str, object]
    ) -> Any:
        if function not in (np.mean, np.sum, np.var, np.std, np.median, np.quantile, np.percentile):
            return NotImplemented
        if arguments[0] is not self:
            return NotImplemented
        return getattr(self, function.__name__)(*arguments[1:], **keywords)

    def _summary(self, axis: int | None, formula: Formula) -> Summary:
        along = (-1, 0, None) if self._sliced or self.values.ndim == 1 else (-1,)
        if axis not in along or self.values.dtype.kind not in "biuf" or not np.isfinite(self.values).all():
            self._refuse()
        return Summary(formula)

    def mean(self, axis: int | None = None) -> Summary:
        return self._summary(axis, lambda of: of.mean(self))

    def sum(self, axis: int | None = None) -> Summary:
        def formula(of: Summaries) -> np.ndarray:
            total = of.mean(self) * of.size(self)
            return total if of.weighted or self.values.dtype.kind == "f" else np.rint(total)

        return self._summary(axis, formula)

    def var(self, axis: int | None = None, *, ddof: float = 0) -> Summary:
        return self._summary(axis, lambda of: of.squares(self) / (of.size(self) - ddof))

    def std(self, axis: int | None = None, *, ddof: float = 0) -> Summary:
        variance = self.var(axis, ddof=ddof).formula
        return Summary(lambda of: np.sqrt(variance(of)))

    def median(self, axis: int | None = None) -> Summary:
        return self.quantile(0.5, axis)

    def percentile(self, q: ArrayLike, axis: int | None = None, *, method: str = "linear") -> Summary:
        return self.quantile(np.asarray(q) / 100, axis, method=method)

    def quantile(self, q: ArrayLike, axis: int | None = None, *, method: str = "linear") -> Summary:
        if method != "linear" or np.ndim(q) > 1:
            self._refuse()

        levels = np.array(q, float)
        if not levels.ndim:
            return self._summary(axis, lambda of: of.quantile(self, float(levels)))
        return self._summary(axis, lambda of: np.stack([of.quantile(self, level) for level in levels.tolist()]))


Columns = dict[int, SampleColumn]  # By identity, since comparing columns makes another column.


def stacked(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """The vectors along the last axis of each array, as the rows of a new matrix of floats."""
    return np.vstack([array.reshape(-1, array.shape[-1]).astype(float, order="C") for array in arrays])


def by_column(columns: Columns, found: np.ndarray) -> dict[int, np.ndarray]:
    """From axes (resample, row, summary) to each column's (summary, leading axes, resample)."""
    leading = next(iter(columns.values())).values.shape[:-1]
    parts = found.T.reshape(found.shape[2], len(columns), *leading, len(found)).swapaxes(0, 1)
    return dict(zip(columns, parts, strict=True))


class Needs(Summaries):
    """The summaries of the data themselves. It notes which of them a formula asks for."""

    def __init__(self) -> None:
        self.columns: Columns = {}
        self.moments: dict[int, int] = {}  # The highest that is needed of each column.
        self.levels: dict[int, set[float]] = {}
        self.ranks: dict[int, set[int]] = {}  # Those that the levels lie between, in a version as long as the data.

    def _note(self, column: SampleColumn) -> SampleColumn:
        return self.columns.setdefault(id(column), column)

    def size(self, column: SampleColumn) -> int:
        return column.values.shape[-1]

    def mean(self, column: SampleColumn) -> np.ndarray:
        self.moments.setdefault(id(column), 1)
        return self._note(column).moments.mean

    def squares(self, column: SampleColumn) -> np.ndarray:
        self.moments[id(column)] = 2
        return self._note(column).moments.squares

    def quantile(self, column: SampleColumn, level: float) -> np.ndarray:
        def ranked(rank: np.ndarray) -> np.ndarray:
            self.ranks.setdefault(id(column), set()).add(int(rank))
            return column.ordered[..., rank, None]

        self.levels.setdefault(id(self._note(column)), set()).add(level)
        return between_ranks(ranked, self.size(column), level)

    def of_group(self, number: int) -> tuple[Columns, Columns]:
        """The columns of one group whose moments are needed, and those whose quantiles are."""
        columns = {key: column for key, column in self.columns.items() if column.group == number}
        averaged = {key: column for key, column in columns.items() if key in self.moments}
        return averaged, {key: column for key, column in columns.items() if key in self.levels}


def formula_of(result: Summary | Sequence[Summary]) -> Formula:
    """From what a statistic returned, when it was given stand-ins."""
    if isinstance(result, Summary):
        return result.formula
    parts = [item.formula for item in result]
    return lambda of: np.stack([part(of) for part in parts])


def recognise(
    statistic: Callable[..., Any], stand_ins: Sequence[object], estimate: np.ndarray, floor: float = 0.0
) -> tuple[Formula, Needs] | None:
    """The statistic as a formula, if it is one, and that formula gives `estimate` on the data, or within `floor`."""
    try:
        with np.errstate(all="ignore"):
            formula, needs = formula_of(statistic(*stand_ins)), Needs()
            value = formula(needs)[..., 0]
    except Exception:  # A stand-in is no array, and a statistic may find that out in any way.
        return None
    same = value.shape == estimate.shape and np.allclose(value, estimate, rtol=1e-9, atol=floor, equal_nan=True)
    return (formula, needs) if same else None
