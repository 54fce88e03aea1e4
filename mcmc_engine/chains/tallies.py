"""Adds up the events that a run's method counts, and asks the method what follows from them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sightings import OBSTRUCTION_KINDS, Sighting
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.tables import STATS
from mcmc_engine.chains.view import View, view_stride
from mcmc_engine.errors import show
from mcmc_engine.methods.events import Event, RunSummary, Tally

_POINTS_KEPT = 96
_LOCATING_ROWS, _LOCATED_ELEMENTS = 100, 32
_APART = 0.15  # From the median, as a share of the draws.


def _cells(chain: Chain, event: Event) -> list[np.ndarray]:
    return [counter.cell for counter in chain.step.counters if counter.event is event]


class Tallies:
    """A count covers the draws that the present sampler has made, and that are still in the posterior."""

    def __init__(self, chains: Sequence[Chain], sink: Sink) -> None:
        self._chains, self._sink = chains, sink
        events = (counter.event for counter in chains[0].step.counters)
        self._points = {event: deque[np.ndarray](maxlen=_POINTS_KEPT) for event in events}

    def note(self, sightings: Sequence[Sighting]) -> None:
        """From any thread."""
        for event, points in self._points.items():
            if event.obstruction is not None:
                kind = OBSTRUCTION_KINDS[event.obstruction]
                points.extend([sighting.values for sighting in sightings if sighting.kind is kind])

    def allow_stop(self) -> bool:
        return all(event.allows_stop(tally) for event, tally in self._tallies())

    @property
    def may_show_bias(self) -> bool:
        return any(event.biases for event in self._points)

    def show_bias(self) -> bool:
        return any(event.biases and any(tally.counts) for event, tally in self._tallies())

    def notes(self) -> list[str]:
        """For the progress bar."""
        totals = (
            (event, sum(int(cell) for chain in self._chains for cell in _cells(chain, event))) for event in self._points
        )
        return [f"{event.plural} {total:,}" for event, total in totals if event.plural]

    def are_hopeless(self) -> bool:
        return any(event.is_hopeless(tally) for event, tally in self._tallies())

    def warnings(self, falls_short: bool) -> Iterator[str]:
        for event, tally in self._tallies():
            run = RunSummary(self._chains[0].job.model, falls_short, partial(self._locate, event))
            if warning := event.warning(tally, run):
                yield warning

    def forget(self, draws: int) -> None:
        """Take off the events of the posterior's first draws, which are about to become warm-up."""
        if draws == self._sink.count():
            for points in self._points.values():
                points.clear()
        for event, _ in self._tallies():
            if event.statistic is None:
                continue
            marks = self._sink.read((STATS, event.statistic), range(draws))
            for chain, own in zip(self._chains, marks, strict=True):
                first_counted = max(chain.earlier_draws - self._sink.discarded, 0)
                _take_off(_cells(chain, event), int(own[first_counted:].sum()))

    def _tallies(self) -> Iterator[tuple[Event, Tally]]:
        # A chain whose draws are all an earlier sampler's says nothing about this one.
        chains = [chain for chain in self._chains if chain.draws > chain.earlier_draws or not chain.draws]
        if not chains:
            return
        steps = [(chain.draws - max(self._sink.discarded, chain.earlier_draws)) * chain.job.thin for chain in chains]
        for event in self._points:
            yield event, Tally([sum(map(int, _cells(chain, event))) for chain in chains], steps)

    def _locate(self, event: Event) -> str:
        return _where(View(self._chains, self._sink, _LOCATING_ROWS), list(self._points[event]))


def _take_off(cells: Iterable[np.ndarray], count: int) -> None:
    for cell in cells:
        taken = min(count, int(cell))
        cell -= taken
        count -= taken


def _where(view: View, points: Sequence[np.ndarray]) -> str:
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
