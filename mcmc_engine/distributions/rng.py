"""The `rng` that users' functions get, in Python and in compiled code alike."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numba.extending import overload_method
from numpy.typing import ArrayLike, DTypeLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng_calls import each, stacked
from mcmc_engine.distributions.rng_items import length, pick, reorder
from mcmc_engine.distributions.traced_rng import TracedRng
from mcmc_engine.distributions.values import Draws, Size
from mcmc_kernels.native.structs import StructType, register_struct_type
from mcmc_kernels.random import continuous, counts, indices, polya_gamma

F = TypeVar("F", bound=Callable[..., object])


@register_struct_type
class RngType(StructType):
    """The Numba type that carries the methods."""


def _compiled_too(method: F) -> F:
    """Give compiled code this method too, from the same body. Numba drops the branches that `is None` rules out."""
    overload_method(RngType, method.__name__, strict=False)(functools.wraps(method)(lambda *_, **__: method))
    return method


class Rng(Generator, numba_class=RngType):
    """Draws from one stream, with the method names and parameters of NumPy's `Generator`.

    It also has a method for each family of `logpdf`, which takes that family's parameters as keywords.
    Parameters broadcast against each other and against `size`. Invalid ones, NaN included, raise `ValueError`.

    Examples
    --------
    >>> rng = Rng.seeded(1)
    >>> rng.gamma([2.0, 3.0], rate=10.0, size=(5, 2)).shape
    (5, 2)
    """

    if TYPE_CHECKING:  # The methods that the families add.

        def __getattr__(self, name: str) -> Callable[..., Draws]: ...

    def traced(self, name: str) -> TracedRng:
        return TracedRng(type(self), name)

    @_compiled_too
    def random(self, size: Size = None) -> Draws:
        """Uniform on [0, 1)."""
        return each(continuous.draw_uniform, size, self.stream, 0.0, 1.0)

    @_compiled_too
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Draws:
        """From `low` to below `high`, or from 0 to below `low`. `endpoint` includes the upper end. Always int64."""
        if high is None:
            return each(counts.draw_integer, size, self.stream, 0, low, endpoint)
        return each(counts.draw_integer, size, self.stream, low, high, endpoint)

    @_compiled_too
    def standard_normal(self, size: Size = None) -> Draws:
        return each(continuous.draw_normal, size, self.stream, 0.0, 1.0)

    @_compiled_too
    def standard_exponential(self, size: Size = None) -> Draws:
        return each(continuous.draw_exponential, size, self.stream, 1.0, 1.0)

    @_compiled_too
    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> Draws:
        return each(continuous.draw_gamma, size, self.stream, shape, 1.0, 1.0)

    @_compiled_too
    def chisquare(self, df: ArrayLike, size: Size = None) -> Draws:
        return each(continuous.draw_chisquare, size, self.stream, df)

    @_compiled_too
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Draws:
        return each(continuous.draw_f, size, self.stream, dfnum, dfden)

    @_compiled_too
    def standard_t(self, df: ArrayLike, size: Size = None) -> Draws:
        return each(continuous.draw_t, size, self.stream, df)

    @_compiled_too
    def standard_cauchy(self, size: Size = None) -> Draws:
        return each(continuous.draw_cauchy, size, self.stream, 1.0)

    @_compiled_too
    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Draws:
        return each(continuous.draw_rayleigh, size, self.stream, scale)

    @_compiled_too
    def triangular(self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None) -> Draws:
        return each(continuous.draw_triangular, size, self.stream, left, mode, right)

    @_compiled_too
    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Draws:
        """The inverse Gaussian distribution."""
        return each(continuous.draw_wald, size, self.stream, mean, scale)

    @_compiled_too
    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Draws:
        """An angle from -pi to pi."""
        return each(continuous.draw_vonmises, size, self.stream, mu, kappa)

    @_compiled_too
    def polya_gamma(self, h: ArrayLike = 1.0, z: ArrayLike = 0.0, size: Size = None) -> Draws:
        """PG(h, z), exactly, for any real h >= 0, in time proportional to h."""
        return each(polya_gamma.draw_polya_gamma, size, self.stream, h, z)

    @_compiled_too
    def choice(self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None) -> Draws:
        """Items or rows of `a`, or numbers below it."""
        if p is None:
            return pick(a, stacked(indices.draw_indices, size, self.stream, length(a), replace))
        return pick(a, stacked(indices.draw_weighted_indices, size, self.stream, length(a), p, replace))

    @_compiled_too
    def permutation(self, x: ArrayLike) -> Draws:
        """The items or rows of `x`, or the numbers below it, in random order."""
        return pick(x, stacked(indices.draw_indices, length(x), self.stream, length(x), False))

    @_compiled_too
    def shuffle(self, x: np.ndarray | list) -> None:
        """Reorder the items or rows of `x` in place."""
        reorder(x, stacked(indices.draw_indices, len(x), self.stream, len(x), False))


def _add_families() -> None:
    for name, family in FAMILIES.items():
        if name not in vars(Rng):
            family.draw.__name__, family.draw.__qualname__ = name, f"Rng.{name}"  # As errors and `help` show it.
            setattr(Rng, name, _compiled_too(family.draw))


_add_families()
