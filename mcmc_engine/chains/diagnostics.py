"""Finds the elements whose ESS or R-hat falls short, at a cost that does not grow with the length of the run.

ArviZ takes milliseconds for each element. So batch means first screen them all, on a thinned view, and ArviZ then
judges those that did not pass with a wide margin, the worst first.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.view import View
from mcmc_kernels.screen import CENTRED, FOLDED, LOWER_TAIL, UPPER_TAIL, batch_sums

RHAT_LIMIT = 1.01
FEWEST_DRAWS = 8
RELIABLE_ESS = 400  # For R-hat and standard errors to be trusted (Vehtari et al. 2021).

_VIEW_ROWS = 4000  # A chain, unless the ESS asked for needs more.
_BLOCK_VALUES = 4_000_000
_BATCHES = 128  # Over all chains. An ESS from this many has a relative sd of an eighth.
_ESS_MARGIN, _RHAT_MARGIN = 1.6, 0.007
_THINNED_MARGIN = 1.1  # So that the whole trace passes too, although its estimates differ a little from the view's.
_FEWEST_WATCHED_DRAWS = 10  # For each effective draw that is asked of a parameter left out by `keep`.
_MOST_JUDGED = 60
_TAILS = (0.05, 0.95)


class Finding(NamedTuple):
    kind: Literal["stuck", "rhat", "ess"]
    element: str
    value: float  # The chain that is stuck, the R-hat or the ESS.


class _Standard(NamedTuple):
    """Some variables, the draws of them to look at, and what those must reach."""

    view: View
    names: Sequence[str]
    ess: float
    leniency: float = 1.0  # A factor on how far R-hat may exceed 1.


class _Suspect(NamedTuple):
    name: str
    element: int
    standard: _Standard
    ess: float
    rhat: float
    stuck: int  # A chain in which it is wrongly constant, or -1.


def _screen(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough versions of the lesser of bulk and tail ESS, and of split R-hat, for each element."""
    chains, count, size = draws.shape
    batches = 2 * max(min(_BATCHES // (2 * chains), count // 4), 1)
    length = count // batches
    ordered = np.sort(draws[:, :: max(chains * count // 400, 1)].reshape(-1, size).T, axis=1).T
    points = ordered[[int(share * len(ordered)) for share in (_TAILS[0], 0.5, _TAILS[1])]]
    sums = np.zeros((6, chains * batches, size))
    factors = 1 / np.maximum(points[1:] - points[:-1], 1e-300)
    batch_sums(draws, np.ascontiguousarray(np.vstack([points, factors, factors.max(axis=0)])), sums[:4], sums[4:])

    halves = sums.reshape(6, 2 * chains, -1, size).sum(axis=2) / (length * batches // 2)
    means = halves.sum(axis=1) / (2 * chains)
    variances = np.vstack([means[4:], means[[LOWER_TAIL, UPPER_TAIL]]]) - means[:4] ** 2
    variances[variances < 1e-12] = np.nan  # A constant series says nothing, and fmin and fmax pass over it.
    between = np.einsum("sbe,sbe->se", sums[:4], sums[:4]) / (length**2 * chains * batches) - means[:4] ** 2
    ess = (chains * batches - 1) * variances / np.maximum(between, 1e-300)
    spread = ((halves[:2] - means[:2, None]) ** 2).sum(axis=1) / (2 * chains - 1)
    within = np.maximum(variances[:2] - spread * (1 - 0.5 / chains), 1e-300)
    rhat = np.sqrt(1 - 2 / count + spread / within)
    return np.fmin.reduce(ess[[CENTRED, LOWER_TAIL, UPPER_TAIL]]), np.fmax(rhat[CENTRED], rhat[FOLDED])


def _stuck_chains(draws: np.ndarray, must_move: np.ndarray) -> np.ndarray:
    """For each element, a chain in which it wrongly never changes, or -1. ArviZ gives such a chain a large ESS."""
    stuck = np.full(draws.shape[2], -1)
    still = draws[:, 0] == draws[:, -1]
    if still.any():
        still &= (draws == draws[:, :1]).all(axis=1)
        apart = still.all(axis=0) & (draws[:, 0] != draws[0, 0]).any(axis=0)
        stuck = np.where(apart | (must_move & still.any(axis=0)), still.argmax(axis=0), -1)
    return stuck


def _blocks(standard: _Standard, width: int) -> Iterator[list[tuple[str, range]]]:
    """All the elements, `width` at a time. Small variables share a block, since each block has a fixed cost."""
    block, vacant = [], width
    for name in standard.names:
        rest = range(len(standard.view.elements(name)))
        while rest:
            taken = rest[:vacant]
            block.append((name, taken))
            rest, vacant = rest[vacant:], vacant - len(taken)
            if not vacant:
                yield block
                block, vacant = [], width
    if block:
        yield block


def _must_move(view: View, name: str, run: range) -> np.ndarray:
    job = view.job
    if name not in job.model.space.continuous or name in job.plan.exact:
        return np.zeros(len(run), bool)
    return job.model.params[name].varies.ravel()[:: view.elements(name).step][run.start : run.stop]


def _repeats(view: View, name: str, run: range) -> np.ndarray:
    params = view.job.model.params
    if name not in params:
        return np.zeros(len(run), bool)
    return params[name].repeats.ravel()[:: view.elements(name).step][run.start : run.stop]


def _suspects(standard: _Standard) -> Iterator[_Suspect]:
    view, goal = standard.view, standard.ess
    for block in _blocks(standard, max(_BLOCK_VALUES // (len(view.chains) * len(view.draws)), 1)):
        parts = [view.read(name, elements=slice(run.start, run.stop)) for name, run in block]
        draws = np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2), float)
        must_move = np.concatenate([_must_move(view, name, run) for name, run in block])
        (ess, rhat), stuck = _screen(draws), _stuck_chains(draws, must_move)
        highest = 1 + min(_RHAT_MARGIN * standard.leniency, 15 / goal)
        doubtful = (ess < _ESS_MARGIN * goal) | (rhat > highest) | (stuck >= 0)
        doubtful &= ~np.concatenate([_repeats(view, name, run) for name, run in block])
        elements = [(name, element) for name, run in block for element in run] if doubtful.any() else []
        for i in np.flatnonzero(doubtful).tolist():
            yield _Suspect(*elements[i], standard, np.fmin(ess[i], np.inf), np.fmax(rhat[i], 1.0), stuck[i])


def _judged(job: Job) -> list[str]:
    """Labels that were summed out are drawn afresh each time, so they mix as well as the rest."""
    return [name for name in job.keep if not (job.plan.marginal and name in job.model.space.integers)]


def rough_ess(chains: Sequence[Chain], sink: Sink) -> float:
    """The least of any element, by the screen alone, which can see no more than about the draws in its view."""
    with np.errstate(all="ignore"):
        standard = _Standard(View(chains, sink, _VIEW_ROWS, whole=False), _judged(chains[0].job), np.inf)
        return min((_bounded_ess(suspect, len(chains)) for suspect in _suspects(standard)), default=np.nan)


def _bounded_ess(suspect: _Suspect, chains: int) -> float:
    """Batch means cannot give an ESS far below the number of batches, but R-hat can."""
    bound = 2 * chains / (suspect.rhat**2 - 1) if suspect.rhat > 1.1 else np.inf
    return min(suspect.ess, max(bound, chains))


def _label(suspect: _Suspect) -> str:
    return suspect.standard.view.label(suspect.name, suspect.element)


def _judge(suspect: _Suspect) -> Iterator[Finding]:
    from arviz_stats.base import array_stats

    view, _, goal, leniency = suspect.standard
    draws = view.read(suspect.name, elements=slice(suspect.element, suspect.element + 1))[..., 0].astype(float)
    margin = _THINNED_MARGIN if view.draws.step > 1 else 1.0
    halves = draws if len(draws) > 1 else draws[0, : draws.size // 2 * 2].reshape(2, -1)
    rhat = float(array_stats.rhat(halves)) if suspect.rhat > 1 + _RHAT_MARGIN / 2 else suspect.rhat
    if not np.isfinite(rhat):
        rhat = suspect.rhat
    if rhat > 1 + leniency * (RHAT_LIMIT - 1) / margin:
        yield Finding("rhat", _label(suspect), rhat)
    if suspect.ess < 2 * _ESS_MARGIN * goal or suspect.rhat > 1 + 15 / goal:
        ess = float(np.fmin(array_stats.ess(draws, method="bulk"), array_stats.ess(draws, method="tail", prob=_TAILS)))
        if ess < goal * margin:
            yield Finding("ess", _label(suspect), ess)


def _standards(chains: Sequence[Chain], sink: Sink, goal: float) -> Iterator[_Standard]:
    job, rows = chains[0].job, max(_VIEW_ROWS, int(8 * goal / len(chains)))
    yield _Standard(View(chains, sink, rows, whole=False), _judged(job), goal)
    if not job.watched:
        return
    view = View(chains, sink, rows)
    if len(view.draws) >= FEWEST_DRAWS:
        if len(view.draws) == sink.count():
            yield _Standard(view, list(job.watched), goal)
        else:  # Fewer draws can show only a smaller ESS, and their R-hat is noisier.
            ess = min(goal, len(view.chains) * len(view.draws) / _FEWEST_WATCHED_DRAWS)
            yield _Standard(view, list(job.watched), ess, max(RELIABLE_ESS / ess, 1.0))


def _shortfall(suspect: _Suspect) -> float:
    return max(suspect.standard.ess / suspect.ess, (suspect.rhat - 1) / (0.01 * suspect.standard.leniency))


def examine(chains: Sequence[Chain], sink: Sink, goal: float, *, most: int, rough: bool = False) -> list[Finding]:
    """Up to `most` ways in which the draws fall short. If `rough`, a clear failure is reported on the screen's word."""
    with np.errstate(all="ignore"):
        suspects = [suspect for standard in _standards(chains, sink, goal) for suspect in _suspects(standard)]
        suspects.sort(key=_shortfall, reverse=True)
        found = [Finding("stuck", _label(item), item.stuck) for item in suspects if item.stuck >= 0][:most]
        worst = min(suspects, key=lambda item: item.ess / item.standard.ess, default=None)
        if rough and worst and worst.ess < 0.6 * worst.standard.ess:
            return [Finding("ess", _label(worst), _bounded_ess(worst, len(chains)))]
        judged = (finding for item in suspects[:_MOST_JUDGED] if item.stuck < 0 for finding in _judge(item))
        return found + list(islice(judged, most - len(found)))
