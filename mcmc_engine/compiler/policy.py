"""Which routes a function may take, in which order they are tried, and when compiling is worth its time.

A chain calls its functions so often that they are always compiled. Other work must be large enough to repay it.
"""

import dis
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal, NamedTuple, Self

import numpy as np

from mcmc_engine.compiler.functions.references import code_objects, python_function, reachable
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.traced_route import BetterUntraced

Route = Literal["traced", "numba", "python"]  # Stores hold these names.
TRACED: Final = "traced"
NUMBA: Final = "numba"
PYTHON: Final = "python"
ROUTES: tuple[Route, ...] = (TRACED, NUMBA, PYTHON)  # From the best down.

# Work is counted in points evaluated, or values resampled. For less, Python is done before the compiler would be.
WORTH_COMPILING = 2**20
WORTH_A_WARNING = 2**17  # Calls in Python, one point at a time.

_COMPILED_DTYPES = (bool, np.int64, np.float64)


class Attempt(NamedTuple):
    route: Route
    brief: bool = False  # Whether tracing gives way to Numba at a long loop.


@dataclass(frozen=True)
class Policy:
    """What may be done with a function.

    Parameters
    ----------
    routes
        Those that it may take.
    may_wait
        Whether a function that may just be undefined at every example is no error yet, since better ones may come.
    nan_out_of_range
        Whether a function that checks its range, and refuses all values near the origin, gives NaN outside that range.
        No chain could avoid trying such values. Numba's code cannot do this, so that route is then left out.
    """

    routes: tuple[Route, ...] = ROUTES
    may_wait: bool = False
    nan_out_of_range: bool = False

    @property
    def compiles(self) -> bool:
        return self.routes != (PYTHON,)

    def without(self, route: Route) -> Self:
        return replace(self, routes=tuple(other for other in self.routes if other != route))

    def attempts(self, draws: bool, obstacles: Sequence[Obstacle]) -> Iterator[Attempt]:
        """The ways to compile a function, in order. The caller adds to `obstacles` as each one fails."""
        if TRACED in self.routes:
            # A function that draws needs no gradient, so it is traced only where that is quicker, or Numba fails.
            yield Attempt(TRACED, brief=draws and NUMBA in self.routes)
        if NUMBA in self.routes:
            yield Attempt(NUMBA)
        if any(isinstance(obstacle, BetterUntraced) for obstacle in obstacles):
            yield Attempt(TRACED)

    def attempts_after(self, failed: Route) -> list[Attempt]:
        """The ways that are left to compile a function whose code on this route has proved wrong."""
        return [Attempt(NUMBA)] if failed == TRACED and NUMBA in self.routes else []


ANY_ROUTE = Policy()
IN_PYTHON = Policy((PYTHON,))
# For code that is NumPy calls already: Numba can take many seconds over those, and may run them slower.
WITHOUT_NUMBA = ANY_ROUTE.without(NUMBA)


def for_jit(jit: bool | None) -> Policy:
    """What a user's `jit` asks for: True forbids Python, and False goes straight to it."""
    if jit is False:
        return IN_PYTHON
    return ANY_ROUTE.without(PYTHON) if jit else ANY_ROUTE


def for_model(jit: bool | None, *, is_density: bool) -> Policy:
    """For a function that a model is built from, before any start is known."""
    return replace(for_jit(jit), may_wait=True, nan_out_of_range=is_density)


def for_loop_over_points(function: object, evaluations: float, single_route: Route | None) -> Policy:
    """For a loop that applies a function to many points.

    `single_route` is that of the function on one point, or None if it takes whole arrays. The loop gains little over
    single calls unless it is traced, which fuses and vectorises it.
    """
    is_promising = single_route in (None, TRACED) and python_function(function) is not None
    return WITHOUT_NUMBA if is_promising and evaluations >= WORTH_COMPILING else IN_PYTHON


def for_statistic(statistic: Callable[..., object], samples: Sequence[np.ndarray], values: int) -> Policy:
    """For a statistic of samples like these, which will read this many values in all."""
    if values < WORTH_COMPILING or any(sample.dtype not in _COMPILED_DTYPES for sample in samples):
        return IN_PYTHON
    return ANY_ROUTE if _has_loops(statistic) else WITHOUT_NUMBA


def _has_loops(function: Callable[..., object]) -> bool:
    """Whether the function or a helper loops in Python, which is where Numba repays the time that it takes."""
    reached = [function, *(value for _, value in reachable(function))]
    codes = (code for plain in filter(None, map(python_function, reached)) for code in code_objects(plain.__code__))
    return any("BACKWARD" in instruction.opname for code in codes for instruction in dis.get_instructions(code))
