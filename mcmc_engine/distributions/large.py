"""Forms for huge counts and shapes, and the tests that say when a formula needs them.

Near its mode, the usual formula of such a density is a small difference of terms as large as `k * log(k)`. The
saddle-point form of Loader (2000), "Fast and accurate computation of binomial probabilities", cancels those by
algebra. It costs more and does not fold, so a formula holds it only if its count or shape may be large.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.compiler.frontend.array import Traced
from mcmc_engine.distributions.primitives import detached, gammaln, log1pmx, rarely, where, xlogy
from mcmc_kernels.maths.special import LARGE, LOG_SQRT_2PI, NEAR_ZERO

_SERIES_FROM = 1e4
_MANY_ROWS = 16
_SPREAD = 0.01


def may_exceed(value: Any, limit: float = LARGE) -> bool:
    """Whether any element exceeds the limit. In a trace, one that depends on a parameter may."""
    numbers = value.value if isinstance(value, Traced) else value
    return numbers is None or bool(np.count_nonzero(numbers > limit))


overload(may_exceed, jit_options=OPTIONS)(lambda value, limit=LARGE: lambda value, limit=LARGE: value > limit)


def _false_in_numba(test: Any) -> Any:
    overload(test, jit_options=OPTIONS, strict=False)(lambda *arguments: lambda *arguments: False)
    return test


@_false_in_numba
def has_many_rows(x: Any) -> bool:
    """Whether this is a traced array whose loop is long enough for its cost to matter."""
    return isinstance(x, Traced) and x.size >= _MANY_ROWS


def _is_sample(x: Any, *parameters: Any) -> bool:
    """Whether a trace holds many rows of data, and one value of each parameter for all of them."""
    return has_many_rows(x) and x.value is not None and all(np.size(item) == 1 for item in parameters)


def _logs_vary(values: np.ndarray) -> bool:
    logs = np.log(values[values > 0])
    return len(logs) > 1 and bool(logs.std() > _SPREAD)


@_false_in_numba
def is_spread(x: Any, *parameters: Any) -> bool:
    """Whether `x` is a traced sample of one distribution, and so spread out that no huge shape can fit it.

    A huge shape then gives a huge log-density, of which the usual formula keeps the leading digits.
    """
    return _is_sample(x, *parameters) and _logs_vary(x.value)


@_false_in_numba
def is_spread_share(x: Any, *parameters: Any) -> bool:
    """The same for numbers between 0 and 1, whose spread is judged from the nearer end."""
    return _is_sample(x, *parameters) and _logs_vary(x.value if x.value.mean() < 0.5 else 1 - x.value)


def unless_spread(concentration: Any, x: Any, alpha: Any) -> Any:
    """The concentration of a Dirichlet distribution, or 0 if its rows `x` are a sample that is spread in that sense."""
    if _is_sample(x) and x.ndim == 2 and np.ndim(alpha) <= 1 and x.value.std(axis=0).max() > _SPREAD:
        return np.float64(0.0)
    return concentration


overload(unless_spread, jit_options=OPTIONS)(
    lambda concentration, x, alpha: lambda concentration, x, alpha: concentration
)


@shared
def is_near(k: Any, excess: Any) -> Any:
    """Whether the usual formula would cancel: `k` is large, and its mean `k + excess` is close to it."""
    return rarely(k > _SERIES_FROM) & (np.abs(excess) < NEAR_ZERO * k)


@shared
def log_peak(k: Any) -> Any:
    """The log-probability of a large `k` under a Poisson distribution with mean `k`."""
    return -0.5 * np.log(k) - LOG_SQRT_2PI - (1 / k) / 12


@shared
def log_fall(k: Any, excess: Any) -> Any:
    """What that log-probability gains when the mean moves to `k + excess`, nearby."""
    return k * log1pmx(excess / k)


@shared
def log_growth(k: Any, excess: Any) -> Any:
    """`log((k + excess) / k)`, nearby."""
    ratio = excess / k
    return ratio + log1pmx(ratio)


@shared
def log_split(a: Any, b: Any, excess: Any) -> Any:
    """The log-probability of `a` successes and `b` failures, when `a + excess` successes are expected."""
    return log_fall(a, excess) + log_fall(b, -excess) + (log_peak(a) + log_peak(b) - log_peak(a + b))


@shared
def log_gamma_density(x: Any, shape: Any, power: Any, rate: Any, log_rate: Any) -> Any:
    """For any shape. `power` is `shape - 1`, or 0 if the result will be ruled out."""
    excess = rate * x - shape
    near = is_near(shape, excess)
    series = log_fall(shape, excess) - log_growth(shape, excess) + (log_peak(shape) + log_rate)
    # The log of `x` stays outside the selection, so that a sum of rows can merge it.
    return xlogy(power, where(near, 1.0, x)) + where(near, series, (shape * log_rate - gammaln(shape)) - rate * x)


@shared
def log_ratio(x: Any, y: Any, power: Any) -> Any:
    """`log(x / y)`, with the digits that a large `power` would need where it is near 0."""
    rough, change = np.log(x) - np.log(y), (x - y) / y
    series = change * (1 - change * (1 / 2 - change * (1 / 3 - change * (1 / 4 - change * (1 / 5 - change * (1 / 6))))))
    return rough + detached(where(rarely(power > _SERIES_FROM) & (np.abs(change) < 3e-3), series - rough, 0.0))
