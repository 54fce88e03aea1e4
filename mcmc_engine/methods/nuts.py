"""The No-U-Turn sampler."""

from functools import partial

import numpy as np

from mcmc_engine.arguments import positive_number, whole_number
from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Names, Plan, Step, require_continuous
from mcmc_engine.methods.events import DIVERGING, Event, EventCounter, RunSummary, Tally
from mcmc_engine.methods.learning import new_history, recent_rows, reproducible_algebra
from mcmc_engine.methods.low_rank import fit_axes
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.substitute import Substitute
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State, scratch
from mcmc_kernels.obstructions import DIVERGENCE
from mcmc_kernels.samplers.leapfrog import Leapfrog, PhasePoint, Refiner
from mcmc_kernels.samplers.metric import Metric, ScaleFit, StepSize
from mcmc_kernels.samplers.nuts import Leaf, NoUTurn, Tree
from mcmc_kernels.struct import own, zeros

_PAUSES = (0.08, 0.16, 0.3, 0.5, 0.8)  # Shares of warm-up. The rest tunes the step size alone.
_SHORT_TREES = 12  # Leapfrog steps a draw, under which a better metric can wait for the last pause.
_INDEPENDENT = 0.85  # If each coordinate explains this much of its own gradient, a diagonal metric will do.
_AXES_VALUES = 200_000
_STATS = ("acceptance_rate", "step_size", "tree_depth", "reached_max_treedepth")
_MOST_DIVERGENT = 0.01  # Beyond this share of a chain's steps, more draws would only be more of the same bias.
_RARE_DEPTH = 0.05


class _Divergence(Event):
    statistic, obstruction = DIVERGING, DIVERGENCE

    def is_hopeless(self, tally: Tally) -> bool:
        return any(count > _MOST_DIVERGENT * steps for count, steps in zip(tally.counts, tally.steps, strict=True))

    def warning(self, tally: Tally, run: RunSummary) -> str | None:
        if not any(tally.counts):
            return None
        if run.model.has_hierarchy():
            remedy = "Write the hierarchical effects in non-centred form (theta = mu + tau * z)"
        else:
            remedy = "Look there for a jump, a cusp or a sharp bend in the density"
        return (
            f"{sum(tally.counts)} of {sum(tally.steps)} transitions were divergent, so the draws may be biased. "
            f"{run.locate()} {remedy}, or use mc.NUTS(target_accept=0.95) or higher."
        )


class _TooDeep(Event):
    def warning(self, tally: Tally, run: RunSummary) -> str | None:
        count, steps = sum(tally.counts), sum(tally.steps)
        if not run.falls_short or count <= _RARE_DEPTH * steps:
            return None
        return (
            f"{count} of {steps} trajectories were cut at the maximum tree depth. Look for parameters that the data "
            "do not identify, or raise mc.NUTS(max_depth=...). If the density has jumps, use mc.Slice()."
        )


_DIVERGENCE, _TOO_DEEP = _Divergence(), _TooDeep()


class NUTS(Method):
    """The No-U-Turn sampler. Warm-up fits a diagonal metric, and adds whichever correlated directions pay their way.

    Parameters
    ----------
    target_accept
        The mean acceptance that the step size aims for. Raise it, to 0.95 say, against divergences.
    max_depth
        A trajectory has at most `2**max_depth - 1` steps.
    step_size
        A fixed step size, with a unit metric. Nothing is then tuned.
    """

    def __init__(self, *, target_accept: float = 0.8, max_depth: int = 10, step_size: float | None = None) -> None:
        self.target_accept = positive_number("target_accept", target_accept)
        self.max_depth = whole_number("max_depth", max_depth, least=1)
        self.step_size = None if step_size is None else positive_number("step_size", step_size)
        if self.target_accept >= 1 or self.max_depth > 30:
            raise ValueError(
                f"target_accept must be under 1 and max_depth at most 30; got {target_accept}, {max_depth}."
            )

    def prepare(self, model: Model, names: Names) -> Plan:
        require_continuous(self, model, names)
        if obstacle := model.gradient_obstacle(names):
            if model.lost_gradient:  # It had one when the user chose NUTS.
                return Substitute(Metropolis(), obstacle).prepare(model, names)
            advice = "Rewrite that line, give Model a gradient, or use Metropolis() or Slice()."
            raise ModelError(f"NUTS needs a gradient. {obstacle}\n{advice}")
        warmup = int(np.clip(250 + 4 * model.space.block(names).size, 300, 600))
        return Plan("NUTS", warmup, partial(self._start, names), cap=100_000, gradient=True, uses_gradient=True)

    def _start(self, names: Names, state: State) -> Step:
        target, warmup = state.target(names, gradient=True), state.point.clock.warmup
        size, term_count = target.position.size, state.point.log_densities.size
        rank = min(size, max(_AXES_VALUES // size, 10))
        metric = Metric(scales=own(np.ones(size)), axes=zeros((rank, size)), stretch=zeros(rank))
        probe, *phases = (PhasePoint(position=x, momentum=p, force=f) for x, p, f in scratch((5, 3, size)))
        phases[0].position = target.position
        leapfrog = Leapfrog(target=target, metric=metric, old=probe, new=probe)
        tree = Tree(
            target=target,
            metric=metric,
            refiner=Refiner(leapfrog=leapfrog, probe=probe),
            circular=bool(np.isfinite(target.periods).any()),
            phases=phases,
            chosen=Leaf(position=scratch(size), gradient=zeros(size), log_densities=scratch(term_count)),
            candidate=Leaf(position=scratch(size), gradient=scratch(size), log_densities=scratch(term_count)),
            totals=scratch((self.max_depth + 1, size)),
            firsts=scratch((self.max_depth + 1, size)),
            lasts=scratch((self.max_depth + 1, size)),
        )
        pauses = sorted({int(share * warmup) for share in _PAUSES} - {0}) if self.step_size is None else []
        nuts = NoUTurn(
            tree=tree,
            size=StepSize(goal=self.target_accept),
            max_depth=self.max_depth,
            adaptive=self.step_size is None,
            fit=ScaleFit(
                positions=new_history(min(warmup // 2, 1000), size),
                gradients=new_history(min(warmup // 2, 1000), size),
                periods=target.periods,
                sums=scratch((5, size)),
                scales=metric.scales,
            ),
            last_fit=max(pauses, default=0),
        )
        if self.step_size is not None:
            nuts.size.averaged, nuts.jitter = self.step_size, 0.0
        stats = {name: tree.cell(name) for name in _STATS} | {"energy": tree.chosen.cell("energy")}
        stats |= {"n_steps": leapfrog.cell("gradients"), DIVERGING: tree.refiner.cell("diverging")}
        counters = [EventCounter(_DIVERGENCE, nuts.cell("divergences")), EventCounter(_TOO_DEEP, nuts.cell("too_deep"))]
        return Step(nuts, stats, counters, pauses, partial(_tune, nuts))


def _tune(nuts: NoUTurn, step: int) -> None:
    metric, fit = nuts.tree.metric, nuts.fit
    short = nuts.work <= _SHORT_TREES * nuts.transitions
    nuts.work = nuts.transitions = nuts.size.updates = 0
    if fit.positions.count < 16 or (short and step < nuts.last_fit):
        return
    fit.count, metric.rank = fit.positions.count, 0
    if fit().independence < _INDEPENDENT and fit.periods.size > 1:
        positions, gradients = recent_rows(fit.positions, fit.periods), recent_rows(fit.gradients)
        with reproducible_algebra():
            factors, axes, variances = fit_axes(positions / metric.scales, gradients * metric.scales, len(metric.axes))
        metric.scales *= factors
        rank = len(axes)
        metric.rank = rank
        metric.axes[:rank], metric.stretch[:rank] = axes, np.sqrt(variances) - 1
