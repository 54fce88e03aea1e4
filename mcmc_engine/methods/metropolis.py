"""Metropolis-Hastings: proposals that tune themselves, or the user's own."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Names, Plan, Step, acceptance, require_density
from mcmc_engine.methods.independence import LARGEST_FIT, IndependenceTuner, new_evaluations, new_independence
from mcmc_engine.methods.integers import plan_integers
from mcmc_engine.methods.learning import DENSE_LIMIT, new_history, new_scale_search
from mcmc_engine.methods.metropolis_warmup import BEST_SCALE, Warmup
from mcmc_engine.methods.supplied import plan_proposal
from mcmc_engine.methods.sweep import plan_sweep
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State, read_only
from mcmc_engine.model.steps.subject import Heat
from mcmc_kernels.samplers.metropolis import Progress, ProposalScale, RandomWalk
from mcmc_kernels.struct import own, zeros

_VARIATES = 512


class Metropolis(Method):
    """Metropolis-Hastings. By default, a random walk, mixed with independence proposals wherever those pay.

    Warm-up learns both, and they are frozen afterwards. The independence proposals come from a normal, a t or a mixture
    with heavy tails, fitted in up to 40 coordinates. If they prove good, a costly density gets a far shorter warm-up.

    Parameters
    ----------
    proposal
        Your own: takes `rng`, parameters and data by name, and returns `(new value, log q(old | new) - log q(new |
        old))` on the natural scale. The value is a tuple if it moves several parameters.
    scale
        A fixed sd for normal moves, or one for each coordinate, on the unconstrained scale. Nothing is then tuned.
    """

    def __init__(self, *, proposal: Function | None = None, scale: ArrayLike | None = None) -> None:
        if proposal is not None and scale is not None:
            raise ValueError("scale sets the built-in random walk, so it cannot go with a proposal of your own.")
        self.proposal = proposal
        self.scale = None if scale is None else np.array(scale, float)
        if self.scale is not None and not np.all((self.scale > 0) & np.isfinite(self.scale)):
            raise ValueError(f"scale must be positive and finite; got {scale!r}.")

    def prepare(self, model: Model, names: Names) -> Plan:
        return self.prepare_rung(model, names, Heat.NONE)

    def prepare_rung(self, model: Model, names: Names, heat: Heat) -> Plan:
        require_density(model, names)
        if self.proposal is not None:
            return plan_proposal(model, names, self.proposal)
        integers = tuple(name for name in names if name in model.space.integers)
        rest = tuple(name for name in names if name not in integers)
        if integers:
            plans = {rest: self.prepare_rung(model, rest, heat)} if rest else {}
            plans[integers] = plan_integers(model, integers)
            return plan_sweep(plans) if rest else plans[integers]
        size = model.space.block(names).size
        if self.scale is not None and self.scale.size not in (1, size):
            raise ModelError(f"scale has {self.scale.size} entries, but {', '.join(names)} have {size} coordinates.")
        walk_alone = Plan(
            "Metropolis",
            walk_warmup(model, size),
            partial(self._start, names, None),
            steps_per_sweep=size,
            is_reversible=True,
            single_proposal=True,
            needs_values_alone=True,
        )
        # A rung's target changes for most of warm-up, and swaps give it its long moves.
        if self.scale is not None or size > LARGEST_FIT or heat is not Heat.NONE:
            return walk_alone
        # An independence proposal could carry a pilot out of the mode that it is there to measure.
        start = partial(self._start, names, model)
        return replace(walk_alone, start=start, is_open_ended=True, may_end_early=True, local=walk_alone)

    def _start(self, names: Names, fitted_model: Model | None, state: State) -> Step:
        """With no `fitted_model` it is a random walk alone."""
        target, adaptive = state.target(names), self.scale is None
        size = target.position.size
        dense = adaptive and 1 < size <= DENSE_LIMIT
        variates = zeros(max(_VARIATES // (2 * size), 1) * 2 * size)
        scales = BEST_SCALE / np.sqrt(size) if self.scale is None else self.scale.ravel()
        is_conditional = fitted_model is not None and len(names) < len(fitted_model.params)
        history = new_history((900 if fitted_model else 300) + 30 * size if adaptive else 0, size)
        walk = RandomWalk(
            target=target,
            adaptive=adaptive,
            search=new_scale_search(target, state.first_scales(names)),
            history=history,
            proposal_scale=ProposalScale(goal=0.234 + 0.206 / size),
            scales=own(np.broadcast_to(scales, size)),
            root=zeros((size, size) if dense else (0, 0)),
            variates=variates,
            noise=read_only(variates.reshape(-1, size)),
            independence=new_independence(size if fitted_model else 0),
            history_log_densities=zeros(len(history.rows)),
            evaluations=new_evaluations(size if fitted_model and not is_conditional else 0),
            progress=Progress(),
        )
        if not (adaptive and walk.search.sweeps):
            return Step(walk, acceptance(walk))
        tuner = IndependenceTuner(walk, fitted_model, names) if fitted_model else None
        warmup = Warmup(walk, tuner)
        return Step(
            walk,
            acceptance(walk),
            pauses=warmup.pauses,
            tune=warmup.tune,
            retune=warmup.retune,
            describe=warmup.describe,
        )


def walk_warmup(model: Model, size: int) -> int:
    """A covariance has size^2 entries, and a random walk takes about `size` steps to forget where it was."""
    steps = min(max(3000 * size, 300 * size**2), 3_000_000)
    return steps if all(term.compiled for term in model.terms) else steps // 3  # Each is then far dearer.
