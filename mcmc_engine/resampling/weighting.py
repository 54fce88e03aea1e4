"""Makes a user's statistic a function of the samples and then of each group's frequencies, which average about 1."""

import functools
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.resampling.auditing import StatisticAudit
from mcmc_engine.resampling.forms import (
    Form,
    Statistic,
    along_last_axis,
    columns_of,
    estimate_of,
    is_vectorized,
    parameters_of,
    rounding_near_zero,
)
from mcmc_engine.resampling.general import GeneralStatistic
from mcmc_engine.resampling.groups import Group, given_samples
from mcmc_engine.resampling.recognition import SampleColumn, StandIn, Summaries, Summary, formula_of, recognise
from mcmc_engine.resampling.reweighted import firm_level
from mcmc_engine.resampling.summarised import SummarisedStatistic

_EXAMPLE = "lambda x, weights: np.average(x, weights=weights)"


class _Weights(StandIn):
    """Stands for the weights of one group."""

    def __init__(self, group: int) -> None:
        self.group = group

    def __array_ufunc__(self, *_: object, **__: object) -> NoReturn:
        self._refuse()


class _ColumnBesideWeights(SampleColumn):
    """For a statistic that applies the weights itself. Its plain `x.mean()` is unweighted, and so is no summary."""

    def _summary(self, *_: object) -> NoReturn:
        self._refuse()

    def __array_function__(
        self, function: Callable[..., object], types: object, arguments: tuple, keywords: dict[str, object]
    ) -> Summary:
        if function is not np.average or arguments[0] is not self:
            self._refuse()
        return self._average(*arguments[1:], **keywords)

    def _average(self, axis: int | None = None, weights: object = None) -> Summary:
        if not (isinstance(weights, _Weights) and weights.group == self.group):
            self._refuse()
        return SampleColumn(self.values, self.group, self._sliced).mean(axis)


class _InNumpy(Summaries):
    """The weighted summaries of one version, or of a batch along a leading axis, for each group's `frequencies`."""

    weighted = True

    def __init__(self, frequencies: tuple[np.ndarray, ...]) -> None:
        self._frequencies = frequencies

    def size(self, column: SampleColumn) -> np.ndarray:
        return self._frequencies[column.group].sum(axis=-1, keepdims=True)

    def mean(self, column: SampleColumn) -> np.ndarray:
        return np.average(column.values, axis=-1, weights=self._frequencies[column.group], keepdims=True)

    def squares(self, column: SampleColumn) -> np.ndarray:
        deviations = column.values - self.mean(column)
        return np.sum(self._frequencies[column.group] * deviations**2, axis=-1, keepdims=True)

    def quantile(self, column: SampleColumn, level: float) -> np.ndarray:
        values, weights = column.values.astype(float), self._frequencies[column.group]
        return np.quantile(values, firm_level(level), axis=-1, weights=weights, method="inverted_cdf", keepdims=True)


def _weights_keyword(statistic: Statistic, sample_count: int) -> str | None:
    """The argument by which a statistic takes weights, if it does. A sample that is called `weights` is not that."""
    function, bound = statistic, {}
    if isinstance(statistic, functools.partial):
        function, bound = statistic.func, statistic.keywords
    if function in (np.quantile, np.percentile) and not bound.keys() & {"method", "weights"}:
        return None  # Their default method refuses weights.
    parameters = parameters_of(statistic)
    samples = [name for name, item in parameters.items() if item.kind <= item.POSITIONAL_OR_KEYWORD][:sample_count]
    for keyword in ("weights", "sample_weight"):
        if keyword not in samples and (parameter := parameters.get(keyword)):
            if parameter.default is not None and parameter.default is not parameter.empty:
                raise ValueError(
                    f"statistic has {keyword} of its own, which the bootstrap's would replace. Multiply the two, as in "
                    "lambda x, weights: np.average(x, weights=weights * own)."
                )
            return keyword
    return None


def _positional(statistic: Statistic, keyword: str, groups: list[Group], vectorized: bool, scaled: bool) -> Statistic:
    """The statistic with its weights as last arguments, in a form that compiles. If `scaled`, they add up to 1."""
    samples = [f"sample{i}" for i in range(sum(len(group.samples) for group in groups))]
    weights = [f"weights{i}" for i in range(len(groups))]
    total = "sum(axis=-1, keepdims=True)" if vectorized else "sum()"
    passed = ", ".join(f"{name} / {name}.{total}" if scaled else name for name in weights)
    axis = ["axis"] if vectorized else []
    arguments = [*samples, f"{keyword}=({passed})", *(["axis=axis"] if vectorized else [])]
    return define(", ".join(samples + weights + axis), [f"return function({', '.join(arguments)})"], function=statistic)


def _require_weights_used(statistic: Statistic, keyword: str, groups: list[Group], vectorized: bool) -> None:
    """A stand-in raises on any use, so a statistic that runs with one has ignored those weights."""
    for number in range(len(groups)):
        shapes = [group.samples[0].shape if vectorized else (group.size,) for group in groups]
        weights: list[object] = [np.full(shape, 1 / shape[-1]) for shape in shapes]
        weights[number] = _Weights(number)
        whole = along_last_axis(functools.partial(statistic, **{keyword: _as_passed(weights)}), vectorized)
        try:
            with np.errstate(all="ignore"):
                whole(*map(np.array, given_samples(groups)))
        except Exception:
            continue
        name = keyword if len(groups) == 1 else f"{keyword}[{number}]"
        raise ValueError(f"statistic never uses {name}, so it would be unweighted. Apply them, as in {_EXAMPLE}.")


def _as_passed(weights: list[object]) -> object:
    return weights[0] if len(weights) == 1 else tuple(weights)


def _given_weights(
    statistic: Statistic, keyword: str, groups: list[Group], vectorized: bool, batch: int | None, threads: int | None
) -> tuple[Form, np.ndarray]:
    if keyword == "sample_weight" and len(groups) > 1:
        raise ValueError("statistic takes one sample_weight for all of its samples. Pass paired=True.")
    weighted = _positional(statistic, keyword, groups, vectorized, scaled=keyword == "weights")
    whole = along_last_axis(weighted, vectorized)
    try:
        estimate = estimate_of(whole, groups, *(np.ones(group.samples[0].shape) for group in groups))
    except Exception as error:
        if len(groups) > 1:
            error.add_note("weights is a tuple, with an array for each sample. For one array, pass paired=True.")
        raise
    _require_weights_used(statistic, keyword, groups, vectorized)
    audit = StatisticAudit(whole)
    general = functools.partial(GeneralStatistic, weighted, vectorized, groups, estimate.shape, batch, threads, audit)
    on_stand_ins = functools.partial(statistic, **{keyword: _as_passed([_Weights(i) for i in range(len(groups))])})
    if vectorized:
        on_stand_ins = functools.partial(on_stand_ins, axis=-1)
    columns = columns_of(groups, vectorized, _ColumnBesideWeights)
    if recognised := recognise(on_stand_ins, columns, estimate, rounding_near_zero(groups)):
        return SummarisedStatistic(*recognised, groups, threads, audit, general), estimate
    return general(), estimate


def _weighted_by_us(
    statistic: Statistic, groups: list[Group], vectorized: bool, batch: int | None, threads: int | None
) -> tuple[Form, np.ndarray]:
    """A statistic that takes no weights has a weighted form only if it is a formula in summaries."""
    whole = along_last_axis(statistic, vectorized)
    estimate, on_stand_ins = estimate_of(whole, groups), whole if vectorized else statistic
    columns = columns_of(groups, vectorized)
    recognised = recognise(on_stand_ins, columns, estimate, rounding_near_zero(groups))
    if not recognised:
        raise ValueError(
            "statistic takes no weights, and is not arithmetic on the mean, sum, var, std, median or quantiles of "
            f"finite data, which are weighted for you. Give it an argument `weights`, as in {_EXAMPLE}, or use "
            "bootstrap."
        )

    def in_numpy(*arrays: np.ndarray, axis: int = -1) -> np.ndarray:
        samples, frequencies = arrays[: len(columns)], arrays[len(columns) :]
        own = [SampleColumn(x, column.group, not vectorized) for x, column in zip(samples, columns, strict=True)]
        return formula_of(on_stand_ins(*own))(_InNumpy(frequencies))[..., 0]  # type: ignore[arg-type]

    audit = StatisticAudit(in_numpy)
    general = functools.partial(GeneralStatistic, in_numpy, True, groups, estimate.shape, batch, threads, audit)
    return SummarisedStatistic(*recognised, groups, threads, audit, general), estimate


def prepare_weighted(
    statistic: Statistic, groups: list[Group], vectorized: bool | None, batch: int | None, threads: int | None
) -> tuple[Form, np.ndarray]:
    """The quickest weighted form of the statistic, and its value on the data."""
    vectorized = is_vectorized(statistic, vectorized)
    if keyword := _weights_keyword(statistic, sum(len(group.samples) for group in groups)):
        return _given_weights(statistic, keyword, groups, vectorized, batch, threads)
    return _weighted_by_us(statistic, groups, vectorized, batch, threads)
