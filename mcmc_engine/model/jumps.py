"""Finds parameters in which the density is a staircase, such as a continuous change point, which no gradient shows."""

from itertools import islice

import numpy as np

from mcmc_engine.compiler.solvers.problem import tightened
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.state import State
from mcmc_kernels import transforms
from mcmc_kernels.point import Density

Sample = tuple[float, float, float]  # A place along a line, and the density and its derivative there.

_HALVINGS = 30
_SMALLEST_JUMP = 0.02
_EXAMPLES = 6


def _log_density(state: State, density: Density, values: np.ndarray) -> float:
    state.move_to(values)
    try:
        return density().log_density
    except Exception:  # The run will report it, with its chain, if it ever comes here.
        return -np.inf


def _unexplained(a: Sample, b: Sample) -> float:
    gap = abs(b[1] - a[1] - (b[0] - a[0]) * (a[2] + b[2]) / 2) - 1e-9 * abs(a[1])
    return gap if np.isfinite(gap) else 0.0


def staircases(model: ModelParts) -> tuple[str, ...]:
    """Those with two or more jumps on a line between starting points. NUTS copes with a single one."""
    state, space = State(model, np.random.SeedSequence(0)), model.space
    points = np.array(list(filter(space.contains, islice(space.scatter(np.random.default_rng(0)), _EXAMPLES))))
    density = state.density(gradient=True)
    base = next((point for point in points if _log_density(state, density, point) > -np.inf), None)
    if base is None:
        return ()
    closer = state, density
    if any(term.calls_solvers for term in model.terms):  # Their steps make jumps too, which move with the tolerance.
        with tightened():
            other = State(model, np.random.SeedSequence(0))
            closer = other, other.density(gradient=True)

    def is_staircase(name: str) -> bool:
        # Moved alone, a parameter could leave the support by passing one that it bounds or is bounded by.
        place = space.block(sorted(space.named_bounds.relatives(name))).slots
        first, last = (points[k, place] for k in np.argsort(points[:, space.places[name].start])[[0, -1]])

        def at(t: float, state: State = state, density: Density = density) -> Sample:
            values = base.copy()
            values[place] = first + t * (last - first)
            log_density = _log_density(state, density, values)
            return (
                t,
                log_density,
                sum(term.gradient[place] @ (last - first) for term in density.terms if term.gradient.size),
            )

        def jump(a: Sample, b: Sample) -> tuple[Sample, Sample] | None:
            """The two sides of a jump, which stays as the interval around it shrinks."""
            for _ in range(_HALVINGS):
                middle = at((a[0] + b[0]) / 2)
                a, b = max((a, middle), (middle, b), key=lambda pair: _unexplained(*pair))
                if _unexplained(a, b) < _SMALLEST_JUMP:
                    return None
            return (a, b) if _unexplained(at(a[0], *closer), at(b[0], *closer)) >= _SMALLEST_JUMP else None

        start, end = at(0.0), at(1.0)
        sides = jump(start, end)
        if sides is None:
            return False
        before, after = sides
        return bool(jump(start, before) or jump(after, end))

    convex = (name for name in space.continuous if space.params[name].kind != transforms.CORRELATION)
    with np.errstate(all="ignore"):
        return tuple(name for name in convex if is_staircase(name))
