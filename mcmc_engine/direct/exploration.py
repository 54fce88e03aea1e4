"""Surveys a target wherever it has mass, whether or not a proposal draws there.

On a line this is the search that inversion makes. In more dimensions no grid will do, so it steps away from the
proposal's draws at every scale, and climbs any other mode that a step comes upon.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmc_engine.direct.envelope import maximise
from mcmc_engine.direct.quadrature import hidden_detail
from mcmc_engine.direct.ratios import Pilot, Ratio, least_ratio
from mcmc_engine.direct.survey import FINE_SPACING, LineDensity, grid

_LEAST_POINTS = 200  # What a target that runs in Python is asked for, however few the draws.
_POINTS_TIMES_SPACING = 100  # A grid has about this many points, divided by its spacing.
_TRUSTED_REACH = 1e9  # Further out than so many spreads, a formula's rounding errors can pass for mass.
_LOOPING_REACH = 1e4  # The same for a function of one integer, whose cost may grow with it.
_EVERY_INTEGER = 20  # Within this distance of the centre, divided by the spacing.
_DEPTH = 200.0  # A log-density this far below its top is not examined.
_EDGES, _EDGE_ROUNDS, _EDGE_PARTS = 64, 2, 64
_STEPS = (0.02, 2.0, 1e4)  # Half of the steps lie in each of these two ranges, as multiples of a typical distance.
_VALLEY = 5.0  # How far the log-density must dip between two points for them to be on different modes.


class Survey(NamedTuple):
    """Small parts of the space, each from one of `points` to one of `ends`, which may be the same."""

    points: np.ndarray
    ends: np.ndarray
    shares: np.ndarray  # Of the target's mass. In many dimensions they are low estimates.
    log_ratios: np.ndarray  # Of the target to the proposal, at the points.
    outside: np.ndarray  # Whether the proposal has no density there.
    draws_due: np.ndarray  # How many of the pilot's draws belong there, going by the proposal's density.


def explore(ratio: Ratio, pilot: Pilot, draws: int, *, thorough: bool) -> Survey:
    """The survey for a run of about `draws` evaluations. If `thorough`, it misses no peak that inversion finds."""
    affordable = max(draws, _LEAST_POINTS) if ratio.target.in_python and not thorough else math.inf
    rows = pilot.points.reshape(len(pilot.points), -1)
    whole = (rows == np.round(rows)).all(axis=0) & (np.abs(rows) < 2**52).all(axis=0)
    # Between atoms that are not integers there is nothing to measure, and off a sphere there is no density.
    atoms = ~whole & ((np.diff(np.sort(rows[:512], axis=0), axis=0) == 0).mean(axis=0) > 0.75)
    with np.errstate(all="ignore"):
        radii = np.linalg.norm(rows[:512], axis=1)
        on_sphere = rows.shape[1] > 1 and not whole.all() and np.ptp(radii) < 1e-9 * radii[0]
        if atoms.all() or on_sphere:
            return _nothing(pilot)
        if rows.shape[1] == 1:
            spacing = max(FINE_SPACING, _POINTS_TIMES_SPACING / affordable)
            return _along_line(ratio, pilot, spacing, bool(whole[0]), thorough)
        return _by_steps(ratio, pilot, int(min(affordable, len(rows))), whole, atoms)


def _nothing(pilot: Pilot) -> Survey:
    return Survey(pilot.points[:0], pilot.points[:0], np.empty(0), np.empty(0), np.empty(0, bool), np.empty(0))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, -np.inf)


def _line_grid(ratio: Ratio, drawn: np.ndarray, spacing: float, whole: bool, thorough: bool) -> np.ndarray:
    """Inversion's grid, with more points on the proposal's own scale and in the widest gaps between its draws."""
    low, high = ratio.target.low.item(), ratio.target.high.item()
    centre, spread = ratio.proposal.centre.item(), ratio.proposal.spread.item()
    gaps = np.diff(drawn)
    neighbourhood = np.convolve(gaps, np.ones(17))[8:-8]
    widest = np.argsort(np.nan_to_num(-gaps / neighbourhood))[: int(0.2 / spacing) + 4]
    parts = [
        grid((low, high), spacing),
        centre + spread * np.sinh(np.arange(-14, 14, 2 * spacing)),
        drawn[:: math.ceil(len(drawn) * spacing)],
        drawn[-1:],
        drawn[widest] + gaps[widest] / 2,
    ]
    reach = math.inf if thorough else _TRUSTED_REACH * max(spread, 1)
    if whole:
        near = np.arange(-_EVERY_INTEGER // spacing, _EVERY_INTEGER // spacing)
        parts += [centre + near, np.array([low, high, drawn[0] - 1, drawn[-1] + 1, drawn[-1] + 2])]
        reach = _TRUSTED_REACH if ratio.target.takes_arrays else _LOOPING_REACH
        reach = min(max(reach, 2 * (drawn[-1] - drawn[0])), 2.0**52)
    x = np.concatenate(parts)
    x = x[np.isfinite(x) & (np.abs(x) <= abs(centre) + reach)]
    return np.unique(np.round(x) if whole else x)


def _along_line(ratio: Ratio, pilot: Pilot, spacing: float, whole: bool, thorough: bool) -> Survey:
    proposal, drawn = ratio.proposal, np.sort(pilot.points.ravel()).astype(float)

    def as_points(x: np.ndarray) -> np.ndarray:
        return (np.round(x) if whole else x).astype(proposal.dtype, copy=False).reshape(-1, *proposal.shape)

    def target(x: np.ndarray) -> np.ndarray:
        values = ratio.target(as_points(x), lenient=True)
        return values if least == -np.inf else np.where(np.round(x) < least, np.nan, values)

    def with_more(table: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The table's rows are x, the target's log-density and the proposal's, in the order of x."""
        x = np.unique(as_points(x))
        places = np.searchsorted(table[0], x)
        new = table[0, np.minimum(places, table.shape[1] - 1)] != x
        if not new.any():
            return table
        columns = [x[new], line.finite(x[new]), proposal.densities(as_points(x[new]))]
        return np.insert(table, places[new], columns, axis=1)

    x = _line_grid(ratio, drawn, spacing, whole, thorough)
    raw = ratio.target(as_points(x), lenient=True)
    least = min(ratio.target.first_of_table(x[~np.isnan(raw)]), drawn[0]) if whole else -np.inf
    line = LineDensity(target, x, np.where(x < least, np.nan, raw))
    if line.top == -np.inf:
        return _nothing(pilot)
    relevant = np.flatnonzero((line.values >= line.top - _DEPTH) | ((line.x >= drawn[0]) & (line.x <= drawn[-1])))
    kept = slice(max(relevant[0] - 1, 0), relevant[-1] + 2)
    x, log_target = line.x[kept], line.values[kept]
    if whole:
        x, first = np.unique(np.round(x), return_index=True)
        log_target = log_target[first]
    table = np.stack([x, log_target, proposal.densities(as_points(x))])
    if thorough and not whole:
        table = with_more(table, hidden_detail(line))
    for _ in range(_EDGE_ROUNDS):
        edges = np.flatnonzero(np.diff(table[2] > -np.inf))[:_EDGES]
        table = with_more(table, np.linspace(table[0, edges], table[0, edges + 1], _EDGE_PARTS).ravel())

    x, log_target, log_proposal = table
    reached, ratios = log_proposal > -np.inf, least_ratio(log_target, log_proposal)
    log_proposal = _finite(log_proposal)
    if whole:  # A part is an integer and those after it, up to the next point.
        widths, ends, outside = np.diff(x, append=x[-1] + 1), np.append(x[1:] - 1, x[-1]), ~reached
    else:  # A part lies between two points, and is judged by both, since a single point has no mass.
        widths, ends, outside = np.diff(x), x[1:], ~(reached[:-1] | reached[1:])
        log_target = log_target[:-1] / 2 + log_target[1:] / 2
        log_proposal = np.minimum(log_proposal[:-1], log_proposal[1:])
        x, ratios = x[:-1], ratios[:-1]
    if log_target.max() == -np.inf:
        return _nothing(pilot)
    masses = np.exp(log_target - log_target.max()) * widths
    claims = np.exp(np.minimum(log_proposal - np.median(pilot.log_proposal), _DEPTH)) * widths
    due = claims * _draws_for_each(claims, np.searchsorted(x[1:], drawn, side="right"))
    return Survey(as_points(x), as_points(ends), masses / masses.sum(), ratios, outside, due)


def _draws_for_each(claims: np.ndarray, occupied: np.ndarray) -> float:
    """The draws to a unit of the proposal's mass, which may not be normalised. `occupied` is each draw's part."""
    firsts = np.unique(occupied[:: len(occupied) // 16])
    counts = np.diff(np.searchsorted(occupied, firsts), append=len(occupied))
    return float(np.median(counts / np.add.reduceat(claims[: occupied[-1] + 1], firsts)))


def _steps(rows: np.ndarray, count: int, whole: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Symmetric steps of many lengths. As differences of draws, they keep to any plane that holds all the draws."""
    generator, size = np.random.default_rng(0), rows.shape[1]
    first, second = generator.integers(len(rows), size=(2, count))
    lengths = np.exp(np.interp(generator.uniform(0, 2, count), [0, 1, 2], np.log(_STEPS)))
    steps = np.where(atoms, 0.0, rows[first] - rows[second])
    spreads = np.ptp(rows[:512], axis=0)
    scaled = (rows[1:512] - rows[0]) / np.where(spreads > 0, spreads, 1)
    if np.linalg.matrix_rank(scaled, rtol=1e-9) == size:
        steps[::3] *= generator.integers(size, size=len(steps[::3]))[:, None] == np.arange(size)
    if whole.any():  # Whole multiples, which keep the sum of a multinomial.
        lengths = np.ceil(lengths)
    return steps * lengths[:, None]


def _by_steps(ratio: Ratio, pilot: Pilot, count: int, whole: np.ndarray, atoms: np.ndarray) -> Survey:
    """A Metropolis step from each weighted draw. By detailed balance, a region gains no more mass than it holds."""
    proposal, starts, log_proposal = ratio.proposal, pilot.points[:count], pilot.log_proposal[:count]
    log_target = _finite(ratio.target(starts, lenient=True))
    log_weights = least_ratio(log_target, log_proposal)
    if log_weights.max() == -np.inf:
        return _nothing(pilot)
    weights = np.exp(log_weights - log_weights.max())
    steps = _steps(pilot.points.reshape(len(pilot.points), -1), count, whole, atoms)
    points = (starts + steps.reshape(starts.shape)).astype(proposal.dtype)
    values = _finite(ratio.target(points, lenient=True))
    shares = np.where(weights > 0, weights / weights.sum() * np.exp(np.minimum(values - log_target, 0)), 0)

    densities = np.full(count, -np.inf)
    densities[values > -np.inf] = proposal.densities(points[values > -np.inf])
    due = np.exp(np.minimum(_finite(densities) - log_proposal, 0))
    if not (whole | atoms).any():
        best = starts[log_target.argmax()]
        for mode, value, share in _other_modes(ratio, best, log_target.max(), points, values, densities):
            density = proposal.densities(mode[None])
            points, values, shares = np.append(points, [mode], 0), np.append(values, value), np.append(shares, share)
            densities = np.append(densities, density)
            due = np.append(due, count * share * np.exp(np.minimum(_finite(density) - np.median(log_proposal), 0)))
    return Survey(points, points, shares, least_ratio(values, densities), ~(densities > -np.inf), due)


def _other_modes(
    ratio: Ratio, best: np.ndarray, height: float, points: np.ndarray, values: np.ndarray, densities: np.ndarray
) -> list[tuple[np.ndarray, float, float]]:
    """Modes that a valley parts from the `best` draw, each with its log-density and about its share of the mass."""

    def target(x: np.ndarray) -> np.ndarray:
        return _finite(ratio.target(x, lenient=True))

    def is_apart(x: np.ndarray, heights: np.ndarray) -> np.ndarray:
        return target((x + best) / 2) < np.minimum(heights, height) - _VALLEY

    def log_mass(x: np.ndarray, value: float) -> float:
        """As if the coordinates were independent about x."""
        offsets = np.geomspace(1e-8, 1e3, 60)
        total = value
        for axis in np.diag(ratio.proposal.spread.ravel()):
            along = np.multiply.outer(np.append(offsets, -offsets), axis.reshape(x.shape))
            on_mode = np.minimum.accumulate(np.minimum(target(x + along) - value, 0).reshape(2, -1), axis=1)
            total += np.log(np.sum(np.exp(on_mode) * np.diff(offsets, prepend=0)))
        return total

    apart = np.flatnonzero(values > -np.inf)
    apart = apart[is_apart(points[apart], values[apart])]
    if not len(apart):
        return []
    # The highest, and the highest of those that the proposal favours least.
    neglected = apart[~(densities[apart] > np.median(_finite(densities[apart])))]
    modes = []
    for start in sorted({group[values[group].argmax()] for group in (apart, neglected)}):
        value, mode = maximise(target, points[start], ratio.proposal.spread)
        if is_apart(mode[None], np.array([value]))[0]:
            log_odds = log_mass(mode, value) - log_mass(best, height)
            modes.append((mode, value, float(np.nan_to_num(1 / (1 + np.exp(-log_odds))))))
    return modes
