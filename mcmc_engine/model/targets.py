"""Targets on other scales than a block's own: with its hierarchies rescaled, or with the integers as coordinates."""

from collections.abc import Sequence

import numpy as np

from mcmc_engine.model.blocks import new_domain
from mcmc_engine.model.rescaling import OBSERVED_PARTS, Buffers
from mcmc_engine.model.state import State, scratch
from mcmc_kernels.mixed import MixedTarget, MixedTransform
from mcmc_kernels.point import Density
from mcmc_kernels.rescaling import Parabolas, RescaledTarget, RescaledTransform
from mcmc_kernels.struct import fixed, zeros
from mcmc_kernels.target import Target
from mcmc_kernels.transforms import Transform


def rescaled_target(state: State, names: Sequence[str]) -> Target:
    """One with a gradient, in which any effects of a hierarchy are rescaled."""
    space, values, plain = state.model.space, state.point.values, state.target(names, gradient=True)
    # A reference takes the place of the effects' priors.
    if state.reference or not (rescaling := state.model.structure.rescaling(names)):
        return plain
    block, count, position = rescaling.block, rescaling.size, zeros(rescaling.block.size)
    parabolas = Parabolas(information=zeros(count), slope=zeros(count), centre=zeros(count))
    buffers = Buffers(
        position=position,
        trial=zeros(block.size),
        trial_gradient=plain.trial_gradient,
        value_gradient=plain.value_gradient,
        parent_gradient=scratch(space.size),
        log_jacobian=scratch(1),
        observation=scratch((OBSERVED_PARTS, count)),
    )
    routines = rescaling.bind(state.arguments, parabolas, buffers)
    others = Transform(domain=space.domain(block), values=values, position=position)
    early = new_domain(block.early, space.low, space.high, block.follows_others or rescaling.follows_others)
    return RescaledTarget(
        point=state.point,
        density=plain.density,
        transform=RescaledTransform(
            domain=early, values=values, position=position, others=others, inverse=routines.inverse
        ),
        slots=block.slots,
        accepted_values=zeros(block.slots.size),
        periods=block.periods,
        position=position,
        trial=buffers.trial,
        trial_gradient=buffers.trial_gradient,
        value_gradient=buffers.value_gradient,
        parabolas=parabolas,
        variable_starts=rescaling.starts,
        forward=routines.forward,
        backward=routines.backward,
        effects_log_jacobian=buffers.log_jacobian,
        late=block.late,
        parent_slots=space.block(rescaling.parents).slots,
        parent_gradient=buffers.parent_gradient,
        observation=buffers.observation,
    )


def mixed_target(state: State, density: Density) -> Target:
    """One over every parameter, with no gradient: the continuous ones' coordinates, and then the integers."""
    space, values, nothing = state.model.space, state.point.values, fixed([])
    block, integer_slots = space.block(space.continuous), space.block(space.integers).slots
    position, domain = scratch(block.size + integer_slots.size), space.domain(block)
    transform = MixedTransform(
        domain=domain,
        values=values,
        position=position,
        continuous=Transform(domain=domain, values=values, position=position),
        point=state.point,
        integer_slots=integer_slots,
    )
    return MixedTarget(
        point=state.point,
        density=density,
        transform=transform,
        slots=fixed(np.arange(space.size), np.int64),
        accepted_values=nothing,
        periods=fixed(np.append(block.periods, np.full(integer_slots.size, np.inf))),
        position=position,
        trial=zeros(position.size),
        trial_gradient=nothing,
        value_gradient=nothing,
        integer_slots=integer_slots,
    )
