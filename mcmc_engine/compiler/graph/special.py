"""Special functions. Those in `OF_SCIPY` stand for their namesakes in `scipy.special`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from mcmc_engine.compiler.graph.elementwise import Derivative, Elementwise, sign_of, where
from mcmc_engine.compiler.graph.expressions import CFunction, Expression, Kernel
from mcmc_engine.compiler.graph.maths import cbrt, exp, expit, expm1, increasing, log1p, softplus
from mcmc_engine.compiler.graph.node import Node
from mcmc_kernels.maths import special as kernels
from mcmc_kernels.maths.special import ASYMPTOTIC, FAR_TAIL, LARGE, LOG_SQRT_2PI, SHORT_STEP

OF_SCIPY = [cbrt, expit, expm1, log1p, softplus]

_PEAK_OF_ERF = 2 / np.sqrt(np.pi)  # Its derivative at 0.
_FAR_BESSEL = 1e4  # Beyond this, `i1e` and `i0e` share too many digits to be subtracted.


def _scipy() -> ModuleType:
    """It takes long to import."""
    from scipy import special

    return special


def of_scipy(
    name: str,
    emit: Callable[..., Expression],
    derivatives: Callable[..., Derivative | tuple[Derivative, ...]],
    in_numpy: Callable[..., np.ndarray] | None = None,
    **rules: Any,
) -> Elementwise:
    def in_scipy(*arguments: np.ndarray) -> np.ndarray:
        return getattr(_scipy(), name)(*arguments)

    OF_SCIPY.append(Elementwise(name, in_numpy or in_scipy, emit, derivatives, **rules))
    return OF_SCIPY[-1]


def select(test: np.ndarray, chosen: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """`np.where`, which gives a scalar for scalars as a ufunc does."""
    return np.where(test, chosen, otherwise)[()]


# The gamma function.


def _stirling(x: np.ndarray) -> np.ndarray:
    small = _scipy().gammaln(x) - ((x - 0.5) * np.log(x) - x + LOG_SQRT_2PI)
    return select(x >= ASYMPTOTIC, kernels.stirling_series(x), small)


def _stirling_slope(x: np.ndarray) -> np.ndarray:
    return np.where(x >= ASYMPTOTIC, kernels.stirling_slope_series(x), _scipy().digamma(x) - np.log(x) + 0.5 / x)


def _trigamma(x: np.ndarray) -> np.ndarray:
    return _scipy().polygamma(1, x)


def _digamma_step(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    short = np.log1p(b / a) + 0.5 * (b / (a + b)) / a + (_stirling_slope(a + b) - _stirling_slope(a))
    step = np.where(np.abs(b) * LARGE < a, b * _trigamma(a + 0.5 * b), short)
    return np.where(np.abs(b) < SHORT_STEP * a, step, 0.0)


def _betaln(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """SciPy's own loses digits for a large argument beside one that is a million times smaller, or less."""
    usual = _scipy().betaln(a, b)
    small, large = np.minimum(a, b), np.maximum(a, b)
    careful = (large > LARGE) & (large < np.inf) & (a + b >= ASYMPTOTIC)
    if not np.count_nonzero(careful):
        return usual
    rising = (a + b - 0.5) * np.log1p(small / large) - small + (_stirling(a + b) - _stirling(large))
    return select(careful, _scipy().gammaln(small) - small * np.log(large) - rising, usual)


def _derivatives_of_betaln(y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    def derivative(own: Node, other: Node) -> Node:
        difference = digamma(own) - digamma(a + b)
        return where(abs(other) < SHORT_STEP * own, -digamma_step(own, other), difference)

    return derivative(a, b), derivative(b, a)


trigamma = Elementwise("trigamma", _trigamma, Kernel(kernels.trigamma))
digamma = of_scipy("digamma", Kernel(kernels.digamma), lambda y, x: trigamma(x), unbounded_in=(0,))
gammaln = of_scipy("gammaln", Kernel(kernels.gammaln), lambda y, x: digamma(x), unbounded_in=(0,))
digamma_step = Elementwise("digamma_step", _digamma_step, Kernel(kernels.digamma_step))
betaln = of_scipy("betaln", Kernel(kernels.betaln), _derivatives_of_betaln, _betaln)
stirling_slope = Elementwise("stirling_slope", _stirling_slope, Kernel(kernels.stirling_slope))
stirling = Elementwise("stirling", _stirling, Kernel(kernels.stirling), lambda y, x: stirling_slope(x))
# `log1p(x) - x`, only near 0.
log1pmx = Elementwise("log1pmx", kernels.log1pmx_series, None, lambda y, x: -x / (1 + x), expand=kernels.log1pmx_series)


# The normal distribution.


def _log_ndtr_slope(x: np.ndarray) -> np.ndarray:
    return np.sqrt(2 / np.pi) / _scipy().erfcx(-x / np.sqrt(2))


def _log_tail(x: np.ndarray) -> np.ndarray:
    return select(x > 0, np.log(0.5 * _scipy().erfcx(x / np.sqrt(2))), _scipy().log_ndtr(-x))


def _log_tail_slope(x: np.ndarray) -> np.ndarray:
    far = -1 / (x / kernels.tail_series(x) - 1 / x)
    return np.where(x < FAR_TAIL, np.maximum(x, 0) - _log_ndtr_slope(-x), far)


erf = of_scipy("erf", CFunction("erf"), lambda y, x: _PEAK_OF_ERF * exp(-(x * x)), range_of=increasing)
erfc = of_scipy("erfc", CFunction("erfc"), lambda y, x: -_PEAK_OF_ERF * exp(-(x * x)))
log_ndtr_slope = Elementwise("log_ndtr_slope", _log_ndtr_slope, Kernel(kernels.log_ndtr_slope))
log_ndtr = of_scipy("log_ndtr", Kernel(kernels.log_ndtr), lambda y, x: log_ndtr_slope(x))
log_tail_slope = Elementwise("log_tail_slope", _log_tail_slope, Kernel(kernels.log_tail_slope))
log_tail = Elementwise("log_tail", _log_tail, Kernel(kernels.log_tail), lambda y, x: log_tail_slope(x))


# Bessel functions.


def _derivative_of_i0e(y: Node, x: Node) -> Derivative:
    r = 1 / abs(x)
    far = -(0.5 + r * (0.125 + r * 0.125)) / x
    return [y, where(abs(x) > _FAR_BESSEL, far, i1e(x) / y - sign_of(x))]


def _derivative_of_i1e(y: Node, x: Node) -> Derivative:
    r, far = 1 / abs(x), abs(x) > _FAR_BESSEL
    near = where(abs(x) < 1e-100, 0.5, i0e(x) - y * (sign_of(x) + 1 / x))
    return [where(far, y, 1.0), where(far, -(0.5 - r * (0.375 + r * 0.375)) / x, near)]


def _emit_i0(x: Expression) -> Expression:
    return Kernel(kernels.i0e)(x) * CFunction("exp")(CFunction("fabs")(x))


i0e = of_scipy("i0e", Kernel(kernels.i0e), _derivative_of_i0e)
i1e = of_scipy("i1e", Kernel(kernels.i1e), _derivative_of_i1e)
i0 = of_scipy("i0", _emit_i0, lambda y, x: i1e(x) * exp(abs(x)))
