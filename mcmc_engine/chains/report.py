"""Says in plain words what is wrong with a run, and what to do about it."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.diagnostics import RHAT_LIMIT, Finding
from mcmc_engine.chains.escapes import Escape
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.chains.tables import STATS
from mcmc_engine.chains.view import View
from mcmc_engine.errors import show
from mcmc_engine.methods.events import DIVERGING
from mcmc_kernels.solvers.failure import EXPLANATIONS

_NEAR = 10.0  # In sds.
_RARE_NANS = 2e-4  # For each step.


def _listed(findings: Sequence[Finding], kind: str, form: str) -> str:
    return ", ".join(f"{item.element} ({form.format(item.value)})" for item in findings if item.kind == kind)


def stranded(escapes: Sequence[Escape]) -> Iterator[str]:
    """For draws from before an escape that are still in the posterior."""
    for chain, draw, faint in escapes[:1]:
        remedy = "Raise warmup." if faint else "It may be another mode, with mass of its own: use mc.Tempering()."
        yield f"Chain {chain} spent its first {draw} draws in a region that no chain came back to. {remedy}"


def unfinished_warmup(chains: Sequence[Chain], steps_a_second: float) -> str:
    """For a run that was cut short. It is empty unless a chain is still in warm-up."""
    done = sum(min(chain.clock.step, chain.clock.warmup) for chain in chains)
    planned = sum(chain.clock.warmup for chain in chains)
    if done == planned:
        return ""
    about = "about"
    if chains[0].clock.is_open_ended:
        about = "up to" if chains[0].job.plan.may_end_early else "at least"
    said = f" Warm-up had made {done:,} of {about} {planned:,} steps over all chains ({done / planned:.0%})"
    if not steps_a_second:
        return f"{said}, too few to tell how long the rest would take."
    return f"{said}, and the rest would take {about} {_duration((planned - done) / steps_a_second)}."


def _duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 10 else f"{seconds:.2g} seconds"


def convergence_warnings(
    chains: Sequence[Chain], findings: Sequence[Finding], goal: float, reason: StopReason
) -> Iterator[str]:
    """Reasons not to trust the draws, whatever the method."""
    job = chains[0].job
    walked = set(job.model.space.continuous) - set(job.plan.exact)
    frozen = [f"chain {chain.index}" for chain in chains if walked and chain.draws > 1 and not chain.moves]
    if stuck := _listed(findings, "stuck", "chain {:.0f}") or ", ".join(frozen):
        yield (
            f"Stuck, with no move in the whole run: {stuck}. Check that the density is finite around the start, and "
            "that a proposal or scale of your own suits the parameter."
        )
    if disagree := _listed(findings, "rhat", "{:.3f}"):
        modes = "" if job.plan.crosses_modes else " If the posterior has several modes, use mc.Tempering()."
        yield (
            f"The chains disagree, with R-hat above {RHAT_LIMIT} for {disagree}. Run longer, with more warmup.{modes} "
            "If they drift apart, the density may be improper: give every parameter a proper prior."
        )
    if few := _listed(findings, "ess", "{:.0f}"):
        remedy = {
            StopReason.MAX_TIME: "Allow more max_time.",
            StopReason.DRAWS: "Ask for more draws, or leave draws out to run until there are enough.",
        }.get(reason, "Pass a larger draws with thin, or reparameterise so that the chains mix faster.")
        yield f"The effective sample size (ESS) is short of {goal:.0f} for {few}. {remedy}"


def earlier_bias(chains: Sequence[Chain], sink: Sink) -> Iterator[str]:
    """The counts of a sampler that has been replaced are gone, but the draws that it marked are still there."""
    earlier = [max(chain.earlier_draws - sink.discarded, 0) for chain in chains]
    if not any(earlier) or (STATS, DIVERGING) not in sink.variables:
        return
    marks = sink.read((STATS, DIVERGING), range(min(max(earlier), sink.count())))
    if count := sum(int(own[:draws].sum()) for own, draws in zip(marks, earlier, strict=True)):
        yield (
            f"{count} of the draws from before the chains tuned again were divergent, so those may be biased. Use the "
            "draws from the attribute `retuned_at` on, or give the run a new folder."
        )


def solver_remark(chains: Sequence[Chain]) -> Iterator[str]:
    """Warm-up tries absurd points, where a solver may well fail. Those pass."""
    points = [chain.state.point for chain in chains]
    if count := sum(point.late_failures for point in points):
        causes = [text for cause, text in EXPLANATIONS.items() if any(item.late_causes >> cause & 1 for item in points)]
        yield (
            f"A solver failed at {count:,} point(s) after warm-up: {'; '.join(causes)}. They were rejected, as if the "
            "density were zero there. If it is, return -np.inf before the call or declare the range in params."
        )


def nan_remark(chains: Sequence[Chain], sink: Sink) -> Iterator[str]:
    """Warm-up tries absurd points, where overflow makes NaN, and so may a rare unstable step. Those pass."""
    points = [chain.state.point for chain in chains if chain.state.point.nans]
    if not points:
        return
    job, point = chains[0].job, min(points, key=lambda point: point.nan_distance)
    example = job.model.space.views(point.nan_example)
    view = View(chains, sink, 200, whole=False)

    def near(name: str) -> bool:
        draws = view.read(name)
        return bool(np.all(np.abs(example[name].ravel() - draws.mean(axis=(0, 1))) <= _NEAR * draws.std(axis=(0, 1))))

    names = [name for name in job.model.space.continuous if name in job.keep]
    is_common = sum(point.late_nans for point in points) > _RARE_NANS * sum(chain.draws for chain in chains) * job.thin
    if is_common or (sink.count() and all(map(near, names))):
        errors = [term.range_error.__name__ for term in job.model.terms if term.range_error]
        failed = f"was NaN or raised {errors[0]}" if errors else "was NaN"
        yield (
            f"The density {failed} at {sum(point.nans for point in points)} points, such as {show(example)}. They were "
            "rejected, as if it were zero there. If it is, return -np.inf or declare the range in params."
        )
