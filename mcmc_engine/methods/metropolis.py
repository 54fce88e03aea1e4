"""Metropolis-Hastings: a random walk that tunes itself, or the user's own proposal."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Names, Plan, Step, Trouble, acceptance, require_density
from mcmc_engine.methods.integers import plan_integers
from mcmc_engine.methods.learning import (
    DENSE_LIMIT,
    correlated,
    growing_pauses,
    new_history,
    new_scale_search,
    recent_rows,
    reproducible_algebra,
)
from mcmc_engine.methods.supplied import plan_proposal
from mcmc_engine.methods.sweep import plan_sweep
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State, read_only
from mcmc_kernels.samplers.metropolis import ProposalScale, RandomWalk
from mcmc_kernels.struct import own, zeros

_BEST_SCALE = 2.38  # In sds, over the root of the dimension (Roberts, Gelman and Gilks 1997).
_VARIATES = 512
_LONGER = 2  # A second round of warm-up, over the first.


class Metropolis(Method):
    """Metropolis-Hastings. By default, a random walk that learns its covariance in warm-up and is frozen afterwards.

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
        require_density(model, names)
        if self.proposal is not None:
            return plan_proposal(model, names, self.proposal)
        integers = tuple(name for name in names if name in model.space.integers)
        rest = tuple(name for name in names if name not in integers)
        if integers:
            plans = {rest: self.prepare(model, rest)} if rest else {}
            plans[integers] = plan_integers(model, integers)
            return plan_sweep(plans) if rest else plans[integers]
        size = model.space.block(names).size
        if self.scale is not None and self.scale.size not in (1, size):
            raise ModelError(f"scale has {self.scale.size} entries, but {', '.join(names)} have {size} coordinates.")
        start = partial(self._start, names)
        warmup = walk_warmup(model, size)
        return Plan(
            "Metropolis",
            warmup,
            start,
            steps_per_sweep=size,
            is_reversible=True,
            single_proposal=True,
            needs_values_alone=True,
        )

    def _start(self, names: Names, state: State) -> Step:
        target, adaptive = state.target(names), self.scale is None
        size, warmup = target.position.size, state.point.clock.warmup
        dense = adaptive and 1 < size <= DENSE_LIMIT
        variates = zeros(max(_VARIATES // (2 * size), 1) * 2 * size)
        scales = _BEST_SCALE / np.sqrt(size) if self.scale is None else self.scale.ravel()
        walk = RandomWalk(
            target=target,
            adaptive=adaptive,
            search=new_scale_search(target, state.first_scales(names)),
            history=new_history(300 + 30 * size if adaptive else 0, size),
            proposal_scale=ProposalScale(goal=0.234 + 0.206 / size),
            scales=own(np.broadcast_to(scales, size)),
            root=zeros((size, size) if dense else (0, 0)),
            variates=variates,
            noise=read_only(variates.reshape(-1, size)),
        )
        searched, clock = walk.search.sweeps, state.point.clock
        if not (adaptive and searched):
            return Step(walk, acceptance(walk))
        first_round = [searched, *_fits(searched, int(0.9 * warmup), size)]

        def pauses() -> list[int]:
            first = walk.retuned_at
            return _fits(first, first + int(0.9 * _LONGER * warmup), size) if first else first_round

        def retune(trouble: Trouble) -> int:
            if trouble is not Trouble.SLOW_MIXING or walk.retuned_at:
                return 0
            walk.retuned_at = clock.step
            return clock.step + _LONGER * warmup

        return Step(walk, acceptance(walk), pauses=pauses, tune=partial(_tune, walk), retune=retune)


def _fits(first: int, last: int, size: int) -> list[int]:
    return [first + steps for steps in growing_pauses(40 * size, last - first, 1.25)]


def walk_warmup(model: Model, size: int) -> int:
    """A covariance has size^2 entries, and a random walk takes about `size` steps to forget where it was."""
    steps = min(max(3000 * size, 300 * size**2), 3_000_000)
    return steps if all(term.compiled for term in model.terms) else steps // 3  # Each is then far dearer.


@reproducible_algebra()
def _tune(walk: RandomWalk, step: int) -> None:
    size, best = walk.scales.size, _BEST_SCALE / np.sqrt(walk.scales.size)
    if step == walk.search.sweeps:
        walk.scales[:] = walk.search.scales / np.sqrt(size)
        return
    rows = recent_rows(walk.history, walk.target.periods)
    effective = min(len(rows), 0.25 * walk.history.offered / size)
    if effective < 2 or not np.all(np.abs(rows) < 1e140):
        return
    # The present proposal counts as a few rows, so that directions not yet explored keep their size.
    trust = effective / (effective + (0.25 * size + 1 if walk.root.size else 5))
    centred, factor = (rows - rows.mean(axis=0)) * best / np.sqrt(len(rows) - 1), walk.proposal_scale.factor
    if walk.root.size:
        # A QR of the stacked roots keeps the small directions, which a covariance would lose to rounding.
        old = factor * (walk.root.T if walk.dense else np.diag(walk.scales))
        root = np.transpose(np.linalg.qr(np.vstack([np.sqrt(trust) * centred, np.sqrt(1 - trust) * old]), mode="r"))
        walk.root[:], walk.scales[:] = root, np.linalg.norm(root, axis=1)
        walk.dense = correlated(root @ root.T, effective)
    else:
        walk.scales[:] = np.sqrt(trust * (centred**2).sum(axis=0) + (1 - trust) * (factor * walk.scales) ** 2)
    walk.proposal_scale.factor, walk.proposal_scale.updates = 1.0, 0
