"""Plans for what is derived from a density: whole steps, the factors that a block touches, and sums over labels."""

from dataclasses import replace

from mcmc_engine.methods.base import Method, Names, Plan, Step
from mcmc_engine.methods.crossing import start_step
from mcmc_engine.methods.events import EventCounter
from mcmc_engine.methods.integers import OPENING
from mcmc_engine.model.model import Marginal, Model
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.base import DerivedStep, new_update
from mcmc_engine.model.steps.colours import ColouredStep
from mcmc_engine.model.steps.derivation import Derivation
from mcmc_engine.model.steps.local import LocalDensity, LocalState
from mcmc_engine.model.steps.subject import Heat
from mcmc_kernels.derived.nested import Nested

_WARMUP = 500


def plan_derived(derived: DerivedStep) -> Plan:
    is_walk = isinstance(derived, ColouredStep) and derived.is_walk

    def start(state: State) -> Step:
        bound = derived.bind(state)
        routine = bound.routine
        if not derived.is_latent:
            return Step(bound.relaxed() if derived.relaxes and bound.relaxed else routine)
        stats = {"acceptance_rate": routine.cell("acceptance_rate")} if is_walk else {}
        return Step(
            routine, stats, [EventCounter(OPENING, routine.cell("openings"))], menders={derived.names[0]: routine}
        )

    return Plan(
        derived.name,
        _WARMUP,
        start,
        evaluations=derived.evaluations,
        single_proposal=is_walk,
        latents=derived.names if derived.is_latent else (),
    )


def plan_block(model: Model, names: Names, method: Method, heat: Heat) -> Plan:
    """For a step of a sweep. If it can, it evaluates only the factors that it touches."""
    plan = method.prepare_rung(model, names, heat)
    local = Derivation.of(model, heat).local_density(names) if plan.needs_values_alone else None
    return _on_local_density(plan, local) if local else plan


def _on_local_density(plan: Plan, local: LocalDensity) -> Plan:
    def start(state: State) -> Step:
        inner = LocalState(state, local)
        step, draws = plan.start(inner), [local.integrated.bind(state).routine] if local.integrated else []
        return replace(step, routine=Nested(update=inner.update, inner=inner.point, step=step.routine, draws=draws))

    in_one_mode = _on_local_density(plan.local, local) if plan.local else None
    return replace(plan, start=start, needs_values_alone=False, local=in_one_mode)


class Collapsed(Method):
    """A method for all but the last parameter of a block, which is integrated out and then drawn."""

    def __init__(self, method: Method, local: LocalDensity) -> None:
        self.method, self.local = method, local

    def prepare(self, model: Model, names: Names) -> Plan:
        assert self.local.integrated
        plan = _on_local_density(self.method.prepare(model, self.local.names), self.local)
        return replace(plan, name=f"{plan.name}({names[-1]}: integrated out, {self.local.integrated.name})")


def plan_summed(marginal: Marginal, plan: Plan) -> Plan:
    """`plan` is for the marginal model."""

    def start(state: State) -> Step:
        inner = State(marginal.model, state, is_nested=True)
        step, draws = start_step(plan, inner), {item.names[0]: item.bind(state).routine for item in marginal.draws}
        update = new_update(state, tuple(state.model.params), [])
        routine = Nested(update=update, inner=inner.point, step=step.routine, draws=list(draws.values()))
        return replace(step, routine=routine, menders=draws)

    summed = "; ".join(f"{item.names[0]}: summed out, {item.name}" for item in marginal.draws)
    name = f"{plan.name}({summed})"
    return replace(plan, name=name, start=start, gradient=False, marginal=(marginal.model, plan))
