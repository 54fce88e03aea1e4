"""Joins the plans of several blocks into one sweep."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_engine.methods.base import Attributes, Names, Plan, Step, Trouble
from mcmc_engine.methods.events import DIVERGING
from mcmc_engine.model.state import State, read_only
from mcmc_kernels.samplers.sweep import Flag, Sweep
from mcmc_kernels.struct import Routine, zeros


def joint_step(routine: Routine, steps: Sequence[Step]) -> Step:
    """A step made of others, which pauses for each of them."""

    def tune(count: int) -> None:
        for step in steps:
            if count in step.pauses():
                step.tune(count)

    def begin() -> None:
        for step in steps:
            step.begin()

    def pauses() -> set[int]:
        return {count for step in steps for count in step.pauses()}

    def retune(trouble: Trouble) -> int:
        return max(step.retune(trouble) for step in steps if step.retune)

    def describe() -> Attributes:
        return {name: value for step in reversed(steps) for name, value in step.describe().items()}

    can_retune = any(step.retune for step in steps)
    menders = {name: mender for step in steps for name, mender in step.menders.items()}
    return Step(routine, {}, [], pauses, tune, begin, retune if can_retune else None, describe, menders)


def sweep_routine(steps: Sequence[Step], state: State, at_random: bool = False) -> Sweep:
    flags = []
    if any(DIVERGING in step.stats for step in steps):
        cells = (step.stats.get(DIVERGING, np.zeros((), bool)) for step in steps)
        flags = [Flag(byte=read_only(cell.reshape(1).view(np.uint8))) for cell in cells]
    return Sweep(
        steps=[step.routine for step in steps],
        stream=state.point.stream,
        at_random=at_random,
        divergences=flags,
        diverging=read_only(zeros(1, np.uint8)),
    )


def plan_sweep(plans: Mapping[Names, Plan], at_random: bool = False) -> Plan:
    def start(state: State) -> Step:
        steps = [plan.start(state) for plan in plans.values()]
        sweep = sweep_routine(steps, state, at_random)
        joint = joint_step(sweep, steps)
        for names, step in zip(plans, steps, strict=True):
            joint.stats |= {f"{stat}_{'_'.join(names)}": cell for stat, cell in step.stats.items()}
            joint.counters += step.counters
            if "energy" in step.stats:  # ArviZ's plots look for these very names.
                joint.stats.setdefault(DIVERGING, sweep.diverging.view(bool).reshape(()))
                joint.stats.setdefault("energy", step.stats["energy"])
        return joint

    described = [f"{', '.join(names)}: {plan.name}" for names, plan in plans.items()]
    has_local = any(plan.local for plan in plans.values())
    local = plan_sweep({names: plan.local or plan for names, plan in plans.items()}, at_random) if has_local else None
    return Plan(
        f"Gibbs({'; '.join(described)})",
        max(1000, *(plan.warmup for plan in plans.values())),
        start,
        steps_per_sweep=max(plan.steps_per_sweep for plan in plans.values()),
        evaluations=sum(plan.evaluations for plan in plans.values()),
        uses_gradient=any(plan.uses_gradient for plan in plans.values()),
        local=local,
        blocks=tuple(block for names, plan in plans.items() for block in plan.blocks or [names]),
        notices=tuple(notice for plan in plans.values() for notice in plan.notices),
        latents=tuple(name for plan in plans.values() for name in plan.latents),
        exact=tuple(name for plan in plans.values() for name in plan.exact),
    )
