"""Adds to a plan what the survey calls for: jumps between modes, and fresh labels for interchangeable components."""

from dataclasses import replace

import numpy as np

from mcmc_engine.methods.base import Plan, Step
from mcmc_engine.methods.sweep import joint_step, sweep_routine
from mcmc_engine.model.state import State, read_only, scratch
from mcmc_engine.model.targets import mixed_target
from mcmc_kernels.samplers.jumps import Jump, LocalStep, Locator, Mirror, ModalStep
from mcmc_kernels.samplers.relabelling import Relabelling
from mcmc_kernels.struct import Routine, own, zeros

MODE = "mode"  # The statistic that says which mode a draw is in.


def _new_locator(plan: Plan, state: State) -> Locator:
    target, count = mixed_target(state, state.density(gradient=plan.gradient)), len(state.survey.weights)
    scores = scratch((count, target.trial.size))
    return Locator(target=target, modes=state.survey.modes(), scores=scores, shares=zeros(count))


def _followed_by(step: Step, state: State, routine: Routine, locator: Locator) -> Step:
    return replace(
        step, routine=sweep_routine([step, Step(routine)], state), stats=step.stats | {MODE: locator.cell("mode")}
    )


def with_jumps(plan: Plan, state: State) -> Step:
    """One step for all the modes, and after it a jump, if there are several."""
    step = plan.start(state)
    if len(state.survey.weights) < 2:
        return step
    locator = _new_locator(plan, state)
    return _followed_by(step, state, Jump(locator=locator, old_values=scratch(state.point.values.size)), locator)


def _bytes(cell: np.ndarray) -> np.ndarray:
    return read_only(cell.reshape(-1).view(np.uint8))


def _modal_step(plan: Plan, state: State) -> Step:
    point, homes = state.point, state.survey.homes
    point.clock.is_open_ended = False  # The steps share it.
    steps, locator = [plan.start(state) for _ in homes], _new_locator(plan, state)
    stats = {name: zeros(cell.shape, cell.dtype) for name, cell in steps[0].stats.items()}
    local_steps = [
        LocalStep(
            step=step.routine,
            mirrors=[Mirror(source=_bytes(step.stats[name]), to=_bytes(cell)) for name, cell in stats.items()],
            home=own(home),
        )
        for step, home in zip(steps, homes, strict=True)
    ]
    modal = ModalStep(
        jump=Jump(locator=locator, old_values=scratch(point.values.size)),
        steps=local_steps,
        is_reversible=plan.is_reversible,
        terms=len(state.model.terms),
    )
    joint = joint_step(modal, steps)

    def begin() -> None:
        joint.begin()
        local_steps[locator().mode].home[:] = point.values

    counters = [counter for step in steps for counter in step.counters]
    return replace(joint, stats=stats | {MODE: locator.cell("mode")}, counters=counters, begin=begin)


def _relabelled(step: Step, plan: Plan, state: State) -> Step:
    space, point = state.model.space, state.point
    symmetry = state.survey.exchange(space.low, space.high)
    density = state.density(gradient=plan.gradient)
    relabelling = Relabelling(step=step.routine, density=density, symmetry=symmetry, own_values=zeros(space.size))

    def begin() -> None:
        step.begin()
        relabelling.own_values[:] = point.values

    return replace(step, routine=relabelling, begin=begin)


def start_step(plan: Plan, state: State) -> Step:
    """A chain's step. If the plan neither jumps nor crosses modes by itself, the step only records which it is in."""
    if plan.marginal:  # The survey is of that, and the plan inside has all this added.
        return plan.start(state)
    if len(state.survey.weights) < 2 or plan.crosses_modes:
        step = plan.start(state)
    elif plan.jumps:
        step = _modal_step(plan, state)
    else:
        locator = _new_locator(plan, state)
        step = _followed_by(plan.start(state), state, locator, locator)
    return _relabelled(step, plan, state) if state.survey.relabels else step
