"""Parallel tempering, and the evidence that comes with it."""

from functools import partial

import numpy as np

from mcmc_engine.arguments import whole_number
from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Names, Plan, Step, require_density, require_method
from mcmc_engine.methods.choice import chosen_methods, plan_blocks
from mcmc_engine.methods.crossing import with_jumps
from mcmc_engine.methods.events import Event, EventCounter, RunSummary, Tally
from mcmc_engine.methods.evidence import stepping_stones
from mcmc_engine.methods.learning import growing_pauses
from mcmc_engine.methods.sweep import joint_step, plan_sweep
from mcmc_engine.model.default import choose_steps, continuous_step
from mcmc_engine.model.model import Model
from mcmc_engine.model.propriety import improper_prior
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.subject import Heat
from mcmc_kernels.samplers.ladder import Ladder, Rung
from mcmc_kernels.struct import fixed, own, zeros

_SLICED = 10  # Up to this many coordinates the default is Slice, whose steps need no retuning after a swap.
_MOST_REPEATS = 20
_PILOT = 0.1  # The share of warm-up in which every rung samples the target, to place the reference.
_LAST_LADDER = 0.6  # The share after which the temperatures stay, so that each rung can finish its own tuning.
_FEWEST_TRIPS = 10


class _RoundTrip(Event):
    """A state has been up the ladder and down again."""

    def allows_stop(self, tally: Tally) -> bool:
        return min(tally.counts) >= _FEWEST_TRIPS

    def warning(self, tally: Tally, run: RunSummary) -> str | None:
        if self.allows_stop(tally):
            return None
        return (
            f"Some chain made under {_FEWEST_TRIPS} round trips of its ladder of temperatures, so modes may be missing "
            "or wrongly weighted. Run longer, or raise mc.Tempering(rungs=...)."
        )


_ROUND_TRIP = _RoundTrip()


class Tempering(Method):
    """Non-reversible parallel tempering, for targets with several modes. Warm-up spaces the temperatures.

    The ladder runs from the prior to the posterior, and `trace.posterior.attrs` gets `log_evidence` and
    `log_evidence_se`. Without a proper prior it starts from a broad normal instead, and gives no evidence.

    Parameters
    ----------
    method
        What moves each rung between swaps: any method that holds no conditionals of your own. Derived ones do serve.
    rungs
        The number of temperatures. The default grows with the root of the dimension.
    """

    def __init__(self, method: Method | None = None, *, rungs: int | None = None) -> None:
        self.method = None if method is None else require_method(method)
        self.rungs = None if rungs is None else whole_number("rungs", rungs, least=2)

    def prepare(self, model: Model, names: Names) -> Plan:
        require_density(model, names)
        if set(names) != set(model.params) or isinstance(self.method, Tempering):
            raise ModelError("Tempering swaps all the parameters at once, so it goes outermost: Tempering(Gibbs(...)).")
        proper = bool(model.likelihoods) and improper_prior(model) is None
        heat = Heat.FROM_PRIOR if proper else Heat.FROM_REFERENCE
        inner = self.method.prepare_rung(model, names, heat) if self.method else _default_rung(model, names, heat)
        if inner.exact:
            raise ModelError(
                f"Tempering cannot use the conditional for {', '.join(inner.exact)}, which does not know the "
                "temperature. Leave it out, or use Slice() or Metropolis() in its place."
            )
        if proper and model.given_gradient and inner.uses_gradient:
            raise ModelError(
                "Tempering needs the prior's and the likelihood's gradients apart, but the model's own gradient is of "
                "their sum. Leave it out of the model, or temper Slice() or Metropolis()."
            )
        count = self.rungs or round(10 + 5 * np.sqrt(model.space.size))
        repeats = 1
        if inner.steps_per_sweep > 1 or inner.single_proposal:
            repeats = min(3 * inner.steps_per_sweep, _MOST_REPEATS)
        return Plan(
            f"Tempering({inner.name})",
            max(1500, 2 * inner.warmup // repeats),
            partial(_start, inner, count, repeats, proper),
            evaluations=count * repeats * inner.evaluations,
            cap=100_000,
            gradient=inner.gradient,
            uses_gradient=inner.uses_gradient,
            crosses_modes=True,
            local=inner,
            blocks=inner.blocks,
            notices=inner.notices,
            summarise=partial(stepping_stones, proper),
        )


def _default_rung(model: Model, names: Names, heat: Heat) -> Plan:
    few = model.space.size if model.given_gradient and model.likelihoods else _SLICED
    if not model.space.integers:
        return chosen_methods([continuous_step(model, names, few)])[names].prepare(model, names)
    plans = plan_blocks(model, choose_steps(model, names, heat, few), heat)
    return plan_sweep(plans) if len(plans) > 1 else next(iter(plans.values()))


def _start(inner: Plan, count: int, repeats: int, proper: bool, state: State) -> Step:
    model, warmup = state.model, state.point.clock.warmup
    states = [*(State(model, state) for _ in range(count - 1)), state]
    centre, precision = zeros(model.space.size), own(np.full(model.space.size, 0.01))
    if not proper:
        for rung in states:
            rung.attach_reference(centre, precision)
    steps = [with_jumps(inner, rung) for rung in states]
    tempered = list(range(1 if proper else 0, len(model.terms)))
    ladder = Ladder(
        rungs=[
            Rung(step=step.routine, density=rung.density(gradient=inner.gradient))
            for rung, step in zip(states, steps, strict=True)
        ],
        repeats=repeats,
        tempered=fixed(tempered, np.int64),
        inverse_temperature=zeros(count),
        log_likelihood=zeros(count),
        swap_rate=zeros(count - 1),
        rejections=zeros(count - 1),
        journeys=zeros(count, np.int64),
    )
    pilot = 0 if proper else int(_PILOT * warmup)
    first_ladder = np.append(0.0, np.geomspace(1e-4, 1, count)[1:])
    rounds = [pilot + n for n in growing_pauses(16, int(_LAST_LADDER * warmup) - pilot, 1.5)]
    joint = joint_step(ladder, steps)

    def set_temperatures(betas: np.ndarray) -> None:
        ladder.inverse_temperature[:], ladder.rejections[:], ladder.scans = betas, 0.0, 0
        for rung, beta in zip(states, betas, strict=True):
            rung.point.weights[[*tempered, rung.gradient_index]] = beta
            if not proper:
                rung.point.weights[rung.reference_index], rung.point.log_densities[rung.reference_index] = (
                    1 - beta,
                    np.nan,
                )
            rung.point.version += 1

    def begin() -> None:
        for rung in states:
            rung.point.values[:], rung.point.log_densities[:] = state.point.values, state.point.log_densities
        set_temperatures(np.ones(count) if pilot else first_ladder)
        joint.begin()

    def pauses() -> set[int]:
        return {*joint.pauses(), *rounds, pilot} - {0}

    def tune(step: int) -> None:
        joint.tune(step)
        if step == pilot:
            _place_reference(states, centre, precision)
            set_temperatures(first_ladder)
        elif step in rounds:
            set_temperatures(_respace(ladder.inverse_temperature, ladder.rejections / ladder.scans))

    stats = {name: getattr(ladder, name) for name in ("inverse_temperature", "swap_rate")}
    stats["round_trips"] = ladder.cell("round_trips")
    if proper:
        stats["rung_log_likelihood"] = ladder.log_likelihood
    counters = [*steps[-1].counters, EventCounter(_ROUND_TRIP, ladder.cell("round_trips"))]
    return Step(
        ladder,
        steps[-1].stats | stats,
        counters,
        pauses,
        tune,
        begin,
        describe=steps[-1].describe,
        menders=steps[-1].menders,
    )


def _place_reference(states: list[State], centre: np.ndarray, precision: np.ndarray) -> None:
    """Far wider than the modes that the rungs have found, and wide enough to hold their mirror images."""
    rows = np.array([np.concatenate([value.ravel() for value in state.values.values()]) for state in states], float)
    centre[:], spread = np.median(rows, axis=0), rows.std(axis=0)
    nearest = np.diff(np.sort(rows, axis=0), axis=0)
    local = np.minimum(spread, np.median(nearest, axis=0) * len(rows) / 2)  # A mode's sd, if there are several.
    local = np.where(local > 0, local, np.maximum(spread, 1.0))
    precision[:] = np.maximum.reduce([50 * local, 3 * spread, np.minimum(3 * np.abs(centre), 1000 * local)]) ** -2.0


def _respace(betas: np.ndarray, rejections: np.ndarray) -> np.ndarray:
    """Temperatures at which all neighbours would reject swaps equally often."""
    barrier = np.append(0.0, np.cumsum(rejections + 1e-3))
    # Zero has no logarithm. The more the first pair rejects, the further down its far end is taken to lie.
    logs = np.log(np.append(betas[1] * np.exp(-1 - 12 * rejections[0] ** 2), betas[1:]))
    spaced = np.exp(np.interp(np.linspace(0, barrier[-1], len(betas)), barrier, logs))
    return np.concatenate([[0.0], np.maximum(spaced[1:-1], 1e-200), [1.0]])
