"""Where the priors lie that depend on no parameter, on the unconstrained scale."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.leaves import known
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.family import Distribution
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.model.space import Space

_QUANTILES, _DRAWS = 33, 256
_MOST_ELEMENTS = 500  # The smallest variables come first. In more dimensions a start's exact place hardly matters.
_LARGEST_LOG = 25.0  # A vague prior on a scale reaches where no density can be computed.


class PriorQuantiles(NamedTuple):
    slots: np.ndarray  # The places in the values that have a prior.
    quantiles: np.ndarray  # A row for each, evenly spaced in probability.


def _draws(factor: Factor, rng: Rng) -> np.ndarray | None:
    """As (draw, element of the factor)."""
    parameters = {name: value for name, node in factor.parameters.items() if (value := known(node)) is not None}
    family = factor.density
    if len(parameters) < len(factor.parameters) or not isinstance(family, Distribution) or family.variate_axes:
        return None
    try:
        draws = family.draw_variate(rng, (_DRAWS, *factor.node.shape), parameters)
    except ValueError:  # The density is zero with such parameters, and the run will say so.
        return None
    return np.reshape(draws, (_DRAWS, -1))[:, factor.rows].astype(float)


def _unconstrained(draws: np.ndarray, low: float, high: float) -> np.ndarray:
    inside = draws[(low < draws) & (draws < high)]
    if low == -np.inf and high == np.inf:
        return inside
    if low == -np.inf:
        logs = np.log(high - inside)
    else:
        logs = np.log(inside - low) - (np.log(high - inside) if high < np.inf else 0.0)
    return logs[np.abs(logs) < _LARGEST_LOG]


def prior_quantiles(space: Space, factors: Sequence[Factor]) -> PriorQuantiles:
    rng, rows = Rng.seeded(0), dict[int, np.ndarray]()
    for factor in sorted(factors, key=lambda factor: factor.node.size):
        name = factor.variable
        if factor.is_observed or name not in space.params or len(rows) + factor.node.size > _MOST_ELEMENTS:
            continue
        is_integer = name in space.integers
        if not (is_integer or space.params[name].is_elementwise) or (draws := _draws(factor, rng)) is None:
            continue
        for slot, own in zip(space.places[name].start + factor.elements, draws.T, strict=True):
            low, high = space.low[slot], space.high[slot]
            inside = np.sort(np.clip(own, low, high) if is_integer else _unconstrained(own, low, high))
            if len(inside) > 1:
                rows[slot] = inside[np.linspace(0, len(inside) - 1, _QUANTILES).astype(int)]
    return PriorQuantiles(np.array(list(rows), int), np.array(list(rows.values())).reshape(-1, _QUANTILES))
