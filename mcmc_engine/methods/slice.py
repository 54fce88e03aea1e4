"""Slice sampling."""

from functools import partial

import numpy as np

from mcmc_engine.methods.base import Method, Names, Plan, Step, require_continuous
from mcmc_engine.methods.learning import (
    DENSE_LIMIT,
    correlated,
    growing_pauses,
    new_history,
    recent_rows,
    reproducible_algebra,
)
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_kernels.samplers.slice import Slicer
from mcmc_kernels.struct import own, zeros

_WIDTH = 4.0  # In sds.


class Slice(Method):
    """Slice sampling along each principal axis of the target in turn. Warm-up learns the axes and their widths.

    A step costs about three evaluations of the density for each coordinate, and never more than 131.
    """

    def prepare(self, model: Model, names: Names) -> Plan:
        require_continuous(self, model, names)
        size = model.space.block(names).size
        return Plan(
            "Slice",
            max(500, 30 * min(size, DENSE_LIMIT)),
            partial(_start, names),
            evaluations=4 * size,
            needs_values_alone=True,
        )


def _start(names: Names, state: State) -> Step:
    target = state.target(names)
    size, warmup = target.position.size, state.point.clock.warmup
    rotates = 1 < size <= DENSE_LIMIT
    slicer = Slicer(
        target=target,
        history=new_history(200 + 20 * size if rotates else 0, size),
        directions=zeros((size, size) if rotates else (0, 0)),
        widths=own(np.minimum(2 * state.first_scales(names), target.periods)),
        widest=own(target.periods),
    )
    pauses = growing_pauses(max(4 * size, 40), int(0.85 * warmup), 1.5) if rotates else []
    stats = {"n_evaluations": slicer.cell("evaluations")}
    return Step(slicer, stats, pauses=lambda: pauses, tune=lambda step: _tune(slicer))


@reproducible_algebra()
def _tune(slicer: Slicer) -> None:
    rows = recent_rows(slicer.history, slicer.target.periods)
    if len(rows) <= rows.shape[1] or not np.all(np.abs(rows) < 1e140):
        return
    sds = rows.std(axis=0)
    if not np.all(sds > 0):
        return
    standard = (rows - rows.mean(axis=0)) / (sds * np.sqrt(len(rows)))
    if slicer.rotated or correlated(standard.T @ standard, len(rows) / 2):
        _, spreads, axes = np.linalg.svd(standard, full_matrices=False)
        slicer.rotated, slicer.directions[:] = True, axes * sds
        slicer.widest[:] = (slicer.target.periods / np.abs(slicer.directions)).min(axis=1)
        slicer.widths[:] = np.clip(_WIDTH * spreads, 1e-12, slicer.widest)
