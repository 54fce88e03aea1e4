"""A step that moves a block under a density of its own: the factors that it touches, or one with labels summed out."""

import numpy as np

from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Point
from mcmc_kernels.struct import Routine


class Nested(Routine):
    update: Update
    inner: Point  # It has the same values as the chain's point, and one term.
    step: Routine
    draws: list[Routine]  # They restore whatever the inner density has summed out.
    version_seen: int = -1  # That of the chain's point, when this last ended.


@inline
def _hand_over_nans(source: Point, to: Point) -> None:
    to.nans, to.late_nans, to.nan_distance = source.nans, source.late_nans, source.nan_distance


@Nested.runs
@kernel
def step(nested: Nested) -> None:
    point, inner = nested.update.point, nested.inner
    if point.version != nested.version_seen:
        begin(nested.update)
        inner.log_densities[0] = np.nan
        inner.version += 1
    _hand_over_nans(point, inner)
    invoke(nested.step)
    _hand_over_nans(inner, point)
    for k in range(len(nested.draws)):
        invoke(nested.draws[k])
    finish(nested.update)
    nested.version_seen = point.version
