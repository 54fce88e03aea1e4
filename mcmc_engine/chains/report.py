"""Says in plain words what is wrong with a run, and what to do about it."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.diagnostics import RHAT_LIMIT, Finding
from mcmc_engine.chains.escapes import Escape
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.view import View, view_stride
from mcmc_engine.errors import show

_RARE_DEPTH = 0.05
_FEWEST_TRIPS = 10
_NEAR = 10.0  # In sds.
_LOCATING_ROWS, _LOCATED_ELEMENTS = 100, 32
_APART = 0.15  # From the median, as a share of the draws.


def _listed(findings: Sequence[Finding], kind: str, form: str) -> str:
    return ", ".join(f"{item.element} ({form.format(item.value)})" for item in findings if item.kind == kind)


def has_travelled(chain: Chain) -> bool:
    """False for a ladder of temperatures that too few states have been up and down."""
    return chain.counts.get("round_trips", _FEWEST_TRIPS) >= _FEWEST_TRIPS


def _where_divergent(view: View, points: Sequence[np.ndarray]) -> str:
    """The element in which these points stand furthest from the draws."""
    if not points or not view.draws:
        return "az.plot_pair shows where they lie."
    space, found, rows = view.job.model.space, [], np.array(points)
    for name in space.continuous:
        spaced = slice(0, None, view_stride(len(view.elements(name)), _LOCATED_ELEMENTS))
        draws = view.read(name, elements=spaced)
        middles = np.sort(rows[:, space.places[name]][:, view.elements(name)[spaced]], axis=0)[len(rows) // 2]
        shares = ((draws < middles).mean(axis=(0, 1)) + (draws <= middles).mean(axis=(0, 1))) / 2
        k = int(np.abs(shares - 0.5).argmax())
        found.append((shares[k], middles[k], name, k * spaced.step))
    share, middle, name, element = max(found, key=lambda item: abs(item[0] - 0.5))
    if abs(share - 0.5) < _APART:
        return f"No one parameter sets them apart; one began at {show(space.views(points[-1]))}."
    side, beyond = ("below", share) if share < 0.5 else ("above", 1 - share)
    amount = f"{beyond:.0%}" if beyond >= 0.01 else "under 1%"
    return f"They begin around {view.label(name, element)}={middle:.3g}, with {amount} of the draws {side} that."


def _divergences(chains: Sequence[Chain], sink: Sink, points: Sequence[np.ndarray], count: int, steps: int) -> str:
    if chains[0].job.model.has_hierarchy():
        remedy = "Write the hierarchical effects in non-centred form (theta = mu + tau * z)"
    else:
        remedy = "Look there for a jump, a cusp or a sharp bend in the density"
    where = _where_divergent(View(chains, sink, _LOCATING_ROWS), points)
    return (
        f"{count} of {steps} transitions were divergent, so the draws may be biased. {where} "
        f"{remedy}, or use mc.NUTS(target_accept=0.95) or higher."
    )


def stranded(escapes: Sequence[Escape]) -> Iterator[str]:
    """For draws from before an escape that are still in the posterior."""
    for chain, draw, faint in escapes[:1]:
        remedy = "Raise warmup." if faint else "It may be another mode, with mass of its own: use mc.Tempering()."
        yield f"Chain {chain} spent its first {draw} draws in a region that no chain came back to. {remedy}"


def faults(
    chains: Sequence[Chain],
    sink: Sink,
    findings: Sequence[Finding],
    divergences: Sequence[np.ndarray],
    goal: float,
    reason: str,
) -> Iterator[str]:
    """Reasons not to trust the draws."""
    job = chains[0].job
    walked = set(job.model.space.continuous) - set(job.plan.exact)
    frozen = [f"chain {chain.index}" for chain in chains if walked and chain.draws > 1 and not chain.moves]
    if stuck := _listed(findings, "stuck", "chain {:.0f}") or ", ".join(frozen):
        yield (
            f"Stuck, with no move in the whole run: {stuck}. Check that the density is finite around the start, and "
            "that a proposal or scale of your own suits the parameter."
        )
    if disagree := _listed(findings, "rhat", "{:.3f}"):
        modes = (
            "" if job.plan.name.startswith("Tempering") else " If the posterior has several modes, use mc.Tempering()."
        )
        yield (
            f"The chains disagree, with R-hat above {RHAT_LIMIT} for {disagree}. Run longer, with more warmup.{modes} "
            "If they drift apart, the density may be improper: give every parameter a proper prior."
        )
    if few := _listed(findings, "ess", "{:.0f}"):
        remedy = {
            "max_time": "Allow more max_time.",
            "draws": "Ask for more draws, or leave draws out to run until there are enough.",
        }.get(reason, "Pass a larger draws with thin, or reparameterise so that the chains mix faster.")
        yield f"The effective sample size (ESS) is short of {goal:.0f} for {few}. {remedy}"

    counts = Counter[str]()
    for chain in chains:
        counts.update(chain.counts)
    steps = sum(chain.draws - sink.discarded for chain in chains) * job.thin
    if counts["divergences"]:
        yield _divergences(chains, sink, divergences, counts["divergences"], steps)
    if findings and counts["too_deep"] > _RARE_DEPTH * steps:
        yield (
            f"{counts['too_deep']} of {steps} trajectories were cut at the maximum tree depth. Look for parameters "
            "that the data do not identify, or raise mc.NUTS(max_depth=...). If the density has jumps, use mc.Slice()."
        )
    integers = job.model.space.integers
    if "openings" in counts and not counts["openings"] and job.model.space.block(integers).slots.size > 1:
        yield (
            f"Stuck: no element of {', '.join(integers)} can change alone without making the density zero. Move them "
            "together with mc.Metropolis(proposal=...), or remove the constraint that ties them."
        )
    if not all(map(has_travelled, chains)):
        yield (
            f"Some chain made under {_FEWEST_TRIPS} round trips of its ladder of temperatures, so modes may be missing "
            "or wrongly weighted. Run longer, or raise mc.Tempering(rungs=...)."
        )


def nan_remark(chains: Sequence[Chain], sink: Sink) -> Iterator[str]:
    """Warm-up tries absurd points, where overflow makes NaN. Those alone are not worth a warning."""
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
    if any(point.late_nans for point in points) or (sink.count() and all(map(near, names))):
        errors = [term.range_error.__name__ for term in job.model.terms if term.range_error]
        failed = f"was NaN or raised {errors[0]}" if errors else "was NaN"
        yield (
            f"The density {failed} at {sum(point.nans for point in points)} points, such as {show(example)}. They were "
            "rejected, as if it were zero there. If it is, return -np.inf or declare the range in params."
        )
