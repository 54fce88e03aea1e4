"""What censoring and truncation share: a family with a distribution function, and a lower and an upper limit."""

import numpy as np

from mcmc_engine.distributions.derived import Derived
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.rows import may_hold
from mcmc_engine.distributions.values import Numbers, Parameters, Tails


class Limited(Derived):
    def __init__(self, base: Family) -> None:
        super().__init__(base)
        self.is_discrete = base.support.kind == "integer"

    @classmethod
    def objection(cls, family: Family) -> str | None:
        if objection := super().objection(family):
            return objection
        if family.support.kind == "circle":
            return "is of angles, which have no order. Write the probability of an arc with `logcdf`"
        return None if family.has_tails else "has no distribution function. Give a family that `logcdf` has"

    def tails_below(self, limit: Numbers, parameters: Parameters) -> Tails:
        """The logs of `P(X < limit)` and `P(X >= limit)`, for valid parameters."""
        return self.base.log_tails(np.ceil(limit) - 1 if self.is_discrete else limit, self.of_base(parameters))

    def tails_above(self, limit: Numbers, parameters: Parameters) -> Tails:
        """The logs of `P(X <= limit)` and `P(X > limit)`, for valid parameters."""
        return self.base.log_tails(limit, self.of_base(parameters))


def limits_of(parameters: Parameters) -> tuple[Numbers, Numbers]:
    return parameters.get("lower", -np.inf), parameters.get("upper", np.inf)


def closed_sides(parameters: Parameters) -> tuple[bool, bool]:
    """Whether any row may have a lower limit, and an upper. A side that has none costs nothing."""
    lower, upper = limits_of(parameters)
    return may_hold(lower != -np.inf), may_hold(upper != np.inf)
