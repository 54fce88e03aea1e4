"""`bayesian_bootstrap`."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed, stream_keys, whole_number
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.resampling.groups import as_groups
from mcmc_engine.resampling.results import BootstrapResult, IntervalRequest, result_of
from mcmc_engine.resampling.weighting import prepare_weighted


def bayesian_bootstrap(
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
    strata: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    seed: Seed = None,
    threads: int | None = None,
) -> BootstrapResult:
    """The posterior of a statistic under flat Dirichlet weights on the observations (Rubin 1981).

    No observation is ever left out, so the statistic stays defined where a resample could lose a rare class.

    Parameters
    ----------
    data : tuple of array_like
        The samples. A single vector need not be in a tuple.
    statistic
        A function of the samples and of `weights`, such as `np.average`, that returns a number or an array. The weights
        have their sample's shape and order, and add up to 1 along its observations. Several unpaired samples get a
        tuple of them. A function with `sample_weight` instead, as in scikit-learn, gets weights that average about 1.

        Arithmetic on `mean`, `sum`, `var`, `std`, `median`, `quantile` and `percentile` needs no such argument, and is
        weighted for you. Any other statistic without one is an error.
    n_resamples : int
        The number of draws of the weights.
    batch, vectorized, paired, axis, confidence_level, alternative, seed, threads
        As for `bootstrap`.
    strata : array_like, optional
        A label for each observation, as for `bootstrap`. Each stratum has a Dirichlet of its own, which is scaled by
        its number of observations, or of clusters.
    clusters : array_like, optional
        A label for each observation, as for `bootstrap`. The Dirichlet is then over clusters, and an observation's
        weight is in proportion to that of its cluster.

    Returns
    -------
    BootstrapResult
        `bootstrap_distribution` has the posterior draws, `confidence_interval` their percentiles and `standard_error`
        their standard deviation. `estimate` is the statistic with equal weights, and `bias` the posterior mean less
        that.

    Examples
    --------
    >>> result = bayesian_bootstrap((np.arange(100.0),), np.average, seed=1)
    >>> low, high = result.confidence_interval
    """
    request = IntervalRequest(confidence_level, alternative)
    count = whole_number("n_resamples", n_resamples, least=1)
    batch = None if batch is None else whole_number("batch", batch, least=1)
    groups = as_groups(data, axis, paired, strata=strata, clusters=clusters)
    prepared, estimate = prepare_weighted(statistic, groups, vectorized, batch, threads)
    seed = resolve_seed(seed)
    keys = [stream_keys(seed, count, purpose=number) for number in range(len(groups))]
    return result_of(with_audit(lambda: prepared.form.reweight(keys), [prepared.audit]), estimate, request)
