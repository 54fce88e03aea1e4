"""Forms for huge counts and shapes, and the tests that say when a formula needs them.

Near its mode, the usual formula of such a density is a small difference of terms as large as `k * log(k)`. The
saddle-point form of Loader (2000), "Fast and accurate computation of binomial probabilities", cancels those by
algebra. It costs more and does not fold, so it is used only where the usual one might lose digits.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.model.logpdf.forms import OPTIONS, Symbolic, shared
from mcmc_engine.model.logpdf.primitives import gammaln, log1pmx, stirling, times, where
from mcmc_kernels.maths.special import ASYMPTOTIC, LARGE, LOG_SQRT_2PI, NEAR_ZERO

_MANY_ROWS = 16
_SPREAD = 0.01


def may_exceed(value: Any, limit: float = LARGE) -> bool:
    """Whether any element exceeds the limit. In a trace, one that depends on a parameter may."""
    numbers = _numbers(value)
    return numbers is None or bool(np.count_nonzero(numbers > limit))


@overload(may_exceed, jit_options=OPTIONS, strict=False)
def _may_exceed(value: Any, limit: Any = LARGE) -> Any:
    if isinstance(value, types.Array):
        return lambda value, limit=LARGE: (value > limit).any()
    return lambda value, limit=LARGE: value > limit


def _numbers(value: Any) -> Any:
    return value.value if isinstance(value, Symbolic) else value


def _false_in_numba(test: Any) -> Any:
    overload(test, jit_options=OPTIONS, strict=False)(lambda *arguments: lambda *arguments: False)
    return test


@_false_in_numba
def has_many_rows(x: Any) -> bool:
    """Whether this is a traced array whose loop is long enough for its cost to matter."""
    return isinstance(x, Symbolic) and x.size >= _MANY_ROWS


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


@_false_in_numba
def is_spread_composition(x: Any, alpha: Any) -> bool:
    """The same for rows that sum to 1."""
    return _is_sample(x) and x.ndim == 2 and np.ndim(alpha) <= 1 and bool(x.value.std(axis=0).max() > _SPREAD)


@shared
def _log_of_count(k: Any) -> Any:
    return np.log(where(k == 0, 1.0, k))


@shared
def log_peak(shape: Any) -> Any:
    """`shape * log(shape) - shape - gammaln(shape)`, which is about `log(shape) / 2`."""
    small = shape < ASYMPTOTIC
    direct = shape * (_log_of_count(shape) - 1) - gammaln(where(small, shape, 1.0))
    return where(small, direct, 0.5 * _log_of_count(shape) - LOG_SQRT_2PI - stirling(where(small, ASYMPTOTIC, shape)))


@shared
def log_peak_of_count(k: Any) -> Any:
    """The log-probability of `k` under a Poisson distribution with mean `k`."""
    return where(k == 0, 0.0, log_peak(k) - _log_of_count(k))


@shared
def log_fall(k: Any, excess: Any, log_mean: Any, less: Any) -> Any:
    """How far `k * log(mean) - mean` lies below its maximum at `mean == k`, with `less * log(mean)` taken off too.

    `excess` is `mean - k`, which the caller can often find with more digits than the mean itself has.
    """
    ratio = excess / where(k < 1, 1.0, k)
    near = (np.abs(ratio) < NEAR_ZERO) & (k >= 1)
    far = times(k - less, log_mean) - k * _log_of_count(k) - excess
    return where(near, k * log1pmx(ratio) - less * log_mean, far)


@shared
def log_ratio(x: Any, y: Any) -> Any:
    """`log(x / y)`, with all its digits where it is near 0."""
    change = (x - y) / y
    return where(np.abs(change) < NEAR_ZERO, change + log1pmx(change), np.log(x) - np.log(y))
