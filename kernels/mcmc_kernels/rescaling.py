"""A target in which compiled routines map some of the coordinates to their values, given the other parameters."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.routines import call_kernel, invoke
from mcmc_kernels.point import evaluate_terms
from mcmc_kernels.struct import Indices, Matrix, Routine, Struct, Vector
from mcmc_kernels.supports.segment import Segment
from mcmc_kernels.target import Target, add_gradients
from mcmc_kernels.transforms import Transform, constrain, pull_back


class Parabolas(Struct):
    """For each effect, the rest of the log-density is about `slope * d - information * d**2 / 2`, at `centre + d`."""

    information: Vector
    slope: Vector
    centre: Vector


class RescaledTransform(Transform):
    others: Transform  # For the parameters that are not rescaled.
    inverse: Routine


class RescaledTarget(Target):
    parabolas: Parabolas
    variable_starts: Indices  # Where the parabolas of each variable begin.
    forward: Routine
    backward: Routine
    effects_log_jacobian: Vector  # Of one element.
    late: list[Segment]  # Links that must wait for the effects. The transform's domain has the other segments.
    parent_slots: Indices
    parent_gradient: Vector  # What reaches the parents by way of the effects.
    observation: Matrix  # What the transform saw of each effect, from which its parabola is fitted.


@RescaledTransform.runs
@kernel
def unconstrain_rescaled(transform: RescaledTransform) -> None:
    invoke(transform.others)
    invoke(transform.inverse)


@RescaledTarget.runs
@kernel
def evaluate_rescaled(target: RescaledTarget) -> None:
    domain, values = target.transform.domain, target.point.values
    total = constrain(domain, target.trial, values)
    invoke(target.forward)
    total += target.effects_log_jacobian[0]
    for k in range(len(target.late)):
        links = target.late[k]
        total += call_kernel(links.constrain, np.float64, (domain, links, target.trial, values))
    if not abs(total) < np.inf:
        total = -np.inf
    target.trial_log_jacobian = total
    if not target.with_density:
        return
    total = total + evaluate_terms(target.density) if total > -np.inf else -np.inf
    target.trial_log_density = total
    if total > -np.inf:
        add_gradients(target)
        gradient, through_effects = target.value_gradient, target.parent_gradient
        for k in range(len(target.late) - 1, -1, -1):
            links = target.late[k]
            call_kernel(links.pull_back, None, (domain, links, target.trial, values, gradient, target.trial_gradient))
        invoke(target.backward)
        for slot in target.parent_slots:
            gradient[np.uint64(slot)] += through_effects[np.uint64(slot)]
        pull_back(domain, target.trial, values, gradient, target.trial_gradient)
