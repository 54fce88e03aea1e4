"""The operations that formulas use beyond NumPy's own. Each runs in NumPy, in Numba and on traced arrays."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.compiler.frontend.array import Traced, apply
from mcmc_engine.compiler.graph import elementwise, incomplete, maths, special
from mcmc_engine.compiler.graph.elementwise import Elementwise
from mcmc_engine.distributions.values import Formula, Numbers, Truths
from mcmc_kernels.jit import inline
from mcmc_kernels.maths import special as kernels


def on_arrays(primitive: Elementwise, in_numpy: Formula | None = None) -> Formula:
    """An operation of the graph, as a function that also runs in NumPy."""

    def function(*arguments: Numbers) -> Numbers:
        for argument in arguments:
            if isinstance(argument, Traced):
                return apply(primitive, *arguments)
        return (in_numpy or primitive.in_numpy)(*arguments)

    return function


def _in_formulas(primitive: Elementwise, compiled: Callable[..., object], in_numpy: Formula | None = None) -> Formula:
    """The same, and in Numba too."""
    function = on_arrays(primitive, in_numpy)
    overload(function, jit_options=OPTIONS, strict=False)(lambda *arguments: compiled)
    return function


_log1pmx = inline(kernels.log1pmx_series)

where = _in_formulas(elementwise.where, lambda test, a, b: a if test else b, special.select)
gammaln = _in_formulas(special.gammaln, lambda x: kernels.gammaln(x))
log_ndtr = _in_formulas(special.log_ndtr, lambda x: kernels.log_ndtr(x))
log_tail = _in_formulas(special.log_tail, lambda x: kernels.log_tail(x))
betaln = _in_formulas(special.betaln, lambda a, b: kernels.betaln(a, b))
log1pmx = _in_formulas(special.log1pmx, lambda x: _log1pmx(x))  # Only near 0.
detached = _in_formulas(elementwise.detached, lambda x: x)  # A correction for rounding, which has no derivative.
# In a sum, what it selects is computed on demand.
rarely = cast(Callable[[Truths], Truths], _in_formulas(elementwise.rarely, lambda test: test))
i0e = _in_formulas(special.i0e, lambda x: kernels.i0e(x))
stirling = _in_formulas(special.stirling, lambda x: kernels.stirling(x))
softplus = _in_formulas(maths.softplus, lambda x: np.logaddexp(0.0, x))

# For the formulas of tails, which Numba does not compile.
erf, erfc, expit = on_arrays(special.erf), on_arrays(special.erfc), on_arrays(maths.expit)
log_gamma_tail, log_betainc = on_arrays(incomplete.log_gamma_tail), on_arrays(incomplete.log_betainc)


@shared
def times(count: Numbers, logarithm: Numbers) -> Numbers:
    """A product in which 0 times infinity is 0."""
    return count * where((count == 0) & (np.abs(logarithm) == np.inf), 0.0, logarithm)


@shared
def xlogy(x: Numbers, y: Numbers) -> Numbers:
    return x * np.log(where((x == 0) & (y == 0), 1.0, y))


@shared
def xlog1py(x: Numbers, y: Numbers) -> Numbers:
    return x * np.log1p(where((x == 0) & (y == -1), 0.0, y))


@shared
def log_rising(a: Numbers, k: Numbers) -> Numbers:
    """`log(gamma(a + k) / gamma(a) / a**k)`, accurate however large `a` is."""
    return (a + k - 0.5) * np.log1p(k / a) - k + (stirling(a + k) - stirling(a))


@shared
def log1p_ratio(a: Numbers, b: Numbers) -> Numbers:
    """`log1p(a / b)`, with no overflow."""
    return where(a > 1e150 * b, np.log(a) - np.log(b), np.log1p(a / b))
