"""Inversion sampling. The table follows Derflinger, Hörmann and Leydold (2010), and also takes gaps and atoms."""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.compiler.spot_checks import with_audit
from mcmc_engine.direct.pieces import BLOCK, Size, run_draws, shape_of
from mcmc_engine.direct.pointwise import OnPoints, PointFunction, Pointwise
from mcmc_engine.direct.quadrature import Integral, halfway
from mcmc_engine.direct.survey import FINE_SPACING, Limits, SurveyedDensity, check_support, grid, on_line
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import refuse_masked
from mcmc_engine.threads import spans
from mcmc_kernels.direct.inversion import DEGREE, GUIDE_BITS, apply_quantiles, draw_quantiles
from mcmc_kernels.random.stream import fill_open_uniform
from mcmc_kernels.struct import own

_TOLERANCE = 2e-11  # At the test points of each piece, which leaves room under 1e-10 for the rest.
_TAIL = 1e-13
_ROUNDS, _MOST_PIECES = 140, 300_000
_NODES = (1 - np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)) / 2
# Takes a polynomial on [0, 1] to the Bernstein coefficients of its derivative. It rises if none is negative.
_BERNSTEIN = np.array([[(k + 1) * comb(j, k) / comb(DEGREE - 1, k) for j in range(DEGREE)] for k in range(DEGREE)])
_FIRST_LEVELS = np.concatenate([10.0 ** np.arange(-13, -1.9, 0.25), np.linspace(0.02, 0.5, 25)])


def _given_cdf(function: Pointwise, support: Limits) -> tuple[OnPoints, np.ndarray, np.ndarray]:
    """A CDF cut off to the support, with knots that span its mass and its values there."""
    x = grid(support, 0.1)
    # The float below a lower end, so that an atom at that end counts.
    x = np.concatenate([[np.nextafter(support[0], -np.inf), support[0]], x, [support[1]]])
    x = x[np.abs(x) < 1e300]
    values = function(x, lenient=True)
    valid = ~np.isnan(values)
    valid[0] &= not (x[0] < support[0] and values[0] > values[1])
    x, values = x[valid], values[valid]
    if len(x) < 2 or not values[-1] > values[0] or values.min() < -1e-9 or values.max() > 1 + 1e-9:
        raise ModelError("cdf must rise from 0 to 1. If its formula holds only on an interval, pass that as support.")
    _require_rising(x, values)
    for end, near, limit in zip(support, (0, -1), (0, 1), strict=True):
        if np.isinf(end) and abs(values[near] - limit) > 1e-11:
            raise ModelError(f"cdf must reach {limit} towards {end}, but is {values[near]} at {x[near]:.3g}.")
    low, mass = values[0], values[-1] - values[0]
    if 1e-16 * values[-1] > 0.2 * _TOLERANCE * mass:
        raise ModelError(
            f"cdf rises by only {mass:.2g} over the support, so rounding hides its shape. Pass log_density."
        )

    def cut_off(points: np.ndarray) -> np.ndarray:
        levels = function(points.ravel()).reshape(points.shape)
        if np.isnan(levels).any():
            raise ModelError(f"cdf is NaN at {points[np.isnan(levels)][0]}.")
        _require_rising(points, levels)
        return (levels - low) / mass

    return cut_off, x, np.maximum.accumulate((values - low) / mass)


def _require_rising(x: np.ndarray, levels: np.ndarray) -> None:
    if (falls := np.diff(levels) < -1e-10).any():
        raise ModelError(
            f"cdf falls after {x[..., :-1][falls][0]}. If its formula holds only on an interval, pass support."
        )


def _interpolate(levels: np.ndarray, x: np.ndarray) -> np.ndarray:
    """For each row, the coefficients of the polynomial through (levels, x), in powers of the level. It starts at 0."""
    differences = x.copy()
    for order in range(1, DEGREE + 1):
        differences[:, order:] = np.diff(differences[:, order - 1 :]) / (levels[:, order:] - levels[:, :-order])
    for order in range(DEGREE - 1, 0, -1):
        differences[:, order:-1] -= levels[:, order, None] * differences[:, order + 1 :]
    return differences[:, 1:]


def _fit(cdf: OnPoints, left: np.ndarray, right: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """A piece over each interval, as its row of the table, and whether it is good enough."""
    width = right - left
    x = np.minimum(left[:, None] + width[:, None] * _NODES, right[:, None])
    x[:, -1] = right
    levels = cdf(x)
    rise = levels - levels[:, :1]
    mass, tests = rise[:, -1], (rise[:, 1:] + rise[:, :-1]) / 2
    with np.errstate(all="ignore"):
        coefficients = _interpolate(rise, x - left[:, None])
        found = left[:, None] + sum(coefficients[:, k, None] * tests ** (k + 1) for k in range(DEGREE))
        rising = (coefficients * mass[:, None] ** np.arange(1, DEGREE + 1) @ _BERNSTEIN >= 0).all(axis=1)
        good = rising & (np.diff(rise) > 0).all(axis=1) & ((found >= x[:, :-1]) & (found <= x[:, 1:])).all(axis=1)
        # No float lies closer to a quantile than half the spacing of floats there.
        allowed = tolerance + np.diff(rise) / np.diff(x) * np.spacing(np.abs(found))
        good[good] = (np.abs(cdf(found[good]) - levels[good, :1] - tests[good]) <= allowed[good]).all(axis=1)
    # All the mass between two neighbouring floats is an atom at the upper one.
    atom = right == np.nextafter(left, np.inf)
    slight = ~good & ~atom & (mass <= _TAIL)
    coefficients[atom | slight] = 0
    rows = np.column_stack([levels[:, 0], np.where(atom | slight, right, left), right, coefficients])
    return rows, good | atom | slight


class QuantileTable:
    """The quantile function of a CDF or an unnormalised log-density, tabulated once for any number of draws.

    `|u - cdf(ppf(u))|` is at most 1e-10, plus the mass within two floats of `ppf(u)` and the rounding error in
    `log_density` itself. The arguments are those of `inverse_transform`.

    Examples
    --------
    >>> table = QuantileTable(log_density=lambda x: -x**2 / 2)
    >>> print(round(table.ppf(0.975), 6))
    1.959964
    """

    def __init__(
        self,
        *,
        cdf: PointFunction | None = None,
        log_density: PointFunction | None = None,
        support: Limits = (-np.inf, np.inf),
    ) -> None:
        support = check_support(support)
        if log_density is not None and cdf is None:
            function = on_line(log_density, "log_density", "log-density", support)
            with_audit(lambda: self._from_log_density(function, support), [function]).warn_of_nan()
        elif cdf is not None and log_density is None:
            function = on_line(cdf, "cdf", "cdf", support)
            with_audit(lambda: self._build(*_given_cdf(function, support), _TOLERANCE), [function])
        else:
            raise ValueError("Give exactly one of cdf and log_density.")

    def _from_log_density(self, function: Pointwise, support: Limits) -> SurveyedDensity:
        line = SurveyedDensity(function, support, FINE_SPACING)
        integral = Integral(line, support)
        self._build(integral, integral.knots, integral.levels, _TOLERANCE + line.noise)
        return line

    def _build(self, function: OnPoints, knots: np.ndarray, levels: np.ndarray, tolerance: float) -> None:
        below = np.searchsorted(levels, _FIRST_LEVELS, side="right") - 1
        above = np.searchsorted(levels, 1 - _FIRST_LEVELS)
        knots = knots[np.unique(np.clip(np.concatenate([below, above]), 0, len(knots) - 1))]
        # What lies beyond a knot at either end is drawn as that knot.
        first, last, flat = knots[0], knots[-1], [0] * DEGREE
        ends = [[function(knots[-1:])[0], last, last, *flat], [np.inf, last, last, *flat]]
        table = np.vstack([[0, first, first, *flat], self._tabulate(function, knots[:-1], knots[1:], tolerance), ends])
        levels = np.maximum.accumulate(table[:, 0], out=table[:, 0])
        guide = np.searchsorted(levels, np.linspace(0, 1, 2**GUIDE_BITS + 1), side="right") - 1
        self._guide, self._rows = (guide * table.shape[1]).astype(np.uint32), own(table).reshape(-1)

    @staticmethod
    def _tabulate(cdf: OnPoints, left: np.ndarray, right: np.ndarray, tolerance: float) -> np.ndarray:
        done = []
        for _ in range(_ROUNDS):
            rows, good = _fit(cdf, left, right, tolerance)
            done.append(np.column_stack([left, rows])[good])
            left, right = left[~good], right[~good]
            if not len(left):
                table = np.vstack(done)
                return table[np.argsort(table[:, 0]), 1:]
            if len(left) > _MOST_PIECES:
                break
            middle = halfway(left, right)
            left, right = np.concatenate([left, middle]), np.concatenate([middle, right])
        raise ModelError(
            f"The distribution is too rough near {np.median(left):.6g} to invert to 10 digits. Compute it in double "
            "precision, or pass a ppf."
        )

    def ppf(self, u: ArrayLike) -> Any:
        """The quantiles at levels from 0 to 1."""
        refuse_masked("u", u)
        values = np.array(u, float, order="C")
        if not np.all((values >= 0) & (values <= 1)):
            raise ValueError("The levels must be from 0 to 1.")
        apply_quantiles(self._guide, self._rows, values.reshape(-1))
        return values[()]

    def draw(self, size: Size, *, seed: Seed = None, threads: int | None = None) -> np.ndarray:
        """An array of draws."""
        return _fill(lambda rng, out: draw_quantiles(rng.stream, self._guide, self._rows, out), size, seed, threads)


def _fill(draw: Callable[[Rng, np.ndarray], None], size: Size, seed: Seed, threads: int | None) -> np.ndarray:
    out = np.empty(shape_of(size))
    run_draws(lambda rng, piece: draw(rng, out.reshape(-1)[piece]), out.size, resolve_seed(seed), threads)
    return out


def inverse_transform(
    size: Size,
    *,
    ppf: PointFunction | None = None,
    cdf: PointFunction | None = None,
    log_density: PointFunction | None = None,
    support: Limits = (-np.inf, np.inf),
    seed: Seed = None,
    threads: int | None = None,
) -> np.ndarray:
    """Draw from a distribution on the real line, as the quantiles of uniform variates.

    Parameters
    ----------
    size : int or tuple of ints
    ppf, cdf, log_density
        Exactly one, as a function of one number. A `ppf` is applied as it is. The others are tabulated, with an error
        of at most 1e-10 in probability. `log_density` need not be normalised, and a `cdf` may have jumps.
    support : (low, high)
        The interval that a `cdf` or `log_density` is cut off to.
    seed, threads
        One seed gives the same uniforms, in all three forms and on any number of threads.

    Examples
    --------
    >>> inverse_transform(1000, log_density=lambda x: 2 * np.log(x) - x, support=(0, np.inf), seed=1).shape
    (1000,)
    """
    if [ppf, cdf, log_density].count(None) != 2:
        raise ValueError("Give exactly one of ppf, cdf and log_density.")
    if ppf is None:
        return QuantileTable(cdf=cdf, log_density=log_density, support=support).draw(size, seed=seed, threads=threads)
    low, high = check_support(support)
    examples = np.array([0.5, 0.3, 0.9, 0.1, 0.7, 1e-9, 1 - 1e-9])
    function, seed = Pointwise(ppf, "ppf", examples), resolve_seed(seed)

    def draw(quantiles: OnPoints, rng: Rng, out: np.ndarray) -> None:
        for span in spans(0, len(out), BLOCK):
            u = out[span]
            fill_open_uniform(rng.stream, u)
            x = quantiles(u)
            if not (x.min() >= max(low, -1.7e308) and x.max() <= min(high, 1.7e308)):
                first = np.argmin(np.isfinite(x) & (x >= low) & (x <= high))
                raise ModelError(
                    f"ppf({u[first]}) is {x[first]}, which is not inside the support. Only a cdf or a log_density is "
                    "cut off to it."
                )
            out[span] = x

    work = np.prod(shape_of(size), dtype=float)
    return with_audit(lambda: _fill(partial(draw, function.for_work(work)), size, seed, threads), [function])
