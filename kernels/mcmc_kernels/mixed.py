"""A target over every parameter. An integer's coordinate is any number that rounds to it."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Point, evaluate_terms
from mcmc_kernels.random.stream import uniform
from mcmc_kernels.struct import Indices, Routine
from mcmc_kernels.target import Target
from mcmc_kernels.transforms import Transform, constrain


class MixedTransform(Transform):
    """The integers' coordinates come last, and are drawn evenly from those that stand for their values."""

    continuous: Routine
    point: Point
    integer_slots: Indices


class MixedTarget(Target):
    """It gives no gradient."""

    integer_slots: Indices


@MixedTransform.runs
@kernel
def unconstrain_mixed(transform: MixedTransform) -> None:
    point, slots = transform.point, transform.integer_slots
    invoke(transform.continuous)
    first = transform.position.size - slots.size
    for i in range(slots.size):
        transform.position[first + i] = point.integers[slots[i]] + (uniform(point.stream) - 0.5)


@MixedTarget.runs
@kernel
def evaluate_mixed(target: MixedTarget) -> None:
    domain, point, slots = target.transform.domain, target.point, target.integer_slots
    total, first = constrain(domain, target.trial, point.values), target.trial.size - slots.size
    for i in range(slots.size):
        whole = np.rint(target.trial[first + i])
        if domain.low[slots[i]] <= whole <= domain.high[slots[i]]:
            point.integers[slots[i]] = int(whole)
        else:
            total = -np.inf
    target.trial_log_jacobian = total
    if target.with_density:
        target.trial_log_density = total + evaluate_terms(target.density) if total > -np.inf else -np.inf
