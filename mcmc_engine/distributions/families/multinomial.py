"""The counts in several categories, after a number of trials."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.families.poisson import poisson
from mcmc_engine.distributions.family import Family, ScipyRule
from mcmc_engine.distributions.forms import scalar_formula, traced_floats
from mcmc_engine.distributions.guards import (
    LARGEST_COUNT,
    TOLERANCE,
    count,
    guard,
    nonnegative,
    penalty,
)
from mcmc_engine.distributions.large import may_exceed
from mcmc_engine.distributions.last_axes import (
    column,
    sum_last,
)
from mcmc_engine.distributions.operations import (
    gammaln,
    xlogy,
)
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.random.vectors import draw_multinomial


@scalar_formula
def _log_component(k: Numbers, n: Numbers, p: Numbers) -> Numbers:
    """The counts are Poisson, given that they sum to `n`. For a small `n`, the terms that cancel are left out."""
    n = count(n, LARGEST_COUNT)[0]
    p, invalid = nonnegative(p)
    if may_exceed(n):
        return poisson(k, n * p) + invalid
    k, outside = count(k, LARGEST_COUNT)
    return xlogy(k, p) + (outside - gammaln(k + 1)) + invalid


@scalar_formula
def _given_total(components: Numbers, trials: Numbers, n: Numbers, total: Numbers) -> Numbers:
    n, invalid = count(n, LARGEST_COUNT)
    total, unnormalised = guard(total, np.abs(total - 1) > TOLERANCE, 1.0)
    outside = penalty(trials != n)
    if may_exceed(n):
        return components - poisson(n, n) + (outside + invalid) + unnormalised
    return components + n * (1 - total) + (gammaln(n + 1) + outside + invalid) + unnormalised


def multinomial(k: Array, n: Array, p: Array) -> Numbers:
    """The counts along the last axis after `n` trials, each with probabilities `p` that sum to 1."""
    if k.shape[-1] != p.shape[-1]:
        raise ValueError("multinomial needs a probability for each count, along the last axis")
    return _given_total(sum_last(_log_component(k, column(n), p)), sum_last(k), n, sum_last(p))


def _draw_multinomial(
    rng: Generator, n: ArrayLike, pvals: ArrayLike | None = None, size: Size = None, p: ArrayLike | None = None
) -> Draws:
    """`pvals` is NumPy's name for `p`."""
    if p is None:
        if pvals is not None:
            return batched(draw_multinomial, size, rng.stream, n, pvals)
    elif pvals is None:
        return batched(draw_multinomial, size, rng.stream, n, p)
    raise ValueError("rng.multinomial takes either NumPy's (n, pvals) or logpdf's keywords n= and p=")


def _as_in_scipy(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Numbers:
    """SciPy gives NaN for invalid parameters."""
    is_invalid = (traced_floats(n) < 0) | np.any(traced_floats(p) < 0, axis=-1)
    return MULTINOMIAL.logpdf(x, n, p) + np.where(is_invalid, np.nan, 0.0)


MULTINOMIAL = Family(
    multinomial,
    _draw_multinomial,
    VariateSupport("integer", 0.0, lambda parameters: np.expand_dims(parameters["n"], -1)),
    variate_axes=1,
    parameter_axes={"p": 1},
    scipy=[ScipyRule("multinomial", _as_in_scipy, frozen_attributes=("n", "p"), is_discrete=True)],
)
