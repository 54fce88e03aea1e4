"""Differential evolution."""

from functools import partial

import numpy as np

from mcmc_engine.methods.base import Method, Names, Plan, Step, acceptance, require_continuous
from mcmc_engine.methods.learning import new_history, new_scale_search
from mcmc_engine.methods.metropolis import walk_warmup
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_kernels.samplers.evolution import Evolution
from mcmc_kernels.samplers.metropolis import ProposalScale


class DifferentialEvolution(Method):
    """Moves by differences between a chain's own past states, with snooker moves: DE-MC with an archive.

    Like emcee's moves it is blind to linear correlation and scale, but it needs no walkers, so chains stay independent.
    """

    def prepare(self, model: Model, names: Names) -> Plan:
        require_continuous(self, model, names)
        size = model.space.block(names).size
        return Plan(
            "DifferentialEvolution",
            2 * walk_warmup(model, size),
            partial(_start, names),
            steps_per_sweep=size,
            needs_values_alone=True,
        )


def _start(names: Names, state: State) -> Step:
    target = state.target(names)
    size, warmup = target.position.size, state.point.clock.warmup
    evolution = Evolution(
        target=target,
        search=new_scale_search(target, state.first_scales(names)),
        archive=new_history(500 + 50 * size, size),
        proposal_scale=ProposalScale(goal=0.234 + 0.206 / size),
        snooker=bool(np.isinf(target.periods).all()),
    )

    def tune(step: int) -> None:
        evolution.proposal_scale.updates = 0  # The archive has changed, so the scale must be free to follow.

    pauses = {warmup // 8, warmup // 4, warmup // 2} - {0}
    return Step(evolution, acceptance(evolution), pauses=lambda: pauses, tune=tune)
