"""`bootstrap` and `jackknife`: their arguments and their results."""

import functools
import inspect
import numbers
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed, stream_keys, whole_number
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.errors import warn
from mcmc_engine.inputs import nan_where_masked
from mcmc_engine.resampling.auditing import StatisticAudit
from mcmc_engine.resampling.general import GeneralStatistic, on_slices
from mcmc_engine.resampling.intervals import ConfidenceInterval, bca_acceleration, bca_levels, quantiles
from mcmc_engine.resampling.moments import moments_of
from mcmc_engine.resampling.recognition import SampleColumn, recognise
from mcmc_engine.resampling.samples import Group, as_groups, as_samples, check_labels
from mcmc_engine.resampling.summarised import SummarisedStatistic

ScipySeed = Seed | np.random.RandomState | np.random.SeedSequence | np.random.BitGenerator | list[int] | tuple[int, ...]


@dataclass(frozen=True)
class BootstrapResult:
    """SciPy's three fields, with the statistic of the data and the mean of the distribution less that."""

    confidence_interval: ConfidenceInterval
    bootstrap_distribution: np.ndarray
    standard_error: Any
    estimate: Any
    bias: Any


@dataclass(frozen=True)
class JackknifeResult:
    """`estimate` is the statistic of all the data, and `values` has it without each observation, along a last axis."""

    estimate: Any
    bias: Any
    standard_error: Any
    values: np.ndarray


def _takes_axis(statistic: Callable[..., ArrayLike]) -> bool:
    try:
        return "axis" in inspect.signature(statistic).parameters
    except ValueError:  # Some built-in functions do not tell.
        return False


def _prepare(
    statistic: Callable[..., ArrayLike],
    groups: list[Group],
    vectorized: bool | None,
    batch: int | None,
    threads: int | None,
) -> tuple[GeneralStatistic | SummarisedStatistic, np.ndarray]:
    """The quickest form of the statistic, and its value on the data."""
    if not callable(statistic):
        raise ValueError(f"statistic must be a function, such as np.mean; got {statistic!r}.")
    if vectorized not in (True, False, None):
        raise ValueError(f"vectorized must be True, False or None; got {vectorized!r}.")
    vectorized = _takes_axis(statistic) if vectorized is None else vectorized
    whole = functools.partial(statistic, axis=-1) if vectorized else functools.partial(on_slices, statistic)
    samples = [np.array(group.in_given_order(sample)) for group in groups for sample in group.samples]
    try:
        with np.errstate(all="ignore"):
            estimate = nan_where_masked(whole(*samples))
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
    columns = [
        SampleColumn(sample, i, sliced=not vectorized) for i, group in enumerate(groups) for sample in group.samples
    ]
    estimate, audit = estimate.astype(float), StatisticAudit(whole)
    general = functools.partial(GeneralStatistic, statistic, vectorized, groups, estimate.shape, batch, threads, audit)
    if recognised := recognise(whole if vectorized else statistic, columns, estimate):
        return SummarisedStatistic(*recognised, groups, threads, audit, general), estimate
    return general(), estimate


def _option(name: str, value: object, choices: tuple[str, ...]) -> str:
    if str(value).lower() not in map(str.lower, choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return str(value).lower()


def _one_seed(*given: ScipySeed) -> int:
    """The seed, under whichever name and in whichever of SciPy's forms it came."""
    seeds = [seed for seed in given if seed is not None]
    if len(seeds) > 1:
        raise ValueError("Give only one of seed, rng and random_state.")
    seed = seeds[0] if seeds else None
    if isinstance(seed, np.random.RandomState):
        return int(seed.randint(2**63, dtype=np.int64))
    if isinstance(seed, np.random.SeedSequence | np.random.BitGenerator | list | tuple):
        return resolve_seed(np.random.default_rng(seed))
    too_large = isinstance(seed, int) and seed >= 2**63
    return resolve_seed(np.random.default_rng(seed) if too_large else seed)


def bootstrap(
    data: ArrayLike,
    statistic: Callable[..., ArrayLike],
    *,
    n_resamples: int = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str = "BCa",
    bootstrap_result: object = None,
    strata: ArrayLike | None = None,
    block_size: int | None = None,
    seed: Seed = None,
    rng: ScipySeed = None,
    random_state: ScipySeed = None,
    threads: int | None = None,
) -> BootstrapResult:
    """A bootstrap confidence interval, standard error and bias, with the arguments of `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : tuple of array_like
        The samples. A single vector need not be in a tuple.
    statistic
        A function of the samples that returns a number or an array.
    n_resamples : int
    batch : int, optional
        The most resamples to pass to a vectorized statistic at once. Memory is bounded without it.
    vectorized : bool, optional
        Whether the statistic takes `axis`. By default its signature tells.
    paired : bool
        Whether the samples are resampled with the same indices.
    axis : int
        The axis of observations.
    confidence_level : float
    alternative : {"two-sided", "less", "greater"}
    method : {"BCa", "percentile", "basic"}
    bootstrap_result : optional
        An earlier result, whose distribution is kept and added to.
    strata : array_like, optional
        A label for each observation, which is then replaced only by one with the same label. Several unpaired samples
        take a tuple of such arrays.
    block_size : int, optional
        Resample a time series in circular blocks of this many consecutive observations.
    seed, rng, random_state
        Three names for the seed. One seed gives the same result on any number of threads, and for any `batch`.
    threads : int, optional
        By default one for each core, or just one for a statistic that runs in Python.

    Examples
    --------
    >>> result = bootstrap((np.arange(100.0),), np.median, seed=1)
    >>> low, high = result.confidence_interval
    """
    method = _option("method", method, ("BCa", "percentile", "basic"))
    alternative = _option("alternative", alternative, ("two-sided", "less", "greater"))
    if not (isinstance(confidence_level, numbers.Real) and 0 < float(confidence_level) < 1):
        raise ValueError(f"confidence_level must be between 0 and 1, such as 0.95; got {confidence_level!r}.")
    if bootstrap_result is not None and not hasattr(bootstrap_result, "bootstrap_distribution"):
        raise ValueError("bootstrap_result must be the result of an earlier bootstrap.")
    count = whole_number("n_resamples", n_resamples, least=int(bootstrap_result is None))
    batch = None if batch is None else whole_number("batch", batch, least=1)
    groups = as_groups(as_samples(data, axis), paired, strata, block_size)
    check_labels(data, axis, groups, strata)
    prepared, estimate = _prepare(statistic, groups, vectorized, batch, threads)

    values = np.asarray(getattr(bootstrap_result, "bootstrap_distribution", np.empty((*estimate.shape, 0))), float)
    if values.shape[:-1] != estimate.shape or not (values.size or count):
        raise ValueError(f"bootstrap_result has shape {values.shape}, but the statistic has shape {estimate.shape}.")
    keys = []
    if count:
        # The earlier resamples enter the streams, so that the same seed adds new ones and not the same again.
        seed, earlier = _one_seed(seed, rng, random_state), zlib.crc32(values.tobytes())
        keys = [stream_keys(seed, count, purpose=(earlier << 32) + number) for number in range(len(groups))]

    def evaluate() -> tuple[np.ndarray, np.ndarray | None]:
        form = prepared.form
        resampled = form.resample(keys) if count else np.empty((*estimate.shape, 0))
        with np.errstate(invalid="ignore", over="ignore"):
            return resampled, bca_acceleration(form, groups) if method == "bca" else None

    resampled, acceleration = with_audit(evaluate, [prepared.audit])
    values = np.concatenate([values, resampled], axis=-1)
    if undefined := int(np.isnan(values).reshape(-1, values.shape[-1]).any(axis=0).sum()):
        warn(
            f"statistic is NaN on {undefined} of {values.shape[-1]} resamples, so its interval is too.", RuntimeWarning
        )

    tail = (1 - confidence_level) / (2 if alternative == "two-sided" else 1)
    with np.errstate(invalid="ignore", over="ignore"):
        levels = (
            np.array([tail, 1 - tail]) if acceleration is None else bca_levels(values, estimate, acceleration, tail)
        )
        low, high = quantiles(values, levels)
        if method == "basic":
            low, high = 2 * estimate - high, 2 * estimate - low
        low, high = (np.where(np.isfinite(estimate), end, np.nan) for end in (low, high))
        low, high = np.where(alternative == "less", -np.inf, low), np.where(alternative == "greater", np.inf, high)
        offsets = values - values[..., :1]
        error = offsets.std(axis=-1, ddof=1) if values.shape[-1] > 1 else np.full(estimate.shape, np.nan)
        bias = offsets.mean(axis=-1) + (values[..., 0] - estimate)
    return BootstrapResult(ConfidenceInterval(low[()], high[()]), values, error[()], estimate[()], bias[()])


def jackknife(
    data: ArrayLike,
    statistic: Callable[..., ArrayLike],
    *,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    threads: int | None = None,
) -> JackknifeResult:
    """The bias and standard error of a statistic, from its values without each observation in turn.

    Arithmetic on means, variances and quantiles takes linear time. The jackknife is right only for a smooth statistic:
    use `bootstrap` for the standard error of a quantile.

    Parameters
    ----------
    data : array_like or tuple of array_like
        One sample, or several. Unpaired samples lose their observations one sample after another.
    statistic, vectorized, paired, axis, threads
        As for `bootstrap`.

    Examples
    --------
    >>> jackknife([1.0, 2.0, 6.0], np.mean).values
    array([4. , 3.5, 1.5])
    """
    data = (data,) if isinstance(data, np.ndarray) else data
    groups = as_groups(as_samples(data, axis), paired)
    check_labels(data, axis, groups)
    prepared, estimate = _prepare(statistic, groups, vectorized, None, threads)
    try:
        parts = with_audit(lambda: [prepared.form.leave_one_out(i) for i in range(len(groups))], [prepared.audit])
    except ValueError as error:
        if len(groups) > 1:
            error.add_note("If the samples hold paired observations, pass paired=True.")
        raise
    bias = variance = np.zeros(estimate.shape)
    for values in parts:
        n = values.shape[-1]
        mean, residue, squares = (part[..., 0] for part in moments_of(values))
        bias = bias + (n - 1) * ((mean - estimate) + residue)
        variance = variance + squares * ((n - 1) / n)
    values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
    return JackknifeResult(estimate[()], bias[()], np.sqrt(variance), values)
