"""Finds the elements whose ESS or R-hat falls short, at a cost that does not grow with the length of the run.

ArviZ takes milliseconds for each element. So batch means first screen them all, on a thinned view, and ArviZ then
judges those that did not pass with a wide margin, the worst first.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_kernels.screen import CENTRED, FOLDED, LOWER_TAIL, UPPER_TAIL, batch_sums

RHAT_LIMIT = 1.01
FEWEST_DRAWS = 8

_VIEW_ROWS = 4000  # A chain, unless the ESS asked for needs more.
_BLOCK_VALUES = 4_000_000
_BATCHES = 128  # Over all chains. An ESS from this many has a relative sd of an eighth.
_ESS_MARGIN, _RHAT_MARGIN = 1.6, 0.007
_THINNED_MARGIN = 1.1  # So that the whole trace passes too, although its estimates differ a little from the view's.
_MOST_JUDGED = 60
_TAILS = (0.05, 0.95)


class Finding(NamedTuple):
    kind: Literal["stuck", "rhat", "ess"]
    element: str
    value: float  # The chain that is stuck, the R-hat or the ESS.


class _Suspect(NamedTuple):
    name: str
    offset: int
    ess: float
    rhat: float
    stuck: int  # A chain in which it is wrongly constant, or -1.


def view_stride(draws: int, rows: int = _VIEW_ROWS) -> int:
    return max(-(-draws // rows), 1)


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
    if (still := draws[:, 0] == draws[:, -1]).any():
        still &= (draws == draws[:, :1]).all(axis=1)
        apart = still.all(axis=0) & (draws[:, 0] != draws[0, 0]).any(axis=0)
        stuck = np.where(apart | (must_move & still.any(axis=0)), still.argmax(axis=0), -1)
    return stuck


def _blocks(job: Job, width: int) -> Iterator[list[tuple[str, range]]]:
    """All the elements, `width` at a time. Small variables share a block, since each block has a fixed cost."""
    block, room, shapes = [], width, job.model.shapes()
    for name in job.keep:
        rest = range(math.prod(shapes[name][0]))
        while rest:
            block.append((name, taken := rest[:room]))
            rest, room = rest[room:], room - len(taken)
            if not room:
                yield block
                block, room = [], width
    if block:
        yield block


def _suspects(job: Job, sink: Sink, chains: int, stride: int, goal: float) -> Iterator[_Suspect]:
    sampled = set(job.model.space.continuous) - set(job.plan.exact)
    for block in _blocks(job, max(_BLOCK_VALUES * stride // (chains * sink.count()), 1)):
        parts = [sink.read((POSTERIOR, name), stride, slice(run.start, run.stop)) for name, run in block]
        draws = np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2), float)
        must_move = [
            job.model.params[name].varies.ravel()[run.start : run.stop] if name in sampled else np.zeros(len(run), bool)
            for name, run in block
        ]
        (ess, rhat), stuck = _screen(draws), _stuck_chains(draws, np.concatenate(must_move))
        doubtful = (ess < _ESS_MARGIN * goal) | (rhat > 1 + min(_RHAT_MARGIN, 15 / goal)) | (stuck >= 0)
        elements = [(name, offset) for name, run in block for offset in run] if doubtful.any() else []
        for i in np.flatnonzero(doubtful).tolist():
            yield _Suspect(*elements[i], np.fmin(ess[i], np.inf), np.fmax(rhat[i], 1.0), stuck[i])


def _element(job: Job, suspect: _Suspect) -> str:
    shape, labels = job.model.shapes()[suspect.name][0], job.model.labels
    axes, index = labels.axes(suspect.name, shape), np.unravel_index(suspect.offset, shape)
    along = [str(labels.coords[axis][i] if axis in labels.coords else i) for axis, i in zip(axes, index, strict=True)]
    return f"{suspect.name}[{', '.join(along)}]" if along else suspect.name


def _judge(job: Job, sink: Sink, suspect: _Suspect, stride: int, goal: float) -> Iterator[Finding]:
    from arviz_stats.base import array_stats

    draws = sink.read((POSTERIOR, suspect.name), stride, slice(suspect.offset, suspect.offset + 1))[..., 0].astype(
        float
    )
    margin = _THINNED_MARGIN if stride > 1 else 1.0
    halves = draws if len(draws) > 1 else draws[0, : draws.size // 2 * 2].reshape(2, -1)
    rhat = float(array_stats.rhat(halves)) if suspect.rhat > 1 + _RHAT_MARGIN / 2 else suspect.rhat
    if (rhat := rhat if np.isfinite(rhat) else suspect.rhat) > 1 + (RHAT_LIMIT - 1) / margin:
        yield Finding("rhat", _element(job, suspect), rhat)
    if suspect.ess < 2 * _ESS_MARGIN * goal or suspect.rhat > 1 + 15 / goal:
        ess = float(np.fmin(array_stats.ess(draws, method="bulk"), array_stats.ess(draws, method="tail", prob=_TAILS)))
        if ess < goal * margin:
            yield Finding("ess", _element(job, suspect), ess)


def examine(job: Job, sink: Sink, goal: float, *, most: int, rough: bool = False) -> list[Finding]:
    """Up to `most` ways in which the draws fall short. If `rough`, a clear failure is reported on the screen's word."""
    chains = len(job.starts)
    stride = view_stride(sink.count(), max(_VIEW_ROWS, int(8 * goal / chains)))
    with np.errstate(all="ignore"):
        suspects = sorted(
            _suspects(job, sink, chains, stride, goal), key=lambda s: -max(goal / s.ess, (s.rhat - 1) / 0.01)
        )
        found = [Finding("stuck", _element(job, item), item.stuck) for item in suspects if item.stuck >= 0][:most]
        if rough and suspects and (worst := min(suspects, key=lambda item: item.ess)).ess < 0.6 * goal:
            # Batch means cannot give an ESS far below the number of batches, but R-hat can.
            bound = 2 * chains / (worst.rhat**2 - 1) if worst.rhat > 1.1 else np.inf
            return [Finding("ess", _element(job, worst), min(worst.ess, max(bound, chains)))]
        judged = (
            finding
            for item in suspects[:_MOST_JUDGED]
            if item.stuck < 0
            for finding in _judge(job, sink, item, stride, goal)
        )
        return found + list(islice(judged, most - len(found)))
