"""A proposal after a change of variables."""

import contextlib
import math

import numpy as np

from mcmc_engine.compiler.compiled import freeze
from mcmc_engine.compiler.spot_checks import Auditable
from mcmc_engine.direct.frozen import ScipyObject, as_proposal
from mcmc_engine.direct.pointwise import PointFunction, Pointwise
from mcmc_engine.direct.proposals import Proposal, Sampler
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError

_EPSILON = np.finfo(float).eps
_FIRST_STEP = 2.0**-10  # Of a difference, as a share of the scale of the point.
_SHRINK = 16  # The factor by which a step falls in each round.
_ROUNDS = 12
_GOOD_ENOUGH = 1e-10  # The relative error at which a derivative is accepted.


class Transformed(Proposal):
    """The distribution of `forward(x)`, where `x` follows `proposal`. It is a proposal itself.

    Parameters
    ----------
    proposal
        A frozen `scipy.stats` distribution or a `Proposal`, with a density.
    forward, inverse
        Functions of one point that undo each other. A point keeps its number of elements.
    log_jacobian
        log |det d forward(x) / dx|, as a function of `x`. That of `inverse`, as a function of `forward(x)`, will do
        too: it is checked against differences either way. By default the differences themselves are used, which is
        slower and right to about nine digits.

    Examples
    --------
    >>> from scipy import stats
    >>> lognormal = Transformed(stats.norm(), np.exp, np.log)
    >>> print(round(lognormal.log_density(1.0), 6))
    -0.918939
    """

    def __init__(
        self,
        proposal: Proposal | ScipyObject,
        forward: PointFunction,
        inverse: PointFunction,
        log_jacobian: PointFunction | None = None,
    ) -> None:
        base = self._base = as_proposal(proposal)
        if base.dtype.kind != "f":
            raise ModelError("Transformed needs a proposal with a density, but this one draws integers.")
        self.knows_support = base.knows_support and log_jacobian is not None  # Differences fail at an edge.
        self._forward = Pointwise(freeze(forward), "forward", base.examples, scalar=False)
        self._size = math.prod(base.shape)
        if math.prod(self._forward.shape) != self._size:
            raise ModelError(
                f"forward must keep the number of elements, but maps {base.shape} to {self._forward.shape}."
            )
        self._meet()
        self._inverse = Pointwise(freeze(inverse), "inverse", self.examples, scalar=False)
        self._check_inverse(base.typical, self.typical)
        self._given: Pointwise | None = None
        self._of_inverse = False
        if log_jacobian is not None:
            self._adopt_log_jacobian(freeze(log_jacobian), base.typical, self.typical)

    @property
    def functions(self) -> list[Auditable]:
        return [*self._base.functions, self._forward, self._inverse, *([self._given] if self._given else [])]

    def _rows(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(len(points), self._size)

    def _check_inverse(self, x: np.ndarray, y: np.ndarray) -> None:
        if self._inverse.shape != self._base.shape:
            raise ModelError(f"inverse must return a point of shape {self._base.shape}; got {self._inverse.shape}.")
        back = self._inverse(y, lenient=True)
        tolerance = 1e-6 * self._base.spread + 1e-9 * np.abs(x)
        wrong = ~self._rows(np.abs(back - x) <= tolerance).all(axis=1)
        # Where `forward` is flat to rounding, as the logistic function is far out, no inverse could do better.
        change = np.abs(self._forward(x + tolerance, lenient=True) - y)
        flat = self._rows(change <= 16 * _EPSILON * np.abs(y)).any(axis=1)
        unexplained = wrong & ~flat
        if unexplained.any() or wrong.mean() > 0.5:
            first = np.argmax(unexplained if unexplained.any() else wrong)
            raise ModelError(
                f"inverse(forward(x)) is {back[first]} at x = {x[first]}. forward must be one-to-one where the "
                "proposal draws, and inverse must undo it."
            )

    def _adopt_log_jacobian(self, log_jacobian: PointFunction, x: np.ndarray, y: np.ndarray) -> None:
        worked_out = self._by_differences(x)
        for of_inverse, side in ((False, self._base), (True, self)):
            # The function need not be defined on the side that it was not written for.
            with contextlib.suppress(ModelError):
                self._given, self._of_inverse = Pointwise(log_jacobian, "log_jacobian", side.examples), of_inverse
                if np.mean(np.abs(self._log_jacobian(x, y) - worked_out) < 1e-4) > 0.8:
                    return
        raise ModelError(
            f"log_jacobian must give log |det d forward(x) / dx|, which is {worked_out[0]:.6g} at x = {x[0]}. "
            "Correct it, or leave it out to have it worked out."
        )

    def _log_jacobian(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self._given is None:
            return self._by_differences(x)
        return -self._given(y, lenient=True) if self._of_inverse else self._given(x, lenient=True)

    def _by_differences(self, x: np.ndarray) -> np.ndarray:
        rows, base = self._rows(x), self._base
        steps = _FIRST_STEP * np.maximum(base.spread.ravel(), np.abs(rows - base.centre.ravel()))
        with np.errstate(all="ignore"):
            columns = [self._derivative(rows, axis, steps[:, axis]) for axis in range(self._size)]
            if self._size == 1:
                return np.log(np.abs(columns[0][:, 0]))
            return np.linalg.slogdet(np.stack(columns, 1)).logabsdet

    def _derivative(self, rows: np.ndarray, axis: int, steps: np.ndarray) -> np.ndarray:
        """Extrapolated central differences. Each point's step shrinks for as long as its error estimate does."""
        best, errors = np.full(rows.shape, np.nan), np.full(len(rows), np.inf)
        pending = np.arange(len(rows))
        for _ in range(_ROUNDS):
            wide, _ = self._difference(rows, axis, steps)
            narrow, rounding = self._difference(rows, axis, steps / 2)
            truncation = (np.abs(wide - narrow).max(axis=1) / np.abs(narrow).max(axis=1)) ** 2
            better = truncation + rounding < errors[pending]
            best[pending[better]] = (narrow + (narrow - wide) / 3)[better]
            errors[pending[better]] = (truncation + rounding)[better]
            again = ~(truncation <= np.maximum(rounding, _GOOD_ENOUGH)) & np.isfinite(steps)
            if not again.any():
                break
            pending, rows, steps = pending[again], rows[again], steps[again] / _SHRINK
            # Zero is where most maps are singular, so a step that reaches past it drops at once to fit.
            reach = np.abs(rows[:, axis])
            steps = np.where((steps > reach) & (reach > 0), _FIRST_STEP * reach, steps)
        return best

    def _difference(self, rows: np.ndarray, axis: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A central difference, and the share of it that may be rounding."""
        above, below = rows.copy(), rows.copy()
        above[:, axis] += steps
        below[:, axis] -= steps
        high, low = (self._rows(self._forward(x.reshape(-1, *self._base.shape), lenient=True)) for x in (above, below))
        change = high - low
        rounding = _EPSILON * np.abs(high * (change != 0)).max(axis=1) / np.abs(change).max(axis=1)
        return change / (above[:, axis] - below[:, axis])[:, None], rounding

    def points(self, rng: Rng, count: int) -> np.ndarray:
        return self._forward(self._base.points(rng, count))

    def densities(self, points: np.ndarray) -> np.ndarray:
        x = self._inverse(points, lenient=True)
        with np.errstate(all="ignore"):
            # An inverse may have a value at a point that `forward` never reaches.
            reached = np.abs(self._forward(x, lenient=True) - points) <= 1e-6 * (np.abs(points) + self.spread)
            values = self._base.densities(x) - self._log_jacobian(x, points)
        return np.where(self._rows(reached).all(axis=1) & ~np.isnan(values), values, -np.inf)

    def sampler(self, evaluations: float) -> Sampler:
        base, forward = self._base.sampler(evaluations), self._forward.for_work(evaluations)

        def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
            x, log_density = base(rng, count)
            y = forward(x)
            return y, log_density - self._log_jacobian(x, y)

        return sample
