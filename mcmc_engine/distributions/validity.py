"""The conventions of `logpdf` for what is built from a family: -inf for invalid parameters, and NaN for NaN."""

import operator
from functools import reduce

import numpy as np

from mcmc_engine.distributions.family import Distribution, Family
from mcmc_engine.distributions.guards import noting_guards
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.rows import shape_of_rows
from mcmc_engine.distributions.values import Numbers, Parameters, Truths


def is_invalid(family: Family, parameters: Parameters) -> Truths:
    """Where the guards in the family's formula reject the parameters. None of them rejects a variate that is NaN."""
    if family.parameter_axes:  # With every axis of the rows in place, any further axis of a test is a parameter's own.
        rows = shape_of_rows(family, parameters)
        parameters = {
            name: value + np.zeros(rows + (1,) * family.parameter_axes.get(name, 0))
            for name, value in parameters.items()
        }
    with noting_guards() as tests:
        family.formula(np.nan, **parameters)
    if family.parameter_axes:
        tests = [np.any(test, axis=tuple(range(len(rows), np.ndim(test)))) for test in tests]
    return reduce(operator.or_, tests, False)


def missing(family: Distribution, parameters: Parameters) -> Numbers:
    """NaN where any of the parameters is, and otherwise 0."""
    total: Numbers = 0.0
    for name, value in parameters.items():
        is_missing = np.isnan(value)
        if axes := min(family.parameter_axes.get(name, 0), np.ndim(value)):
            is_missing = np.any(is_missing, axis=tuple(range(-axes, 0)))
        total = total + where(is_missing, np.nan, 0.0)
    return total


def guarded(value: Numbers, family: Family, parameters: Parameters, x: Numbers = 0.0) -> Numbers:
    """A value that was computed as if the family's parameters were valid, and no argument NaN."""
    ruled = where(is_invalid(family, parameters), -np.inf, value)
    return ruled + where(np.isnan(x), np.nan, 0.0) + missing(family, parameters)
