"""Runs a formula that is built from a family on a user's arguments, and records the call in a trace."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.distributions.family import Distribution, Family
from mcmc_engine.distributions.forms import as_floats, as_operand
from mcmc_engine.distributions.values import NamedFormula, Numbers


@cache
def signature_of(family: Family) -> inspect.Signature:
    return inspect.signature(family.logpdf)


def bind(
    family: Family, arguments: Sequence[object], keywords: Mapping[str, object]
) -> tuple[object, dict[str, object]]:
    """The variate, and the parameters that were given by name, from the arguments of the family's `logpdf`."""
    try:
        (_, variate), *parameters = signature_of(family).bind(*arguments, **keywords).arguments.items()
    except TypeError as error:
        raise TypeError(f"{error}, for the family {family.family}{signature_of(family)}") from None
    return variate, {name: value for name, value in parameters if value is not None}


def recorded(
    density: Distribution, formula: NamedFormula, variate: object, parameters: Mapping[str, object]
) -> Numbers:
    """The formula on arguments of any real type, with no warnings. In a trace it is one node of this density."""
    operands = {name: as_operand(value) for name, value in parameters.items()}
    with np.errstate(all="ignore"):
        value = formula(as_floats(variate), {name: as_floats(item) for name, item in operands.items()})
    return as_density(density, value, as_operand(variate), operands)
