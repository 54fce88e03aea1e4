"""Adaptive rejection sampling without derivatives (after Gilks 1992), under an envelope of steps.

Concavity bounds the density in each cell from the values at the knots alone. The envelope adapts before the draws
begin, to a fineness that suits their number, so that threads can share it.
"""

import math

import numpy as np

from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.direct.accept_reject import RejectionResult
from mcmc_engine.direct.alias import alias_table
from mcmc_engine.direct.pieces import Size, run_draws, shape_of
from mcmc_engine.direct.pointwise import PointFunction
from mcmc_engine.direct.survey import FARTHEST, Limits, LineDensity, SurveyedDensity, check_support, on_line
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.threads import leave_if_halted
from mcmc_kernels.direct.alias import draw_steps

_SPACING = 0.1
_DEPTH = 60.0  # A log-concave density has under 1e-25 of its mass where it lies this far below its top.
_ROUNDS = 200
_LEAST_GAP = 0.005  # A finer envelope would not stay in the cache.


def _not_log_concave(x: float) -> ModelError:
    return ModelError(
        f"log_density is not log-concave near {x:.6g}, and adaptive rejection needs that. Use "
        "inverse_transform(size, log_density=...), which takes any shape."
    )


class _Envelope:
    """Cells with a lower and an upper bound on the density, which differ by a share `gap` of the area at most."""

    def __init__(self, line: LineDensity, gap: float) -> None:
        self._line, self._slack = line, 1e-7 + 30 * line.noise
        heavy = np.flatnonzero(line.values >= line.top - _DEPTH)
        kept = slice(max(heavy[0] - 1, 0), heavy[-1] + 2)
        x, values = line.x[kept], line.values[kept] - line.top
        self._require_concave(x, values)
        if np.abs(line.x[heavy]).max() > 0.1 * FARTHEST:
            raise ModelError("log_density does not fall away in both tails. Check it, or pass support=(low, high).")
        # The survey crowds its points near 0 and the ends. One for each level of the density is enough to start from.
        changes = np.diff(np.floor(4 * np.maximum(values, -2 * _DEPTH))) != 0
        chosen = np.r_[True, changes] | np.r_[changes, True]
        x, values = x[chosen], values[chosen]
        for _ in range(_ROUNDS):
            lower, upper = self._bounds(x, values)
            middle, gaps = x[:-1] + np.diff(x) / 2, (upper - lower) * np.diff(x)
            gaps[(middle == x[:-1]) | (middle == x[1:])] = 0
            if gaps.sum() <= gap * np.sum(lower * np.diff(x)):
                break
            split = np.flatnonzero(gaps >= gaps.mean())
            x, values = np.insert(x, split + 1, middle[split]), np.insert(values, split + 1, line(middle[split]))
        self._require_concave(x, values)
        lower, upper = self._bounds(x, values)
        self._lower, self._upper = lower, upper
        if not np.sum(lower * np.diff(x)) > 0.1 * np.sum(upper * np.diff(x)):
            raise ModelError("log_density is too narrow to resolve in floating point. Shift or rescale its argument.")
        self._spans = np.tile(np.column_stack([x[:-1], np.diff(x)]), (2, 1))
        self._table = alias_table(np.concatenate([lower, upper - lower]) * self._spans[:, 1])

    def _require_concave(self, x: np.ndarray, values: np.ndarray) -> None:
        """No value may lie below a chord. Long chords expose a bend too gentle to show between neighbours."""
        for reach in 2 ** np.arange(int(math.log2(max(len(x) - 1, 1)))):
            before, here, after = slice(None, -2 * reach), slice(reach, -reach), slice(2 * reach, None)
            span = x[after] - x[before]
            with np.errstate(invalid="ignore"):
                chord = values[before] * ((x[after] - x[here]) / span) + values[after] * ((x[here] - x[before]) / span)
            if (dents := values[here] < chord - self._slack).any():
                raise _not_log_concave(x[here][dents][np.argmax(chord[dents])])

    def _bounds(self, x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The density is monotone in each cell but those beside its top, where it is under the secants extended."""
        upper, top = np.maximum(values[:-1], values[1:]), values.argmax()
        for cell in (top - 1, top):
            if 0 <= cell < len(upper):
                width, limits = x[cell + 1] - x[cell], [1.0]  # The survey has resolved the top far better than this.
                for near, far in ((cell, cell - 1), (cell + 1, cell + 2)):
                    if 0 <= far < len(x) and values[far] > -np.inf and values[near] > -np.inf:
                        rise = values[near] - values[far] + self._slack
                        reach = min(float(width) / abs(float(x[near] - x[far])), 1e300)
                        limits.append(values[near] + max(rise, 0) * reach)
                upper[cell] = max(upper[cell], min(limits))
        return np.exp(np.minimum(values[:-1], values[1:]) - self._slack), np.exp(upper + self._slack)

    def fill(self, rng: Rng, out: np.ndarray) -> int:
        """Fill `out` with draws, and return the number of proposals."""
        pending, tried = np.empty((len(out), 2), np.int64), 0
        draws, places = out, None
        while len(draws):  # At least nine in ten of what is left are accepted in each round.
            leave_if_halted()
            tried += len(draws)
            undecided = draw_steps(rng.stream, self._table, self._spans, draws, pending)
            at, cells = pending[:undecided].T
            if places is not None:
                out[places] = draws
            if not len(at):
                break
            lower, upper, density = self._lower[cells], self._upper[cells], np.exp(self._line(draws[at]))
            if (outside := (density < lower) | (density > upper)).any():
                raise _not_log_concave(draws[at][outside][0])
            rejected = at[lower + (upper - lower) * rng.random(len(at)) >= density]
            places = rejected if places is None else places[rejected]
            draws = np.empty(len(places))
        return tried


def adaptive_rejection(
    log_density: PointFunction,
    size: Size,
    support: Limits = (-np.inf, np.inf),
    *,
    seed: Seed = None,
    threads: int | None = None,
) -> RejectionResult:
    """Draw exactly from a log-concave density on the real line. It needs no derivative, mode or starting point.

    Parameters
    ----------
    log_density
        A concave function of one number, which need not be normalised.
    size : int or tuple of ints
    support : (low, high)
        The interval that the density is cut off to.
    seed, threads
        One seed gives the same draws on any number of threads. By default there is a thread for each core.

    Raises
    ------
    ModelError
        If the density is not log-concave.

    Examples
    --------
    >>> adaptive_rejection(lambda x: -np.cosh(x), 1000, seed=1).draws.shape
    (1000,)
    """
    out, seed = np.empty(shape_of(size)), resolve_seed(seed)
    # Knots cost about 5 / gap evaluations and the draws size * gap, so this balances the two.
    gap = min(max(math.sqrt(5 / max(out.size, 1)), _LEAST_GAP), 0.05)
    support = check_support(support)
    function, flat = on_line(log_density, "log_density", "log-density", support), out.reshape(-1)

    def draw() -> tuple[SurveyedDensity, int]:
        line = SurveyedDensity(function, support, _SPACING)
        envelope, tried = _Envelope(line, gap), list[int]()
        run_draws(lambda rng, piece: tried.append(envelope.fill(rng, flat[piece])), out.size, seed, threads)
        return line, sum(tried)

    line, tried = with_audit(draw, [function])
    line.warn_of_nan()
    return RejectionResult(out, out.size / tried if tried else 1.0)
