"""`bootstrap` and `jackknife`."""

import zlib
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed, stream_keys, whole_number
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.resampling.forms import prepare
from mcmc_engine.resampling.groups import as_groups
from mcmc_engine.resampling.intervals import bca_acceleration
from mcmc_engine.resampling.moments import moments_of
from mcmc_engine.resampling.results import BootstrapResult, IntervalRequest, JackknifeResult, result_of

ScipySeed = Seed | np.random.RandomState | np.random.SeedSequence | np.random.BitGenerator | list[int] | tuple[int, ...]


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
    clusters: ArrayLike | None = None,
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
    clusters : array_like, optional
        A label for each observation, or a tuple of such arrays as for `strata`. Whole clusters are then resampled, so
        resamples differ in length if clusters do. Each cluster must lie in one stratum.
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
    request = IntervalRequest(confidence_level, alternative, method)
    if bootstrap_result is not None and not hasattr(bootstrap_result, "bootstrap_distribution"):
        raise ValueError("bootstrap_result must be the result of an earlier bootstrap.")
    count = whole_number("n_resamples", n_resamples, least=int(bootstrap_result is None))
    batch = None if batch is None else whole_number("batch", batch, least=1)
    groups = as_groups(data, axis, paired, strata=strata, clusters=clusters, block_size=block_size)
    prepared, estimate = prepare(statistic, groups, vectorized, batch, threads)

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
            return resampled, bca_acceleration(form, groups) if request.method == "bca" else None

    resampled, acceleration = with_audit(evaluate, [prepared.audit])
    return result_of(np.concatenate([values, resampled], axis=-1), estimate, request, acceleration)


def jackknife(
    data: ArrayLike,
    statistic: Callable[..., ArrayLike],
    *,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    clusters: ArrayLike | None = None,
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
    clusters : array_like, optional
        A label for each observation, as for `bootstrap`. Whole clusters are then deleted, in the order in which their
        labels first appear.

    Examples
    --------
    >>> jackknife([1.0, 2.0, 6.0], np.mean).values
    array([4. , 3.5, 1.5])
    """
    data = (data,) if isinstance(data, np.ndarray) else data
    groups = as_groups(data, axis, paired, clusters=clusters)
    prepared, estimate = prepare(statistic, groups, vectorized, None, threads)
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
