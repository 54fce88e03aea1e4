"""Truncation: values beyond the limits cannot occur, or are never seen."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.bisection import least_float
from mcmc_engine.distributions.derived import Derivations
from mcmc_engine.distributions.families.gamma import EXPONENTIAL
from mcmc_engine.distributions.limits import Limited, closed_sides, limits_of
from mcmc_engine.distributions.operations import rarely, where
from mcmc_engine.distributions.rows import at_rows, may_hold
from mcmc_engine.distributions.validity import missing
from mcmc_engine.distributions.values import Draws, Numbers, Parameters, Tails
from mcmc_kernels.random.counts import LARGEST

_NARROW = 1e-3  # The share of a tail, below which the difference of two tails loses digits.
_ROUNDING = 1e-12  # The most that it takes from the log of a tail, relative to one more than its size.
_LEAST_ACCEPTANCE = 0.002  # Below this, rejection costs more than inversion.


class Truncated(Limited):
    """Both limits are included."""

    function_name = prefix = "truncated"
    own_names = ("lower", "upper")

    def _ends(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        lower, upper = limits_of(parameters)
        return (np.ceil(lower), np.floor(upper)) if self.is_discrete else (lower, upper)

    def _log_simpson(self, start: Numbers, stop: Numbers, parameters: Parameters) -> Numbers:
        """The mass of an interval by Simpson's rule, or by its like for counts, which is exact for a cubic too."""
        half = 0.5 * (stop - start)
        middle = start + half
        inner: list[Numbers]
        if self.is_discrete:  # The weight of the ends gives the four points the variance of all the counts.
            length, inner = 2 * half + 1, [np.floor(middle), np.ceil(middle)]
            offset = np.square(middle - inner[0])
            weight = where(half < 1, 0.0, (half * (half + 1) / 3 - offset) / (half * half - offset))
        else:
            length, inner, weight = 2 * half, [middle, middle], 1 / 3
        first, left, right, last = (self.base.formula(x, **self.of_base(parameters)) for x in (start, *inner, stop))
        at_ends, at_middle = np.exp(first - left) + np.exp(last - left), 1 + np.exp(right - left)
        return left + np.log(length) + np.log(0.5 * (weight * at_ends + (1 - weight) * at_middle))

    def _log_mass_between(self, start: Numbers, before: Tails, stop: Numbers, parameters: Parameters) -> Numbers:
        """`before` holds the tails just below `start`. The smaller of the two tails that span the interval is used."""
        after = self.tails_above(stop, parameters)
        is_upper = before[1] < after[0]
        whole, beyond = where(is_upper, before[1], after[0]), where(is_upper, after[1], before[0])
        share = -np.expm1(beyond - whole)
        log_mass = where(share > 0, whole + np.log(share), -np.inf)
        if not may_hold(is_narrow := share < _NARROW):
            return log_mass
        # The density may have a kink or a pole even in a narrow interval. The rule then strays beyond the rounding.
        by_rule = self._log_simpson(start, stop, parameters)
        agrees = np.abs(np.exp(by_rule - whole) - share) < _ROUNDING * (1 - whole)
        return where(rarely(is_narrow) & agrees, by_rule, log_mass)

    def log_mass(self, parameters: Parameters) -> Numbers:
        """Of the base between the limits, for valid parameters."""
        (start, stop), (has_lower, has_upper) = self._ends(parameters), closed_sides(parameters)
        if not has_lower:
            return self.tails_above(stop, parameters)[0] if has_upper else 0.0
        before = self.tails_below(start, parameters)
        return self._log_mass_between(start, before, stop, parameters) if has_upper else before[1]

    def formula(self, x: Numbers, parameters: Parameters) -> Numbers:
        value, log_mass = self.base.formula(x, **self.of_base(parameters)), self.log_mass(parameters)
        (lower, upper), (has_lower, has_upper) = limits_of(parameters), closed_sides(parameters)
        # Invalid parameters may give any mass, but their density is -inf already.
        value = value - where(np.isfinite(log_mass), log_mass, np.inf)
        if has_lower:
            value = where(x < lower, -np.inf, value)
        if has_upper:
            value = where(x > upper, -np.inf, value)
        return value + missing(self, parameters)

    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        (low, high), (start, stop) = self.base.variate_bounds(self.of_base(parameters)), self._ends(parameters)
        return np.maximum(low, start), np.minimum(high, stop)

    def _by_inversion(self, rng: Generator, count: int, parameters: Parameters) -> np.ndarray:
        """The least value up to which the mass reaches a uniform share of the whole, in logs."""
        start, stop = self.variate_bounds(parameters)
        with np.errstate(all="ignore"):
            before = self.tails_below(start, parameters)
            log_mass = self._log_mass_between(start, before, stop, parameters)
            if not np.all(np.isfinite(log_mass)):
                raise ValueError("a truncated draw needs limits that have some probability between them")
            goal = log_mass - EXPONENTIAL.draw_variate(rng, (count,), {})

            def is_reached(x: np.ndarray) -> np.ndarray:
                return self._log_mass_between(start, before, x, parameters) >= goal

            draws = least_float(is_reached, start + np.zeros(count), stop + np.zeros(count), whole=self.is_discrete)
        if self.is_discrete and np.abs(draws).max() > LARGEST:
            raise ValueError("a truncated count is above 2**53: the limits are too far out")
        return draws

    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        """By rejection while that pays, and then by inversion, which is exact however small the mass is."""
        draws, places = np.empty(shape, np.int64 if self.is_discrete else float), np.arange(np.prod(shape, dtype=int))
        waiting = at_rows(np.ones(shape, bool), self, parameters)
        while places.size:
            trial = self.base.draw_variate(rng, places.shape, self.of_base(waiting))
            lower, upper = limits_of(waiting)
            is_inside = (lower <= trial) & (trial <= upper)
            draws.put(places[is_inside], trial[is_inside])
            places, waiting = places[~is_inside], at_rows(~is_inside, self, waiting)
            if is_inside.mean() < _LEAST_ACCEPTANCE:
                draws.put(places, self._by_inversion(rng, places.size, waiting))
                break
        return draws[()]


def truncated(
    family: Callable[..., object],
    x: ArrayLike,
    *parameters: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    **keywords: ArrayLike,
) -> Numbers:
    """The log-density of a family, restricted to an interval and normalised there.

    Parameters
    ----------
    family
        A function of `logpdf`, such as `logpdf.poisson`. Its parameters follow `x`, by position or by name.
    lower, upper
        The least and the greatest value that can occur. A limit may be infinite in some rows.
    """
    distribution = TRUNCATED.of(family)
    return distribution.logpdf(x, distribution.bind(x, parameters, keywords, lower=lower, upper=upper))


TRUNCATED = Derivations(Truncated, truncated)
