"""Steps whose new values come from a user's function."""

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.methods.base import Names, Plan, Step, acceptance
from mcmc_engine.model import results
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State, read_only
from mcmc_kernels.samplers.supplied import Conditional, Hastings, Supplier
from mcmc_kernels.struct import zeros

_WARMUP = 1000


def function_name(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _supplier(state: State, names: Names, function: Compiled, *more_outputs: np.ndarray) -> Supplier:
    block, drawn = state.model.space.block(names), zeros(state.model.space.size)
    views = state.model.space.views(drawn, floats=True)
    outputs = {name: views[name] for name in names}
    call = state.call(function, [*outputs.values(), *more_outputs], shown=outputs)
    return Supplier(
        point=state.point,
        call=call,
        domain=state.model.space.domain(block),
        slots=block.slots,
        neighbours=block.neighbours,
        drawn=read_only(drawn),
    )


def compile_conditional(model: Model, names: Names, function: Function) -> Compiled:
    label = f"The conditional {function_name(function)} for {', '.join(names)}"
    return model.compile_step(function, label, results.block_values(model.space, names))


def plan_conditional(model: Model, names: Names, function: Function) -> Plan:
    compiled = compile_conditional(model, names, function)

    def start(state: State) -> Step:
        return Step(Conditional(supplier=_supplier(state, names, compiled), affected=state.outdated_by(names)))

    return Plan(function_name(function), _WARMUP, start, evaluations=0.5, exact=names)


def plan_proposal(model: Model, names: Names, function: Function) -> Plan:
    label = f"The proposal {function_name(function)} for {', '.join(names)}"
    compiled = model.compile_step(function, label, results.proposal(model.space, names))
    size = model.space.block(names).slots.size

    def start(state: State) -> Step:
        correction = zeros(1)
        hastings = Hastings(
            supplier=_supplier(state, names, compiled, correction.reshape(())),
            density=state.density(names),
            correction=read_only(correction),
            old_values=read_only(zeros(size, np.int64)),
        )
        return Step(hastings, acceptance(hastings))

    return Plan(
        "Metropolis", 2 * _WARMUP * size, start, steps_per_sweep=size, single_proposal=True, needs_values_alone=True
    )
