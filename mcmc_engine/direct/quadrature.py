"""The CDF of an unnormalised log-density, by adaptive Gauss-Lobatto quadrature over its survey."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from mcmc_engine.direct.survey import Limits, LineDensity
from mcmc_engine.errors import ModelError

Pole = tuple[float, float]  # An end of the support, and the power of the distance from it that the density follows.

_NEGLIGIBLE, _TOLERANCE = 1e-18, 1e-14  # Shares of the whole mass, in one cell.
_REMOTE = 1e60  # Mass beyond here is taken to go on for ever, since a formula may end only by overflowing.
_ROUNDS, _MOST_CELLS = 60, 200_000
_SEARCH_ROUNDS, _MOST_SEARCHED_CELLS = 12, 20_000  # Enough to resolve any peak that a node can notice.

# Lobatto's rule includes the ends, so a jump cannot hide between an end and the first node.
_POLYNOMIAL = legendre.Legendre.basis(5)
_ROOTS = np.concatenate([[-1], _POLYNOMIAL.deriv().roots().real, [1]])
_NODES, _WEIGHTS = (_ROOTS + 1) / 2, 1 / (30 * _POLYNOMIAL(_ROOTS) ** 2)


def halfway(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A point between the two: the middle, or the middle in the order of floats if they are of unlike sizes."""
    ranks = [np.sign(x).astype(np.int64) * np.abs(x).view(np.int64) for x in (left, right)]
    rank = (ranks[0] >> 1) + (ranks[1] >> 1) + (ranks[0] & ranks[1] & 1)
    alike = right - left < 3 * np.minimum(np.abs(left), np.abs(right))
    return np.where(alike, left + (right - left) / 2, np.sign(rank) * np.abs(rank).view(float))


class _Cells(NamedTuple):
    """Intervals in order, with their masses, and the left ends of any others whose masses have not settled."""

    starts: np.ndarray
    stops: np.ndarray
    masses: np.ndarray
    unsettled: np.ndarray


def _bounds(line: LineDensity) -> tuple[np.ndarray, float]:
    """About the most mass that lies between each two points of the line, and the least in all."""
    density, widths = np.exp(line.values - line.top), np.diff(line.x)
    return np.maximum(density[:-1], density[1:]) * widths, (np.minimum(density[:-1], density[1:]) * widths).sum()


def _mass(line: LineDensity, poles: Sequence[Pole], left: np.ndarray, right: np.ndarray) -> np.ndarray:
    offsets = np.multiply.outer(_NODES, right - left)
    nodes = np.minimum(left + offsets, right)
    values = line(nodes)
    for end, power in poles:
        if power and end:  # Beside a pole, even the rounding of a node changes the density.
            values += power * np.log((left - end + offsets) / (nodes - end))
    with np.errstate(over="ignore"):
        return np.einsum("i...,i", np.exp(values, out=values), _WEIGHTS) * (right - left)


def _refine(line: LineDensity, poles: Sequence[Pole], rounds: int, most_cells: int) -> _Cells:
    """Halve the cells that hold any mass, until halving changes nothing or a limit is reached."""
    rough, least = _bounds(line)
    live = rough > _NEGLIGIBLE * least
    left, right = line.x[:-1][live], line.x[1:][live]
    whole, settled, done = _mass(line, poles, left, right), 0.0, []
    for _ in range(rounds):
        middle = left + (right - left) / 2
        first, second = _mass(line, poles, left, middle), _mass(line, poles, middle, right)
        mass = first + second
        # Rounding, of the log-density and of the nodes, sets a limit on what halving can achieve.
        # A steep cell gets no allowance for the second, which would swamp the density at its lower end.
        slope = np.abs(first - second)
        nodes = np.where(slope < 0.05 * mass, 2 * slope * np.spacing(np.abs(middle)) / (right - left), 0)
        noise = 8 * line.noise * mass + nodes
        good = np.abs(mass - whole) <= _TOLERANCE * (settled + mass.sum()) + noise
        good |= (middle == left) | (middle == right)
        done.append(np.stack([left, right, mass])[:, good])
        settled += mass[good].sum()
        split = ~good
        whole = np.concatenate([first[split], second[split]])
        left, right = np.concatenate([left[split], middle[split]]), np.concatenate([middle[split], right[split]])
        if not 0 < len(left) <= most_cells:
            break
    cells = np.hstack(done)
    starts, stops, masses = cells[:, np.argsort(cells[0])]
    return _Cells(starts, stops, masses, left)


def hidden_detail(line: LineDensity) -> np.ndarray:
    """Further points, wherever quadrature finds that the density does more than the line's own points show."""
    with np.errstate(invalid="ignore"):
        cells = _refine(line, [], _SEARCH_ROUNDS, _MOST_SEARCHED_CELLS)
    ends = np.concatenate([cells.starts, cells.unsettled])
    return ends[line.x[np.searchsorted(line.x, ends)] != ends]


class Integral:
    """Called on points from `knots[0]` to `knots[-1]`, gives the CDF. `levels` is its value at the knots."""

    def __init__(self, line: LineDensity, support: Limits) -> None:
        self._line = line
        x, values = line.x, line.values - line.top
        self._poles = [
            self._pole(end, x[near], values[near]) for end, near in zip(support, ([0, 1], [-1, -2]), strict=True)
        ]
        ends = [
            math.exp(values[near]) * abs(x[near] - end) / (1 + power) if math.isfinite(end) else 0.0
            for (end, power), near in zip(self._poles, (0, -1), strict=True)
        ]
        rough, least = _bounds(line)
        for end, remote in zip(support, (x[1:] < -_REMOTE, x[:-1] > _REMOTE), strict=True):
            if math.isinf(end) and rough[remote].sum() > 1e-12 * least:
                raise ModelError(
                    f"log_density does not fall fast enough towards {end} to have a finite integral. Check it, or "
                    "pass support=(low, high)."
                )
        self._starts, self._stops, masses, unsettled = _refine(line, self._poles, _ROUNDS, _MOST_CELLS)
        if len(unsettled):
            raise ModelError(
                f"log_density is too rough near {np.median(unsettled):.6g} to integrate to 10 digits. Pass a cdf or a "
                "narrower support, or use rejection."
            )
        self._total = masses.sum() + sum(ends)
        if not self._total > 0:
            raise ModelError("log_density is too narrow to integrate in floating point. Shift or rescale its argument.")
        self._below = (ends[0] + np.cumsum(masses) - masses) / self._total
        self.knots = np.append(self._starts, self._stops[-1])
        self.levels = np.append(self._below, 1 - ends[1] / self._total)

    @staticmethod
    def _pole(end: float, x: np.ndarray, values: np.ndarray) -> Pole:
        if not (math.isfinite(end) and np.isfinite(values).all()) or values[0] < values[1] + 1e-6:
            return end, 0.0
        power = (values[0] - values[1]) / math.log((x[0] - end) / (x[1] - end))
        if power <= -1 + 1e-9:
            raise ModelError(f"log_density rises too fast towards {end} to have a finite integral.")
        return end, power

    def __call__(self, x: np.ndarray) -> np.ndarray:
        cell = np.maximum(np.searchsorted(self._starts, x, side="right") - 1, 0)
        within = _mass(self._line, self._poles, self._starts[cell], np.minimum(x, self._stops[cell]))
        return self._below[cell] + within / self._total
