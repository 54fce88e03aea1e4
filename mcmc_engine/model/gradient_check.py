"""Checks a gradient against finite differences, since a wrong one makes NUTS crawl with no hint of the cause."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from mcmc_engine.errors import ModelError, show
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.state import State

_POINTS = 3
_MOST_COORDINATES = 30  # Of each parameter.
_STEPS = (1e-4, 1e-6, 1e-2, 1e-8)  # Rounding spoils the small ones, and curvature the large.


class _Difference(NamedTuple):
    """Changes in the log-density, for each unit of a step."""

    claimed: float  # By the gradient.
    found: float
    doubt: float  # In `found`, from rounding, curvature or a kink.


class GradientCheck:
    """Steps are taken on the unconstrained scale, where none leaves the support."""

    def __init__(self, state: State, names: Sequence[str]) -> None:
        self._state, self._block = state, state.model.space.block(names)
        # A move of a bound moves what it bounds too, so an error is blamed rightly only if that has been checked.
        children = [name for name in reversed(state.model.space.named_bounds.children) if name in names]
        self._coordinates = {name: self._block.coordinates[name] for name in [*children, *names]}
        self._target = state.target(names, gradient=True)
        self._stepper = state.target(names) if state.model.given_gradient else self._target

    def move_to(self, values: np.ndarray) -> bool:
        """Evaluate at these values, and say whether the density is finite there."""
        target = self._target
        self._state.move_to(values)
        target.transform()
        target.trial[:] = target.position
        if not np.isfinite(target().trial_log_density):
            return False
        self._log_density, self.values = (
            target.trial_log_density - target.trial_log_jacobian,
            self._state.point.values.copy(),
        )
        self.gradient = target.trial_gradient.copy()
        self._value_gradient = np.sum([term.gradient for term in target.density.terms if term.gradient.size], axis=0)
        return True

    def error(self, signs: np.ndarray, tolerance: float) -> str | None:
        """How the gradient is wrong along a direction, in which each coordinate moves up, down or not at all."""
        # The inverse of a gradient is about the posterior's sd, so that each coordinate counts alike.
        direction = signs / (np.abs(self.gradient) + 1 / (1 + np.abs(self._target.position)))
        size, differences = np.sqrt(np.sum((self.gradient * direction) ** 2)), []
        for step in _STEPS:
            if difference := self._difference(direction, step):
                if abs(difference.found - difference.claimed) <= tolerance * size:
                    return None
                differences.append(difference)
        # A noisy density proves nothing: two steps must agree with each other far better than with the gradient.
        for first, second in combinations(differences, 2):
            gaps = [item.found - item.claimed for item in (first, second)]
            if abs(gaps[0] - gaps[1]) + first.doubt + second.doubt < 0.2 * min(map(abs, gaps)):
                unit = np.abs(direction).max()
                return f"{first.claimed / unit:.6g} against {first.found / unit:.6g}"
        return None

    def _difference(self, direction: np.ndarray, step: float) -> _Difference | None:
        stepper, slots, log_densities, places = self._stepper, self._block.slots, [], []
        for sign in (1, -1):
            stepper.trial[:] = self._target.position + sign * step * direction
            try:
                log_densities.append(stepper().trial_log_density - stepper.trial_log_jacobian)
            except Exception:  # The chain has not been there, and the function need not be defined.
                return None
            places.append(self._state.point.values[slots])
        if not np.isfinite(log_densities).all():
            return None
        # By the move that the values really made, which rounding near a bound makes differ from the one asked for.
        claimed = self._value_gradient[slots] @ (places[0] - places[1]) if self._value_gradient.ndim else 0.0
        doubt = abs(sum(log_densities) - 2 * self._log_density) + 1e-15 * (abs(self._log_density) + 1)
        return _Difference(claimed / (2 * step), (log_densities[0] - log_densities[1]) / (2 * step), doubt / step)

    def refuse_if_wrong(self, directions: Iterator[tuple[str, np.ndarray]], tolerance: float) -> None:
        """For the user's own gradient, along directions that each move one named parameter."""
        for name, signs in directions:
            if wrong := self.error(signs, tolerance):
                raise ModelError(
                    f"gradient disagrees with finite differences of the log-density in `{name}`: {wrong}, at "
                    f"{show(self._state.model.space.views(self.values))}. It must be the gradient of the whole "
                    "density in the natural values, with no Jacobian."
                )

    def each_coordinate(self, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
        for name, free in self._coordinates.items():
            for i in rng.permutation(np.arange(free.start, free.stop))[:_MOST_COORDINATES]:
                yield name, (np.arange(self._block.size) == i).astype(float)

    def each_parameter(self, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
        for name, free in self._coordinates.items():
            signs = np.zeros(self._block.size)
            signs[free] = random_signs(rng, free.stop - free.start)
            yield name, signs


def random_signs(rng: np.random.Generator, count: int) -> np.ndarray:
    """Of unequal sizes, so that two errors do not cancel."""
    draws = rng.random(count) - 0.5
    return draws + np.copysign(0.5, draws)


@np.errstate(all="ignore")
def check_gradient(model: ModelParts) -> None:
    """Refuse the user's own gradient if it is wrong at the first few points where the density is finite."""
    if not model.terms:
        raise ModelError("gradient was given, but the model has no density for it to belong to.")
    check = GradientCheck(State(model, np.random.SeedSequence(0)), model.space.continuous)

    def usable(values: np.ndarray) -> bool:
        try:
            return check.move_to(values) and bool(np.isfinite(check.gradient).all())
        except Exception:  # The run will report it, with its chain, if it ever comes here.
            return False

    rng = np.random.default_rng(0)
    for _ in islice(filter(usable, islice(model.points(), 100)), _POINTS):
        check.refuse_if_wrong(check.each_coordinate(rng), tolerance=1e-4)
