"""Finds where a density on the real line has its mass, by looking at every scale and closing in on each peak."""

import math
from functools import partial

import numpy as np

from mcmc_engine.direct.pointwise import FunctionKind, OnPoints, PointFunction, Pointwise
from mcmc_engine.errors import ModelError, warn
from mcmc_engine.threads import cached_property

Limits = tuple[float, float]

FARTHEST, _NEAREST = 1e100, 1e-300
FINE_SPACING = 0.005
_ORDINARY = (1e-6, 1e9)  # The distances from an anchor that get the fine grid.
_PEAKS, _ZOOMS, _FLAT = 500, 40, 0.01
_NEGLIGIBLE = 30.0
_MOST_NOISE = 1e-6  # More than this is no longer rounding, but part of the density.


def check_support(support: Limits) -> Limits:
    try:
        low, high = map(float, support)
    except (TypeError, ValueError):
        low = high = math.nan
    if not np.nextafter(low, high) < high or not (low < FARTHEST and high > -FARTHEST):
        raise ValueError(f"support must be a pair (low, high) with low < high; got {support!r}.")
    return low, high


def grid(support: Limits, spacing: float) -> np.ndarray:
    """Points inside the support, whose relative distance from 0, or from the nearer end, grows by about `spacing`."""
    low, high = max(support[0], -FARTHEST), min(support[1], FARTHEST)
    ordinary = np.geomspace(*_ORDINARY, int(math.log(_ORDINARY[1] / _ORDINARY[0]) / spacing))
    sparse = np.geomspace(_NEAREST, FARTHEST, int(min(1300, 20 / spacing)))
    distances = np.concatenate([ordinary, sparse[(sparse < _ORDINARY[0]) | (sparse > _ORDINARY[1])]])
    parts = [np.zeros(1), distances, -distances]
    for end, inward in ((support[0], 1), (support[1], -1)):
        if math.isfinite(end) and end:
            parts.append(end + inward * np.append(distances, np.spacing(abs(end)) * 2.0 ** np.arange(30)))
    if math.isfinite(support[1] - support[0]):
        parts.append(np.linspace(low, high, int(10 / spacing)))
    points = np.unique(np.concatenate(parts))
    return points[(points > support[0]) & (points < support[1]) & (np.abs(points) <= FARTHEST)]


def on_line(function: PointFunction, label: str, kind: FunctionKind, support: Limits) -> Pointwise:
    """The function, tried at points of many scales, the most ordinary first."""
    points = grid(support, 2.0)
    ordinary = points[np.argsort(np.abs(np.log10(np.abs(points) + 1e-300) + 0.3), kind="stable")[:24]]
    middle = np.linspace(*support, 7)[1:-1] if math.isfinite(support[1] - support[0]) else np.empty(0)
    return Pointwise(function, label, np.concatenate([middle, ordinary, points[[0, -1]]]), kind=kind)


class LineDensity:
    """A log-density on the real line, and its values at points that bracket and resolve every peak that was found.

    `function` gives NaN where the log-density raises. The search starts from its values `raw` at the sorted points `x`.
    """

    def __init__(self, function: OnPoints, x: np.ndarray, raw: np.ndarray) -> None:
        self._function = function
        self.x, self.values = self._close_in(x, np.where(np.isfinite(raw), raw, -np.inf))
        self.top = self.values.max()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The log-density relative to its top. Where it is NaN, overflows or raises, there is no density."""
        return self.finite(x) - self.top

    def finite(self, x: np.ndarray) -> np.ndarray:
        """The log-density, or -inf where it is not finite."""
        values = self._function(x.ravel()).reshape(x.shape)
        return np.where(np.isfinite(values), values, -np.inf)

    def _close_in(self, x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = np.concatenate([values[:1], values, values[-1:]])
        before, after = padded[:-2], padded[2:]
        peaks = np.flatnonzero((values >= np.maximum(before, after)) & (values > np.minimum(before, after) + _FLAT))
        peaks = peaks[np.argsort(-values[peaks], kind="stable")[:_PEAKS]]
        left, centre, right = x[np.maximum(peaks - 1, 0)], x[peaks], x[np.minimum(peaks + 1, len(x) - 1)]
        all_x, all_values = [x], [values]
        for _ in range(_ZOOMS):
            if not len(centre):
                break
            points = np.hstack([np.linspace(left, centre, 8, False, axis=1), np.linspace(centre, right, 9, axis=1)])
            found = self.finite(points)
            all_x.append(points.ravel())
            all_values.append(found.ravel())
            around = np.clip(found.argmax(axis=1)[:, None] + np.arange(-1, 2), 0, 16)
            points, found = np.take_along_axis(points, around, 1), np.take_along_axis(found, around, 1)
            steep = (found[:, 1] > found.min(axis=1) + _FLAT) & (np.diff(points, axis=1) > 0).all(axis=1)
            left, centre, right = points[steep].T
        x, first = np.unique(np.concatenate(all_x), return_index=True)
        return x, np.concatenate(all_values)[first]

    @cached_property
    def noise(self) -> float:
        """The rounding error in the log-density, as in a sum over many data: what is left in its fourth differences."""
        widths = np.diff(self.x)
        mass = np.cumsum(np.exp(np.minimum(self.values[:-1], self.values[1:]) - self.top) * widths)
        cells = np.searchsorted(mass, np.linspace(0.05, 0.95, 12) * mass[-1])
        steps = np.maximum(2.0 ** np.floor(np.log2(widths[cells]) - 12), 2 * np.spacing(np.abs(self.x[cells])))
        with np.errstate(invalid="ignore"):
            differences = np.diff(self(self.x[cells, None] + steps[:, None] * np.arange(12)), 4)
        return min(float(np.median(np.nan_to_num(differences, posinf=0, neginf=0).std(axis=1))) / 8, _MOST_NOISE)


class SurveyedDensity(LineDensity):
    """The `LineDensity` of a user's log-density, which must have mass in the support."""

    def __init__(self, function: Pointwise, support: Limits, spacing: float) -> None:
        x = grid(support, spacing)
        raw = function(x, lenient=True)
        if not np.isfinite(raw).any():
            raise ModelError(
                f"log_density is not finite at any of the {len(x):,} points tried. Pass support=(low, high) around "
                "its mass, and compute it in logs so that it does not underflow."
            )
        super().__init__(partial(function, lenient=True), x, raw)
        # Overflow and NaN far from the mass are harmless, as is a pole. A stretch of them beside it is not.
        beside = np.convolve(np.isfinite(raw) & (raw > self.top - _NEGLIGIBLE), np.ones(3), "same") > 0

        def in_stretches(chosen: np.ndarray) -> np.ndarray:
            return x[chosen & beside & (np.convolve(chosen, np.ones(5), "same") >= 3)]

        infinite, self._undefined = in_stretches(raw == np.inf), in_stretches(np.isnan(raw))
        if len(infinite) and abs(infinite[0]) > 1e-100:
            raise ModelError(f"log_density is +inf at {infinite[0]}.")

    def warn_of_nan(self) -> None:
        if len(self._undefined):
            warn(
                f"log_density is NaN or raises at {self._undefined[0]}, beside its mass. Such points count as outside "
                "its support. Pass support=(low, high), or return -np.inf, if that is what you mean.",
                RuntimeWarning,
            )
