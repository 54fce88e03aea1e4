"""The No-U-Turn sampler."""

from functools import partial

import numpy as np

from mcmc_engine.arguments import positive_number, whole_number
from mcmc_engine.errors import ModelError
from mcmc_engine.methods.base import Method, Names, Plan, Step, require_continuous
from mcmc_engine.methods.events import DIVERGING, Event, EventCounter, RunSummary, Tally
from mcmc_engine.methods.hessian import new_triangle
from mcmc_engine.methods.learning import new_history
from mcmc_engine.methods.metric_choice import MetricChoice
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.nuts_warmup import Record, Warmup, last_fit
from mcmc_engine.methods.substitute import Substitute
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State, scratch
from mcmc_engine.model.targets import rescaled_target
from mcmc_kernels.obstructions import DIVERGENCE
from mcmc_kernels.probes import ScaleProbe
from mcmc_kernels.samplers.leapfrog import Leapfrog, PhasePoint, Refiner
from mcmc_kernels.samplers.metric import Metric, ScaleFit, StepSize
from mcmc_kernels.samplers.nuts import Leaf, NoUTurn, Tree
from mcmc_kernels.struct import own, zeros
from mcmc_kernels.target import Target

_FEW_LEAPFROGS = 5  # In a transition on an easy target.
_HISTORY_ROWS = 400
_AXES_VALUES = 200_000
_STATS = ("acceptance_rate", "step_size", "tree_depth", "reached_max_treedepth")
_MOST_DIVERGENT = 0.01  # Beyond this share of a chain's steps, more draws would only be more of the same bias.
_RARE_DEPTH = 0.05


class _Divergence(Event):
    statistic, obstruction, plural = DIVERGING, DIVERGENCE, "divergences"
    biases = True

    def is_hopeless(self, tally: Tally) -> bool:
        return any(count > _MOST_DIVERGENT * steps for count, steps in zip(tally.counts, tally.steps, strict=True))

    def warning(self, tally: Tally, run: RunSummary) -> str | None:
        if not any(tally.counts):
            return None
        if run.model.has_hierarchy():
            remedy = (
                "Give the effects of each hierarchy a prior by logpdf.normal, so that they are rescaled, or write them "
                "in non-centred form (theta = mu + tau * z)"
            )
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
    """The No-U-Turn sampler. It rescales hierarchies, and its warm-up fits whichever metric pays its way.

    Parameters
    ----------
    target_accept
        The mean acceptance that the step size aims for. The default warm-up raises it if there are divergences.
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
        is_tuned = self.step_size is None
        rescaling = model.structure.rescaling(names) if is_tuned else None
        return Plan(
            "NUTS",
            int(np.clip(250 + 4 * model.space.block(names).size, 300, 600)),
            partial(self._start, names),
            evaluations=_FEW_LEAPFROGS,
            is_open_ended=is_tuned,
            is_reversible=True,
            is_reusable=True,
            cap=100_000,
            gradient=True,
            uses_gradient=True,
            summarise=lambda read: {"rescaled": list(rescaling.names)} if rescaling else {},
        )

    def _start(self, names: Names, state: State) -> Step:
        is_tuned, clock = self.step_size is None, state.point.clock
        target = rescaled_target(state, names) if is_tuned else state.target(names, gradient=True)
        size, tree = target.position.size, _new_tree(target, self.max_depth)
        rows, scales = _HISTORY_ROWS if clock.is_open_ended else min(clock.warmup // 2, 1000), tree.metric.scales
        record = Record(last_fit=last_fit(clock.warmup, clock.is_open_ended), scales=own(np.ones(size)))
        nuts = NoUTurn(
            tree=tree,
            size=StepSize(goal=self.target_accept),
            max_depth=self.max_depth,
            adaptive=is_tuned,
            fit=ScaleFit(
                positions=new_history(rows, size),
                gradients=new_history(rows, size),
                periods=target.periods,
                sums=scratch((5, size)),
                scales=scales,
            ),
            first_scales=ScaleProbe(
                target=target,
                position=target.position,
                gradient=tree.chosen.gradient,
                scales=scales,
                work=scratch((5, size)),
            ),
            window=record,
        )
        stats = {name: tree.cell(name) for name in _STATS} | {"energy": tree.chosen.cell("energy")}
        stats |= {"n_steps": tree.refiner.leapfrog.cell("gradients"), DIVERGING: tree.refiner.cell("diverging")}
        counters = [EventCounter(_DIVERGENCE, nuts.cell("divergences")), EventCounter(_TOO_DEEP, nuts.cell("too_deep"))]
        if self.step_size is not None:
            nuts.size.averaged, nuts.jitter = self.step_size, 0.0
            return Step(nuts, stats, counters)

        def begin() -> None:
            scales[:] = state.first_scales(names)

        structure = state.model.structure
        rescaling = structure.rescaling(names)
        work = structure.gradient_work + (rescaling.work if rescaling else 0.0)
        warmup = Warmup(nuts, record, MetricChoice(nuts, record, work, partial(structure.sparsity, names)))
        return Step(
            nuts,
            stats,
            counters,
            warmup.pauses,
            warmup.tune,
            begin=begin,
            retune=warmup.retune,
            describe=warmup.describe,
        )


def _new_tree(target: Target, max_depth: int) -> Tree:
    size, term_count = target.position.size, target.point.log_densities.size
    rank, circular = min(size, max(_AXES_VALUES // size, 10)), bool(np.isfinite(target.periods).any())
    metric = Metric(
        triangle=new_triangle(size, is_possible=not circular),
        scales=own(np.ones(size)),
        axes=zeros((rank, size)),
        stretch=zeros(rank),
    )
    probe, *phases = (PhasePoint(position=x, momentum=p, force=f) for x, p, f in scratch((5, 3, size)))
    phases[0].position = target.position
    return Tree(
        target=target,
        metric=metric,
        refiner=Refiner(leapfrog=Leapfrog(target=target, metric=metric, old=probe, new=probe), probe=probe),
        circular=circular,
        phases=phases,
        chosen=Leaf(position=scratch(size), gradient=zeros(size), log_densities=scratch(term_count)),
        candidate=Leaf(position=scratch(size), gradient=scratch(size), log_densities=scratch(term_count)),
        totals=scratch((max_depth + 1, size)),
        firsts=scratch((max_depth + 1, size)),
        lasts=scratch((max_depth + 1, size)),
    )
