"""Checks a user's statistic on the data, and chooses the form in which it runs."""

import functools
import inspect
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.annotations import signature
from mcmc_engine.inputs import nan_where_masked
from mcmc_engine.resampling.auditing import StatisticAudit
from mcmc_engine.resampling.general import GeneralStatistic, on_slices
from mcmc_engine.resampling.groups import Group, given_samples
from mcmc_engine.resampling.recognition import SampleColumn, recognise
from mcmc_engine.resampling.summarised import SummarisedStatistic

Statistic = Callable[..., ArrayLike]
Form = GeneralStatistic | SummarisedStatistic


def parameters_of(statistic: Statistic) -> Mapping[str, inspect.Parameter]:
    try:
        return signature(statistic).parameters
    except ValueError:  # Some built-in functions do not tell.
        return {}


def is_vectorized(statistic: Statistic, vectorized: bool | None) -> bool:
    if not callable(statistic):
        raise ValueError(f"statistic must be a function, such as np.mean; got {statistic!r}.")
    if vectorized not in (True, False, None):
        raise ValueError(f"vectorized must be True, False or None; got {vectorized!r}.")
    return "axis" in parameters_of(statistic) if vectorized is None else vectorized


def along_last_axis(statistic: Statistic, vectorized: bool) -> Statistic:
    """The statistic as a function of whole samples, whatever their leading axes."""
    return functools.partial(statistic, axis=-1) if vectorized else functools.partial(on_slices, statistic)


def estimate_of(whole: Statistic, groups: list[Group], *others: np.ndarray) -> np.ndarray:
    """The statistic of the data, which must be finite somewhere. It gets `others` after the samples."""
    samples = [np.array(sample) for sample in given_samples(groups)]
    try:
        with np.errstate(all="ignore"):
            estimate = nan_where_masked(whole(*samples, *others))
    except TypeError as error:
        error.add_note(f"data holds {len(samples)} sample(s), each passed as an argument. Pass one table as (table,).")
        raise
    if estimate.dtype.kind not in "biuf":
        raise ValueError(f"statistic must return a real number or an array of them; got {estimate!r}.")
    if not np.isfinite(estimate).any():
        raise ValueError(
            f"statistic is {estimate} on the data. If they have NaN or infinite values, remove those, or use a "
            "statistic such as np.nanmean."
        )
    return estimate.astype(float)


def columns_of(groups: list[Group], vectorized: bool, kind: type[SampleColumn] = SampleColumn) -> list[SampleColumn]:
    """A stand-in for each sample."""
    return [kind(sample, i, sliced=not vectorized) for i, group in enumerate(groups) for sample in group.samples]


def rounding_near_zero(groups: list[Group]) -> float:
    """How far two ways of working out a summary can differ where it cancels, as the mean of centred data does."""
    numeric = [sample for group in groups for sample in group.samples if sample.dtype.kind in "biuf"]
    sums = [np.abs(sample).sum(axis=-1, dtype=float, where=np.isfinite(sample)).max() for sample in numeric]
    return 1e-12 * float(max(sums, default=0.0))


def prepare(
    statistic: Statistic, groups: list[Group], vectorized: bool | None, batch: int | None, threads: int | None
) -> tuple[Form, np.ndarray]:
    """The quickest form of the statistic, and its value on the data."""
    vectorized = is_vectorized(statistic, vectorized)
    whole = along_last_axis(statistic, vectorized)
    estimate, audit = estimate_of(whole, groups), StatisticAudit(whole)
    general = functools.partial(GeneralStatistic, statistic, vectorized, groups, estimate.shape, batch, threads, audit)
    floor = 0.0 if groups[0].bounds is None else rounding_near_zero(groups)
    if recognised := recognise(whole if vectorized else statistic, columns_of(groups, vectorized), estimate, floor):
        return SummarisedStatistic(*recognised, groups, threads, audit, general), estimate
    return general(), estimate
