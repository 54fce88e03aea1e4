"""Joins the plans of several blocks into one sweep."""

from collections.abc import Mapping, Sequence

from mcmc_engine.methods.base import Names, Plan, Step
from mcmc_engine.model.state import State
from mcmc_kernels.samplers.sweep import Sweep
from mcmc_kernels.struct import Routine


def joint_step(routine: Routine, steps: Sequence[Step]) -> Step:
    """A step made of others, which pauses for each of them."""

    def tune(count: int) -> None:
        for step in steps:
            if count in step.pauses:
                step.tune(count)

    def begin() -> None:
        for step in steps:
            step.begin()

    return Step(routine, pauses={count for step in steps for count in step.pauses}, tune=tune, begin=begin)


def plan_sweep(plans: Mapping[Names, Plan], at_random: bool = False) -> Plan:
    def start(state: State) -> Step:
        steps = [plan.start(state) for plan in plans.values()]
        sweep = Sweep(steps=[step.routine for step in steps], stream=state.point.stream, at_random=at_random)
        joint = joint_step(sweep, steps)
        for names, step in zip(plans, steps, strict=True):
            joint.stats |= {f"{stat}_{'_'.join(names)}": cell for stat, cell in step.stats.items()}
            joint.counts += step.counts
            for stat in sorted({"diverging", "energy"} & step.stats.keys()):  # ArviZ's plots look for these very names.
                joint.stats.setdefault(stat, step.stats[stat])
        return joint

    return Plan(
        f"Gibbs({'; '.join(', '.join(names) + ': ' + plan.name for names, plan in plans.items())})",
        max(1000, *(plan.warmup for plan in plans.values())),
        start,
        pace=max(plan.pace for plan in plans.values()),
        exact=tuple(name for plan in plans.values() for name in plan.exact),
    )
