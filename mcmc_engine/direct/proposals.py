"""Proposals: distributions that can be drawn from, and whose density is known."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.compiler.compiled import freeze
from mcmc_engine.compiler.functions.annotations import signature
from mcmc_engine.compiler.policy import IN_PYTHON
from mcmc_engine.compiler.positional import compile_positional
from mcmc_engine.compiler.spot_checks import Auditable, with_audit
from mcmc_engine.direct.drawing import Drawing
from mcmc_engine.direct.pieces import BLOCK, Size, run_draws, shape_of
from mcmc_engine.direct.pointwise import PointFunction, Pointwise
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import refuse_masked
from mcmc_engine.threads import spans

Sampler = Callable[[Rng, int], tuple[np.ndarray, np.ndarray]]  # So many points, and their log-densities.

_EXAMPLES = 12


class Proposal:
    """A distribution to propose from, given by two functions.

    Parameters
    ----------
    draw
        `draw(rng)` returns one point, a number or an array. `draw(rng, size)`, which returns `size` of them along a
        first axis, will do too.
    log_density
        A function of one point. It must be normalised if an importance sampler's `log_evidence` is to be right.

    Examples
    --------
    >>> wide = Proposal(lambda rng: rng.laplace(), lambda x: -abs(x) - np.log(2))
    >>> wide.draw(3, seed=1).shape
    (3,)
    """

    knows_support = False  # Whether the log-density is sure to be -inf wherever no draw can fall.

    def __init__(self, draw: Callable[..., ArrayLike], log_density: PointFunction) -> None:
        if not callable(draw):
            raise ModelError(f"A proposal's draw must be a function of `rng`; got {type(draw).__name__}.")
        draw = freeze(draw)
        parameters = signature(getattr(draw, "py_func", draw)).parameters.values()
        sized = [item.name for item in list(parameters)[1:2] if item.default is item.empty or item.name == "size"]
        self._draw: Callable[[Rng, int], ArrayLike]
        if sized:
            few = functools.partial(draw, **{sized[0]: 7})
            shape = compile_positional(few, "draw", [(Rng.seeded(0),)], policy=IN_PYTHON).outputs[0].shape
            if shape[:1] != (7,):
                raise ModelError(f"draw(rng, size) must return `size` points along a first axis; got {shape} for 7.")
            self._draw = lambda rng, size: draw(rng, **{sized[0]: size})
        else:
            self._draw = Drawing(draw)
        self._meet()
        self._density = Pointwise(freeze(log_density), "The proposal's log_density", self.examples, kind="log-density")
        with_audit(self._check_density, self.functions)

    def _check_density(self) -> None:
        self._meet()  # Again, since the audit may have replaced the code that drew.
        values = self._density(self.typical)
        if not np.isfinite(values).all():
            first = np.flatnonzero(~np.isfinite(values))[0]
            raise ModelError(f"The proposal draws {self.typical[first]}, where its log_density is {values[first]}.")

    def _meet(self) -> None:
        """Learn the shape and type of a point, and where points lie, from draws with a fixed seed."""
        self.typical = self.points(Rng.seeded(0), 256)
        if not np.isfinite(self.typical).all():
            raise ModelError("The proposal draws NaN or infinite values: check its parameters.")
        self.shape, self.dtype = self.typical.shape[1:], self.typical.dtype
        low, self.centre, high = np.quantile(self.typical, [0.25, 0.5, 0.75], axis=0)
        self.spread = np.where(high > low, high - low, 1.0)
        extremes = [self.centre + reach * self.spread for reach in (-1e3, -4, 4, 1e3)]
        self.examples = np.concatenate([self.typical[:_EXAMPLES], np.array(extremes).astype(self.dtype)])
        self.block = max(64, min(BLOCK, 2 * BLOCK // math.prod(self.shape)))

    def points(self, rng: Rng, count: int) -> np.ndarray:
        """`count` draws from this stream, as int64 or float64."""
        return as_points(self._draw(rng, count))

    @property
    def functions(self) -> list[Auditable]:
        """The user's functions, in the forms that run them here."""
        return [self._draw, self._density] if isinstance(self._draw, Drawing) else [self._density]

    def densities(self, points: np.ndarray) -> np.ndarray:
        """The log-density at points along a first axis, or NaN where it cannot be evaluated."""
        return self._density(points, lenient=True)

    def sampler(self, evaluations: float) -> Sampler:
        """The quickest way to get about this many points with their log-densities, a block at a time."""
        density = self._density.for_work(evaluations)

        def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
            points = self.points(rng, count)
            return points, density(points)

        return sample

    def draw(self, size: Size, *, seed: Seed = None, threads: int | None = None) -> np.ndarray:
        """An array of draws, whose shape is `size` followed by the shape of a point."""
        shape = shape_of(size)
        out = np.empty((math.prod(shape), *self.shape), self.dtype)

        def fill(rng: Rng, piece: slice) -> None:
            for span in spans(piece.start, piece.stop, self.block):
                out[span] = self.points(rng, span.stop - span.start)

        with_audit(functools.partial(run_draws, fill, len(out), resolve_seed(seed), threads), self.functions)
        return out.reshape(shape + self.shape)

    def log_density(self, x: ArrayLike) -> Any:
        """The log-density at a point, or at each of an array of points."""
        refuse_masked("x", x)
        points = as_points(x) if self.dtype.kind == "i" else np.asarray(x, float)
        leading = points.shape[: points.ndim - len(self.shape)]
        if leading + self.shape != points.shape:
            raise ValueError(f"A point has shape {self.shape}, so x cannot have shape {points.shape}.")
        values = with_audit(lambda: self.densities(points.reshape(-1, *self.shape)), self.functions)
        return values.reshape(leading)[()]


def as_points(values: ArrayLike) -> np.ndarray:
    refuse_masked("The proposal's draw", values)
    values = np.asarray(values)
    return values.astype(np.int64 if values.dtype.kind in "biu" else float, order="C", copy=False)
