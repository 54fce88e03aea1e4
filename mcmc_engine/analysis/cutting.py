"""Draws a parameter from its factor, within the parameter's support."""

import numpy as np

from mcmc_engine.analysis.ordering import NoOrder, Step, parents_of
from mcmc_engine.compiler.graph.leaves import known
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.censoring import Censored
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.model.division import family_of
from mcmc_engine.model.supports import Support
from mcmc_kernels import transforms

_MOST_ROUNDS = 5000  # Of rejection, each for the draws that are still outside.

# The kind of variate that each kind of support can take.
_VARIATES = {
    transforms.REAL: "real",
    transforms.BOUNDED: "real",
    transforms.PERIODIC: "real",
    transforms.ORDERED: "real",
    transforms.INTEGER: "integer",
    transforms.SIMPLEX: "simplex",
    transforms.ZERO_SUM: "zero sum",
    transforms.CORRELATION: "correlation factor",
    transforms.COVARIANCE: "covariance",
}


def require_fit(factors: list[Factor], support: Support) -> None:
    """Raise `NoOrder` unless draws of these factors of one parameter can be brought into its support."""
    for factor in factors:
        if support.parents:
            raise NoOrder(factor.variable, "a bound of it is a parameter")
        kind = family_of(factor).support.kind
        if kind == "circle":
            fits = support.kind == transforms.PERIODIC and np.allclose(support.high - support.low, 2 * np.pi)
        else:
            fits = kind == _VARIATES.get(support.kind)
        if not (support.is_elementwise or support.kind in (transforms.INTEGER, transforms.PERIODIC)):
            in_order = np.array_equal(factor.elements.ravel(), np.arange(support.size))
            fits &= (
                _is_exchangeable(factor) and in_order
                if support.kind == transforms.ORDERED
                else _spans_last_axes(factor, support)
            )
        if not fits or isinstance(factor.density, Censored):
            raise NoOrder(factor.variable, f"{factor.density.family} does not lie in {support}")


def _spans_last_axes(factor: Factor, support: Support) -> bool:
    own = factor.elements.shape[1:]
    rows = factor.elements.reshape(len(factor.rows), -1)
    return own == support.shape[-len(own) :] and bool((rows % rows.shape[1] == np.arange(rows.shape[1])).all())


def _is_exchangeable(factor: Factor) -> bool:
    """Whether its rows have one law. Sorting them is then the same as rejecting any that are out of order."""
    values = [known(node) for node in factor.parameters.values()]
    is_scalar = not (factor.density.variate_axes or factor.density.parameter_axes)
    return is_scalar and all(value is not None and (value == value.flat[0]).all() for value in values)


def draw_within(
    rng: Rng, step: Step, support: Support, parameters: dict[str, np.ndarray], count: int, *, is_prior: bool
) -> np.ndarray:
    """As (draw, row, ...).

    In a prior, the mass that the support cuts off must not depend on other parameters. The density does not make up for
    that mass, so it would favour their values at which little is lost.
    """
    family, elements = family_of(step.factor), step.factor.elements[step.rows]
    low, high = support.low.ravel()[elements], support.high.ravel()[elements]
    drawn = np.asarray(family.draw_variate(rng, (count, *elements.shape), parameters))
    if family.support.kind == "circle":
        return low + (drawn - low) % (2 * np.pi)

    def outside(values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        if support.kind == transforms.INTEGER:
            inside = (low[rows] <= values) & (values <= high[rows])
        else:
            inside = (low[rows] < values) & (values < high[rows])
        return ~inside.all(axis=tuple(range(-family.variate_axes, 0)))

    draws, rows = np.nonzero(outside(drawn, slice(None)))
    if rows.size and is_prior and parents_of(step.factor) and not _cuts_a_fixed_share(step, parameters, low, high):
        raise NoOrder(step.factor.variable, "its support cuts off a share of its factor that other parameters set")
    for _ in range(_MOST_ROUNDS):
        if not rows.size:
            break
        own = {name: item[draws % item.shape[0], rows % item.shape[1]] for name, item in parameters.items()}
        drawn[draws, rows] = again = family.draw_variate(rng, (len(rows), *elements.shape[1:]), own)
        is_outside = outside(np.asarray(again), rows)
        draws, rows = draws[is_outside], rows[is_outside]
    if rows.size:
        raise NoOrder(step.factor.variable, "its factor has almost no mass in its support")
    if support.kind == transforms.ORDERED:
        return np.sort(drawn.reshape(count, -1, support.shape[-1])).reshape(drawn.shape)
    return drawn


def _cuts_a_fixed_share(step: Step, parameters: dict[str, np.ndarray], low: np.ndarray, high: np.ndarray) -> bool:
    """Either nothing but draws that were rounded onto a bound, or the half on one side of a centre."""
    family = family_of(step.factor)
    least, most = family.variate_bounds(parameters)
    if np.all(low <= least) and np.all(most <= high):
        return True
    centre = family.centre_of_symmetry(parameters)
    return centre is not None and bool(
        np.all(((low == centre) & (high == np.inf)) | ((low == -np.inf) & (high == centre)))
    )
