"""The step for integer parameters that have no conditional."""

import numpy as np

from mcmc_engine.methods.base import Names, Plan, Step
from mcmc_engine.methods.events import Event, EventCounter, RunSummary, Tally
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State, scratch
from mcmc_engine.model.steps.colours import first_scales
from mcmc_kernels.samplers.integers import IntegerSweep
from mcmc_kernels.struct import fixed

# Each value of a range costs one evaluation of the density. A block may spend this many on a sweep,
_BUDGET = 256
_ALWAYS = 12  # and ranges this small are enumerated whatever they cost.
_WARMUP = 500


class _Opening(Event):
    """Another value of one element was tried, and had some density."""

    def warning(self, tally: Tally, run: RunSummary) -> str | None:
        space = run.model.space
        if any(tally.counts) or space.block(space.integers).slots.size == 1:
            return None
        return (
            f"Stuck: no element of {', '.join(space.integers)} can change alone without making the density zero. Move "
            "them together with mc.Metropolis(proposal=...), or remove the constraint that ties them."
        )


OPENING = _Opening()


def plan_integers(model: Model, names: Names) -> Plan:
    slots = model.space.block(names).slots
    low, high = fixed(model.space.low[slots], np.int64), fixed(model.space.high[slots], np.int64)
    longest = max(_ALWAYS, _BUDGET // slots.size)

    def start(state: State) -> Step:
        sweep = IntegerSweep(
            density=state.density(names),
            slots=slots,
            low=low,
            high=high,
            weights=scratch(longest),
            log_densities=scratch((longest, state.point.log_densities.size)),
            scales=first_scales(low, high),
        )
        stats = {"acceptance_rate": sweep.cell("acceptance_rate")}
        return Step(sweep, stats, [EventCounter(OPENING, sweep.cell("openings"))])

    if np.all(high - low < longest):
        return Plan("enumeration", _WARMUP, start, evaluations=float(np.sum(high - low)), needs_values_alone=True)
    return Plan("Metropolis", _WARMUP, start, evaluations=slots.size, single_proposal=True, needs_values_alone=True)
