"""Censoring: of some values it is known only that they lie beyond a limit."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.derived import Derivations
from mcmc_engine.distributions.forms import as_floats
from mcmc_engine.distributions.guards import penalty
from mcmc_engine.distributions.limits import Limited, closed_sides, limits_of
from mcmc_engine.distributions.rows import known_values, piecewise
from mcmc_engine.distributions.validity import guarded, missing
from mcmc_engine.distributions.values import Draws, NamedFormula, Numbers, Parameters, Truths


def _is_no_indicator(event: Numbers) -> Truths:
    return np.abs(event - np.clip(np.rint(event), 0, 1)) > 0  # A NaN is missing, and not wrong.


class Censored(Limited):
    """A draw is clipped to the limits. It ignores `event`, which does not say when the other rows would be censored."""

    function_name = prefix = "censored"
    own_names = ("lower", "upper", "event")

    def _exact(self, x: Numbers, parameters: Parameters) -> Numbers:
        return self.base.formula(x, **self.of_base(parameters))

    def _at_lower(self, x: Numbers, parameters: Parameters) -> Numbers:
        return guarded(self.tails_above(parameters["lower"], parameters)[0], self.base, self.of_base(parameters))

    def _at_upper(self, x: Numbers, parameters: Parameters) -> Numbers:
        return guarded(self.tails_below(parameters["upper"], parameters)[1], self.base, self.of_base(parameters))

    def _survived(self, x: Numbers, parameters: Parameters) -> Numbers:
        return guarded(self.tails_above(x, parameters)[1], self.base, self.of_base(parameters), x)

    def formula(self, x: Numbers, parameters: Parameters) -> Numbers:
        own = {name: parameters[name] for name in self.own_names if name in parameters}
        (lower, upper), (has_lower, has_upper) = limits_of(own), closed_sides(own)
        cases: list[tuple[Truths, NamedFormula]] = []
        if "event" in own:
            if len(own) > 1:
                raise TypeError("logpdf.censored takes limits or `event`, not both: give one form of the censoring")
            cases.append((own["event"] == 0, self._survived))
        if has_lower:
            cases.append((x <= lower, self._at_lower))
        if has_upper:
            cases.append((x >= upper, self._at_upper))
        is_invalid = _is_no_indicator(own["event"]) if "event" in own else lower >= upper
        return piecewise(self, x, parameters, cases, self._exact) + (penalty(is_invalid) + missing(self, own))

    def _clipped(self, x: Numbers, parameters: Parameters) -> Numbers:
        lower, upper = limits_of(parameters)
        return np.clip(x, np.floor(lower), np.ceil(upper)) if self.is_discrete else np.clip(x, lower, upper)

    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        low, high = self.base.variate_bounds(self.of_base(parameters))
        return self._clipped(low, parameters), self._clipped(high, parameters)

    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        if not np.all(np.less(*limits_of(parameters))):
            raise ValueError("a censored draw needs a lower limit that is below the upper")
        draws = np.asarray(self.base.draw_variate(rng, shape, self.of_base(parameters)))
        return np.asarray(self._clipped(draws, parameters), draws.dtype)[()]


def censored(
    family: Callable[..., object],
    x: ArrayLike,
    *parameters: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    event: ArrayLike | None = None,
    **keywords: ArrayLike,
) -> Numbers:
    """The log-density of `x` where it was seen exactly, and the log of a tail where it was censored.

    Parameters
    ----------
    family
        A function of `logpdf`, such as `logpdf.gamma`. Its parameters follow `x`, by position or by name.
    lower, upper
        A value at or beyond a limit is censored there. A limit may be infinite in some rows.
    event
        In place of limits: 1 or True where `x` is the time of the event, and 0 or False where that comes after `x`.
    """
    distribution = CENSORED.of(family)
    if (indicator := known_values(as_floats(event))) is not None and np.any(_is_no_indicator(indicator)):
        raise ValueError("`event` must be 1 or True for an event, and 0 or False where it is censored: recode it")
    return distribution.logpdf(x, distribution.bind(x, parameters, keywords, lower=lower, upper=upper, event=event))


CENSORED = Derivations(Censored, censored)
