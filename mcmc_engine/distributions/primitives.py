"""The operations that formulas use beyond NumPy's own, and the guards that give -inf outside a support.

A guard returns a harmless stand-in for a bad value, and a penalty of 0 or -inf to add to the result. So no formula
makes a NaN of its own, a NaN argument passes through, and a test on a scalar stays outside the loop over the rows.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.distributions.forms import Symbolic
from mcmc_kernels.jit import inline
from mcmc_kernels.maths import special
from mcmc_kernels.maths.special import ASYMPTOTIC, LARGE, LOG_SQRT_2PI


def _primitive(name: str, compiled: Any, in_numpy: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """An elementwise operation of the graph. Its NumPy form is by default SciPy's function of that name."""

    def function(*arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Symbolic):
                return argument.primitive(name, *arguments)
        return (in_numpy or getattr(importlib.import_module("scipy.special"), name))(*arguments)

    overload(function, jit_options=OPTIONS, strict=False)(lambda *arguments: compiled)
    return function


def _where(test: Any, chosen: Any, otherwise: Any) -> Any:
    selected: np.ndarray = np.where(test, chosen, otherwise)
    return selected[()]


def _stirling(x: Any) -> Any:
    small = gammaln(x) - ((x - 0.5) * np.log(x) - x + LOG_SQRT_2PI)
    return where(x >= ASYMPTOTIC, special.stirling_series(x), small)


def _betaln(a: Any, b: Any) -> Any:
    """SciPy's own loses digits for a large argument beside one that is a million times smaller, or less."""
    usual = importlib.import_module("scipy.special").betaln(a, b)
    small, large = np.minimum(a, b), np.maximum(a, b)
    careful = (large > LARGE) & (large < np.inf) & (a + b >= ASYMPTOTIC)
    if not np.count_nonzero(careful):
        return usual
    return where(careful, gammaln(small) - small * np.log(large) - log_rising(large, small), usual)


def _log_tail(x: Any) -> Any:
    return where(x > 0, np.log(0.5 * importlib.import_module("scipy.special").erfcx(x / np.sqrt(2))), log_ndtr(-x))


_log1pmx = inline(special.log1pmx_series)

where = _primitive("where", lambda test, a, b: a if test else b, _where)
gammaln = _primitive("gammaln", lambda x: special.gammaln(x))
log_ndtr = _primitive("log_ndtr", lambda x: special.log_ndtr(x))
log_tail = _primitive("log_tail", lambda x: special.log_tail(x), _log_tail)
betaln = _primitive("betaln", lambda a, b: special.betaln(a, b), _betaln)
log1pmx = _primitive("log1pmx", lambda x: _log1pmx(x), special.log1pmx_series)  # Only near 0.
detached = _primitive("detached", lambda x: x, lambda x: x)  # A correction for rounding, which has no slope.
rarely = _primitive("rarely", lambda test: test, lambda test: test)  # In a sum, what it selects is computed on demand.
i0e = _primitive("i0e", lambda x: special.i0e(x))
stirling = _primitive("stirling", lambda x: special.stirling(x), _stirling)
softplus = _primitive("softplus", lambda x: np.logaddexp(0.0, x), lambda x: np.logaddexp(0.0, x))


@shared
def times(count: Any, logarithm: Any) -> Any:
    """A product in which 0 times infinity is 0."""
    return count * where((count == 0) & (np.abs(logarithm) == np.inf), 0.0, logarithm)


@shared
def xlogy(x: Any, y: Any) -> Any:
    return x * np.log(where((x == 0) & (y == 0), 1.0, y))


@shared
def xlog1py(x: Any, y: Any) -> Any:
    return x * np.log1p(where((x == 0) & (y == -1), 0.0, y))


@shared
def log_rising(a: Any, k: Any) -> Any:
    """`log(gamma(a + k) / gamma(a) / a**k)`, accurate however large `a` is."""
    return (a + k - 0.5) * np.log1p(k / a) - k + (stirling(a + k) - stirling(a))


@shared
def penalty(bad: Any) -> Any:
    return where(bad, -np.inf, 0.0)


@shared
def guard(value: Any, bad: Any, stand_in: Any) -> tuple[Any, Any]:
    return where(bad, stand_in, value), penalty(bad)


@shared
def finite(value: Any) -> tuple[Any, Any]:
    return guard(value, np.abs(value) == np.inf, 0.0)


@shared
def positive(value: Any) -> tuple[Any, Any]:
    return guard(value, (value <= 0) | (value == np.inf), 1.0)


@shared
def nonnegative(value: Any) -> tuple[Any, Any]:
    return guard(value, (value < 0) | (value == np.inf), 1.0)


@shared
def probability(value: Any) -> tuple[Any, Any]:
    return guard(value, (value < 0) | (value > 1), 0.5)


@shared
def count(value: Any, most: Any) -> tuple[Any, Any]:
    """A whole number from 0 to `most`."""
    return guard(value, (value < 0) | (value > most) | (np.floor(value) < value), 0.0)
