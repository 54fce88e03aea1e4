"""The `rng` that users' functions get, in Python and in compiled code alike."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload_method
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.rng_calls import Size, by_row, each, length, pick, reorder, stacked
from mcmc_engine.distributions.traced_rng import TracedRng
from mcmc_kernels.native.structs import StructType, register_struct_type
from mcmc_kernels.random import continuous, counts, indices, polya_gamma, vectors

F = TypeVar("F", bound=Callable[..., Any])


@register_struct_type
class RngType(StructType):
    """The Numba type that carries the methods."""


def compiles(method: F) -> F:
    """Give compiled code this method too, from the same body. Numba drops the branches that `is None` rules out."""
    overload_method(RngType, method.__name__, strict=False)(functools.wraps(method)(lambda *_, **__: method))
    return method


class Rng(Generator, numba_class=RngType):
    """Draws from one stream, with the method names and parameters of NumPy's `Generator`.

    Parameters broadcast against each other and against `size`. Invalid ones, NaN included, raise `ValueError`.

    Examples
    --------
    >>> rng = Rng.seeded(1)
    >>> rng.gamma([2.0, 3.0], rate=10.0, size=(5, 2)).shape
    (5, 2)
    """

    def traced(self, name: str) -> TracedRng:
        return TracedRng(type(self), name)

    @compiles
    def random(self, size: Size = None) -> Any:
        """Uniform on [0, 1)."""
        return each(continuous.draw_uniform, size, self.stream, 0.0, 1.0)

    @compiles
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_uniform, size, self.stream, low, high)

    @compiles
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Any:
        """From `low` to below `high`, or from 0 to below `low`. `endpoint` includes the upper end. Always int64."""
        if high is None:
            return each(counts.draw_integer, size, self.stream, 0, low, endpoint)
        return each(counts.draw_integer, size, self.stream, low, high, endpoint)

    @compiles
    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_normal, size, self.stream, loc, scale)

    @compiles
    def standard_normal(self, size: Size = None) -> Any:
        return each(continuous.draw_normal, size, self.stream, 0.0, 1.0)

    @compiles
    def truncated_normal(
        self,
        mu: ArrayLike = 0.0,
        sigma: ArrayLike = 1.0,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        size: Size = None,
    ) -> Any:
        """N(mu, sigma) given that it lies between `low` and `high`, however far into a tail that is."""
        return each(continuous.draw_truncated_normal, size, self.stream, mu, sigma, low, high)

    @compiles
    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_lognormal, size, self.stream, mean, sigma)

    @compiles
    def exponential(self, scale: ArrayLike | None = None, size: Size = None, rate: ArrayLike | None = None) -> Any:
        """Give a `scale` (the mean, by default 1) or a `rate`."""
        if rate is None:
            return each(continuous.draw_exponential, size, self.stream, 1.0 if scale is None else scale, 1.0)
        if scale is not None:
            raise ValueError("rng.exponential takes a scale or a rate, not both")
        return each(continuous.draw_exponential, size, self.stream, 1.0, rate)

    @compiles
    def standard_exponential(self, size: Size = None) -> Any:
        return each(continuous.draw_exponential, size, self.stream, 1.0, 1.0)

    @compiles
    def gamma(
        self, shape: ArrayLike, scale: ArrayLike | None = None, size: Size = None, rate: ArrayLike | None = None
    ) -> Any:
        """Give a `scale` (by default 1) or a `rate`. The mean is shape * scale, or shape / rate."""
        if rate is None:
            return each(continuous.draw_gamma, size, self.stream, shape, 1.0 if scale is None else scale, 1.0)
        if scale is not None:
            raise ValueError("rng.gamma takes a scale or a rate, not both")
        return each(continuous.draw_gamma, size, self.stream, shape, 1.0, rate)

    @compiles
    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_gamma, size, self.stream, shape, 1.0, 1.0)

    @compiles
    def inverse_gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        """`scale` over a standard gamma variate. The mean is scale / (shape - 1)."""
        return each(continuous.draw_inverse_gamma, size, self.stream, shape, scale)

    @compiles
    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_beta, size, self.stream, a, b)

    @compiles
    def chisquare(self, df: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_chisquare, size, self.stream, df)

    @compiles
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_f, size, self.stream, dfnum, dfden)

    @compiles
    def standard_t(self, df: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_t, size, self.stream, df)

    @compiles
    def standard_cauchy(self, size: Size = None) -> Any:
        return each(continuous.draw_cauchy, size, self.stream, 1.0)

    @compiles
    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_laplace, size, self.stream, loc, scale)

    @compiles
    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_logistic, size, self.stream, loc, scale)

    @compiles
    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_gumbel, size, self.stream, loc, scale)

    @compiles
    def weibull(self, a: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_weibull, size, self.stream, a)

    @compiles
    def pareto(self, a: ArrayLike, size: Size = None) -> Any:
        """The Lomax distribution, as in NumPy: add 1 for the classical Pareto."""
        return each(continuous.draw_pareto, size, self.stream, a)

    @compiles
    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(continuous.draw_rayleigh, size, self.stream, scale)

    @compiles
    def triangular(self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None) -> Any:
        return each(continuous.draw_triangular, size, self.stream, left, mode, right)

    @compiles
    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Any:
        """The inverse Gaussian distribution."""
        return each(continuous.draw_wald, size, self.stream, mean, scale)

    @compiles
    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Any:
        """An angle from -pi to pi."""
        return each(continuous.draw_vonmises, size, self.stream, mu, kappa)

    @compiles
    def polya_gamma(self, h: ArrayLike = 1.0, z: ArrayLike = 0.0, size: Size = None) -> Any:
        """PG(h, z), exactly, for any real h >= 0, in time proportional to h."""
        return each(polya_gamma.draw_polya_gamma, size, self.stream, h, z)

    @compiles
    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return each(counts.draw_binomial, size, self.stream, n, p)

    @compiles
    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(counts.draw_poisson, size, self.stream, lam)

    @compiles
    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        """The failures before the n-th success."""
        return each(counts.draw_negative_binomial, size, self.stream, n, p)

    @compiles
    def geometric(self, p: ArrayLike, size: Size = None) -> Any:
        """The trials up to and including the first success."""
        return each(counts.draw_geometric, size, self.stream, p)

    @compiles
    def categorical_logit(self, eta: ArrayLike, size: Size = None) -> Any:
        """An index along the last axis of `eta`, with probability proportional to exp(eta): one for each row."""
        return by_row(indices.draw_categories, size, self.stream, eta)

    @compiles
    def multinomial(self, n: int, pvals: ArrayLike, size: Size = None) -> Any:
        return stacked(vectors.draw_multinomial, size, self.stream, n, pvals)

    @compiles
    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Any:
        return stacked(vectors.draw_dirichlet, size, self.stream, alpha)

    @compiles
    def multivariate_normal(
        self,
        mean: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        size: Size = None,
        precision: ArrayLike | None = None,
        linear: ArrayLike | None = None,
    ) -> Any:
        """Give `mean` with `cov` or `precision`, or give `precision` with `linear`.

        The last is the canonical form, with log-density -x'Qx / 2 + b'x for precision Q and linear term b.
        """
        if precision is None:
            if linear is None and mean is not None and cov is not None:
                return stacked(vectors.draw_normal_by_covariance, size, self.stream, mean, cov)
        elif cov is None:
            if linear is None:
                if mean is not None:
                    return stacked(vectors.draw_normal_by_precision, size, self.stream, mean, precision, False)
            elif mean is None:
                return stacked(vectors.draw_normal_by_precision, size, self.stream, linear, precision, True)
        raise ValueError("rng.multivariate_normal takes mean and cov, mean and precision, or precision and linear")

    @compiles
    def wishart(self, df: float, scale: ArrayLike, size: Size = None) -> Any:
        """A matrix with mean df * scale."""
        return stacked(vectors.draw_wishart, size, self.stream, df, scale)

    @compiles
    def choice(self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None) -> Any:
        """Items or rows of `a`, or numbers below it."""
        if p is None:
            return pick(a, stacked(indices.draw_indices, size, self.stream, length(a), replace))
        return pick(a, stacked(indices.draw_weighted_indices, size, self.stream, length(a), p, replace))

    @compiles
    def permutation(self, x: ArrayLike) -> Any:
        """The items or rows of `x`, or the numbers below it, in random order."""
        return pick(x, stacked(indices.draw_indices, length(x), self.stream, length(x), False))

    @compiles
    def shuffle(self, x: Any) -> None:
        """Reorder the items or rows of `x` in place."""
        reorder(x, stacked(indices.draw_indices, len(x), self.stream, len(x), False))
