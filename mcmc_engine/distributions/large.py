"""Forms for huge counts and shapes, and the tests that say when a formula needs them.

Near its mode, the usual formula of such a density is a small difference of terms as large as `k * log(k)`. The
saddle-point form of Loader (2000), "Fast and accurate computation of binomial probabilities", cancels those by
algebra. It costs more and does not fold, so a formula holds it only if its count or shape may be large.
"""

from collections.abc import Callable

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.compiler.frontend.array import Traced
from mcmc_engine.distributions.operations import detached, gammaln, log1pmx, rarely, where, xlogy
from mcmc_engine.distributions.values import Array, Numbers, Truths
from mcmc_kernels.maths.special import LARGE, LOG_SQRT_2PI, NEAR_ZERO

_SERIES_FROM = 1e4
_MANY_ROWS = 16
_SPREAD = 0.01


def may_exceed(value: Numbers, limit: float = LARGE) -> bool:
    """Whether any element exceeds the limit. In a trace, one that depends on a parameter may."""
    numbers = value.value if isinstance(value, Traced) else value
    return numbers is None or bool(np.count_nonzero(numbers > limit))


overload(may_exceed, jit_options=OPTIONS)(lambda value, limit=LARGE: lambda value, limit=LARGE: value > limit)


def _false_in_numba(test: Callable[..., bool]) -> Callable[..., bool]:
    overload(test, jit_options=OPTIONS, strict=False)(lambda *arguments: lambda *arguments: False)
    return test


@_false_in_numba
def has_many_rows(x: Numbers) -> bool:
    """Whether this is a traced array whose loop is long enough for its cost to matter."""
    return isinstance(x, Traced) and x.size >= _MANY_ROWS


def _as_sample(x: Numbers, *parameters: Numbers) -> np.ndarray | None:
    """The values of `x`, if a trace holds many rows of data, and one value of each parameter for all of them."""
    if isinstance(x, Traced) and has_many_rows(x) and all(np.size(item) == 1 for item in parameters):
        return x.value
    return None


def _logs_vary(values: np.ndarray) -> bool:
    logs = np.log(values[values > 0])
    return len(logs) > 1 and bool(logs.std() > _SPREAD)


@_false_in_numba
def is_spread(x: Numbers, *parameters: Numbers) -> bool:
    """Whether `x` is a traced sample of one distribution, and so spread out that no huge shape can fit it.

    A huge shape then gives a huge log-density, of which the usual formula keeps the leading digits.
    """
    sample = _as_sample(x, *parameters)
    return sample is not None and _logs_vary(sample)


@_false_in_numba
def is_spread_share(x: Numbers, *parameters: Numbers) -> bool:
    """The same for numbers between 0 and 1, whose spread is judged from the nearer end."""
    sample = _as_sample(x, *parameters)
    return sample is not None and _logs_vary(sample if sample.mean() < 0.5 else 1 - sample)


def unless_spread(concentration: Array, x: Array, alpha: Array) -> Array:
    """The concentration of a Dirichlet distribution, or 0 if its rows `x` are a sample that is spread in that sense."""
    sample = _as_sample(x)
    if sample is not None and sample.ndim == 2 and np.ndim(alpha) <= 1 and sample.std(axis=0).max() > _SPREAD:
        return np.zeros(())
    return concentration


overload(unless_spread, jit_options=OPTIONS)(
    lambda concentration, x, alpha: lambda concentration, x, alpha: concentration
)


@shared
def is_near(k: Numbers, excess: Numbers) -> Truths:
    """Whether the usual formula would cancel: `k` is large, and its mean `k + excess` is close to it."""
    return rarely(k > _SERIES_FROM) & (np.abs(excess) < NEAR_ZERO * k)


@shared
def log_poisson_at_mean(k: Numbers) -> Numbers:
    """The log-probability of a large `k` under a Poisson distribution with mean `k`."""
    return -0.5 * np.log(k) - LOG_SQRT_2PI - (1 / k) / 12


@shared
def log_poisson_ratio(k: Numbers, excess: Numbers) -> Numbers:
    """What that log-probability gains when the mean moves to `k + excess`, nearby."""
    return k * log1pmx(excess / k)


@shared
def log_poisson_gain(k: Numbers, excess: Numbers, log_mean: Numbers) -> Numbers:
    """The same at any distance, and for any `k`. `log_mean` is `log(k + excess)`, with its own digits."""
    far = k * (log_mean - np.log(where(k == 0, 1.0, k))) - excess
    return where(np.abs(excess) < NEAR_ZERO * k, log_poisson_ratio(k, excess), far)


@shared
def log_mean_ratio(k: Numbers, excess: Numbers) -> Numbers:
    """`log((k + excess) / k)`, nearby."""
    ratio = excess / k
    return ratio + log1pmx(ratio)


@shared
def log_binomial_near_mode(a: Numbers, b: Numbers, excess: Numbers) -> Numbers:
    """The log-probability of `a` successes and `b` failures, when `a + excess` successes are expected."""
    at_mean = log_poisson_at_mean(a) + log_poisson_at_mean(b) - log_poisson_at_mean(a + b)
    return log_poisson_ratio(a, excess) + log_poisson_ratio(b, -excess) + at_mean


@shared
def refined_binomial(usual: Numbers, a: Numbers, b: Numbers, excess: Numbers, log_factor: Numbers) -> Numbers:
    """A binomial log-probability times a factor, with the series in its place where it has cancelled."""
    return where(is_near(where(a < b, a, b), excess), log_binomial_near_mode(a, b, excess) + log_factor, usual)


@shared
def log_gamma_density(x: Numbers, shape: Numbers, power: Numbers, rate: Numbers, log_rate: Numbers) -> Numbers:
    """For any shape. `power` is `shape - 1`, or 0 if the result will be ruled out."""
    excess = rate * x - shape
    near = is_near(shape, excess)
    series = log_poisson_ratio(shape, excess) - log_mean_ratio(shape, excess) + (log_poisson_at_mean(shape) + log_rate)
    # The log of `x` stays outside the selection, so that a sum of rows can merge it.
    return xlogy(power, where(near, 1.0, x)) + where(near, series, (shape * log_rate - gammaln(shape)) - rate * x)


@shared
def log_ratio(x: Numbers, y: Numbers, power: Numbers) -> Numbers:
    """`log(x / y)`, with the digits that a large `power` would need where it is near 0."""
    rough = np.log(x) - np.log(y)
    change = (x - y) / y
    series = change * (1 - change * (1 / 2 - change * (1 / 3 - change * (1 / 4 - change * (1 / 5 - change * (1 / 6))))))
    return rough + detached(where(rarely(power > _SERIES_FROM) & (np.abs(change) < 3e-3), series - rough, 0.0))
