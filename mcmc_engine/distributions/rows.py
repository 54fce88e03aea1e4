"""The rows of a family's arguments: the axes that broadcast, before any that one value of a parameter takes up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Traced, wrap
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.family import Distribution
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.values import NamedFormula, Numbers, Parameters, Truths


def known_values(value: Numbers | Truths) -> Any:
    """The values, or None if a trace holds them and they depend on a parameter."""
    return value.value if isinstance(value, Traced) else value


def may_hold(test: Truths) -> bool:
    """Whether the test holds anywhere. In a trace, one that depends on a parameter may."""
    values = known_values(test)
    return values is None or bool(np.any(values))


def _split(shape: Shape, own_axes: int) -> tuple[Shape, Shape]:
    start = max(len(shape) - own_axes, 0)
    return shape[:start], shape[start:]


def shape_of_rows(family: Distribution, parameters: Parameters) -> Shape:
    shapes = (_split(np.shape(value), family.parameter_axes.get(name, 0))[0] for name, value in parameters.items())
    return np.broadcast_shapes(*shapes)


def _at(mask: np.ndarray, value: Numbers, own_axes: int = 0) -> Numbers:
    rows, own = _split(np.shape(value), own_axes)
    return np.broadcast_to(value, mask.shape + own)[mask] if rows else value


def at_rows(mask: np.ndarray, family: Distribution, parameters: Parameters) -> Parameters:
    """The parameters of the rows that a mask selects, along one axis. One that all rows share is left as it is."""
    return {name: _at(mask, value, family.parameter_axes.get(name, 0)) for name, value in parameters.items()}


def piecewise(
    family: Distribution,
    x: Numbers,
    parameters: Parameters,
    cases: Sequence[tuple[Truths, NamedFormula]],
    otherwise: NamedFormula,
) -> Numbers:
    """For each row, the formula of the first test that holds. If the tests are known, no other is computed for it."""
    cases = [(test, formula) for test, formula in cases if may_hold(test)]
    masks = [known_values(test) for test, _ in cases]
    if not any(map(np.ndim, masks)) or any(mask is None for mask in masks):
        value = otherwise(x, parameters)
        for test, formula in reversed(cases):
            value = where(test, formula(x, parameters), value)
        return value
    shape = np.broadcast_shapes(np.shape(x), shape_of_rows(family, parameters))
    result, is_left = wrap(np.zeros(shape)) if paths.is_tracing() else np.zeros(shape), np.ones(shape, bool)
    for mask, formula in zip([*masks, True], [*(formula for _, formula in cases), otherwise], strict=True):
        rows, is_left = is_left & mask, is_left & np.logical_not(mask)
        if rows.any():
            result[rows] = formula(_at(rows, x), at_rows(rows, family, parameters))
    return result
