"""Checks a user's own gradient, since a wrong one makes NUTS crawl with no hint of the cause."""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.model.space import show
from mcmc_engine.model.state import State

if TYPE_CHECKING:
    from mcmc_engine.model.model import Model

_POINTS = 3
_MOST_COORDINATES = 30  # Of each parameter.
_STEPS = (1e-4, 1e-6, 1e-8)  # Rounding spoils the small ones, and curvature the large.


def check_gradient(model: "Model") -> None:
    """Compare with central differences on the unconstrained scale, where no step leaves the support."""
    if not model.terms:
        raise ModelError("gradient was given, but the model has no density for it to belong to.")
    state, rng = State(model, np.random.SeedSequence(0)), np.random.default_rng(0)
    block = model.space.block(model.space.continuous)
    target, plain = state.target(block.names, gradient=True), state.target(block.names)
    checked = 0
    for values in islice(model.space.scatter(rng), 100):
        state.point.values[:] = values
        target.chart()
        target.trial[:] = target.position
        if not np.isfinite(target().trial_density):
            continue
        place = show(state.values)
        for name, free in block.coordinates.items():
            for i in rng.permutation(np.arange(free.start, free.stop))[:_MOST_COORDINATES]:
                claimed = target.trial_gradient[i]
                for step in _STEPS:
                    ends = []
                    for sign in (1, -1):
                        plain.trial[:] = target.position
                        plain.trial[i] += sign * step
                        ends.append(plain().trial_density)
                    found, rounding = (ends[0] - ends[1]) / (2 * step), 1e-14 * (abs(ends[0]) + 1) / step
                    if not np.isfinite(found) or abs(found - claimed) <= 1e-4 * abs(found) + rounding:
                        break
                else:
                    raise ModelError(
                        f"gradient disagrees with finite differences of the log-density in `{name}`: {claimed:.6g} "
                        f"against {found:.6g}, on the unconstrained scale, at {place}. It must be the gradient of the "
                        "whole density in the natural values, with no Jacobian."
                    )
        if (checked := checked + 1) == _POINTS:
            return
