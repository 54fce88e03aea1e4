"""Finds a chain that ended warm-up somewhere that no chain ever came back to.

R-hat forgives that once the run is long enough, although those draws still bias every tail and variance.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.view import View, view_stride

_ROWS, _LATE_ROWS = 2048, 32  # A chain. The late ones, from its last eighth, show where the chains have settled.
_MOST_ELEMENTS = 64  # Of each parameter.
_SHORTEST_STAY = 20  # Draws. A long tail also has brief excursions,
_FAR_BELOW = 10.0  # but not to a log-density this much lower.
_FAINT = -5.0  # The log of a share of the mass.


class Escape(NamedTuple):
    chain: int
    draw: int  # By which it had left.
    faint: bool  # Whether what it left holds next to none of the mass.


def _series(view: View, rows: slice) -> np.ndarray:
    """The log-density, or zeros if there is none, and then some continuous elements: as (chain, draw, series)."""
    model = view.job.model
    log_density = view.statistic("lp", rows) if model.terms else np.zeros((len(view.chains), len(view.draws[rows]), 1))
    spaced = {name: view_stride(len(view.elements(name)), _MOST_ELEMENTS) for name in model.space.continuous}
    return np.concatenate(
        [log_density, *(view.read(name, rows, slice(0, None, step)) for name, step in spaced.items())], 2
    )


def _log_mass(rows: np.ndarray, varying: np.ndarray) -> float:
    """Up to a constant, for a mode that is about normal."""
    return rows[:, 0].mean() + np.log(rows[:, 1:].std(axis=0)[varying]).sum()


def _escapes(view: View, late: np.ndarray) -> Iterator[Escape]:
    least, most = late.min(axis=0), late.max(axis=0)
    width = np.where(most > least, most - least, np.inf)
    low, high = least - width, most + width
    low[0], high[0] = least[0] - (most[0] - least[0]) - _FAR_BELOW, np.inf
    first = _series(view, slice(1))[:, 0]
    if not np.any((first < low) | (first > high)):
        return
    series = _series(view, slice(None))
    outside = (series < low) | (series > high)
    stays = outside.argmin(axis=1)  # By chain and series.
    lasting = (stays * view.draws.step >= _SHORTEST_STAY) & (stays > 1)
    lasting[:, 0] = True
    never_again = outside.sum(axis=(0, 1)) <= 1.1 * stays.sum(axis=0)  # It may linger at the edge as it leaves.
    for chain in np.flatnonzero((stays * lasting * never_again).any(axis=1)):
        stay = (stays[chain] * lasting[chain] * never_again).max()
        varying, before = np.isfinite(width[1:]), series[chain, :stay]
        faint = bool(stays[chain, 0]) and stay < _SHORTEST_STAY
        if not faint and view.job.model.terms:
            faint = _log_mass(before, varying) - _log_mass(late, varying) < _FAINT
        yield Escape(view.chains[chain].index, view.draws[stay], faint)


def find_escapes(chains: Sequence[Chain], sink: Sink) -> list[Escape]:
    view = View(chains, sink, _ROWS)
    eighth = len(view.draws) // 8
    if eighth < 4:
        return []
    with np.errstate(all="ignore"):
        late = _series(view, slice(-eighth, None, view_stride(eighth, _LATE_ROWS)))
        return list(_escapes(view, late.reshape(-1, late.shape[2])))
