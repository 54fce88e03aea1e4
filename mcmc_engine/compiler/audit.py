"""Judges a fast form of a user's function against the function itself, and starts the work again if they differ."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.judge import Judge, Outcome, outcome_of
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.errors import PerformanceWarning, show, warn
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Routine, zeros

T = TypeVar("T")

_FREE_SECONDS, _SHARE = 0.0002, 0.01
_NEW_CODE_SECONDS = 0.01  # A small share of its compilation, in the same way.


class Mismatch(Exception):
    """The message shows the point. `step_down` gives up the form at fault, and says in a sentence what takes over."""

    def __init__(self, message: str, step_down: Callable[[], str]) -> None:
        super().__init__(message)
        self.step_down = step_down


def step_down(function: Compiled, reason: str, passes: Callable[[], bool]) -> str:
    """Give up code that is wrong for the next that `passes`, and say which that is."""
    function.demote(reason, passes)
    return f"Starting again, {'compiled by Numba' if function.compiled else 'in Python'}."


def audited(work: Callable[[], T], sequel: Callable[[], str] = lambda: "") -> T:
    """Do the work, from the start again after each mismatch. `sequel` adds to the warning, once the form is changed."""
    while True:
        try:
            return work()
        except Mismatch as error:
            mismatch = error
        warn(f"{mismatch} {mismatch.step_down()} {sequel()}".strip(), PerformanceWarning)


class Allowance:
    """The time for comparisons beyond the few that are always made: a small share of the work so far."""

    def __init__(self, *, newly_compiled: bool = False) -> None:
        self._began, self._spent = time.perf_counter(), -_NEW_CODE_SECONDS if newly_compiled else 0.0
        self._forgiving, self._longest = newly_compiled, 0.0  # One pause of the process must not use it all up.

    @property
    def remains(self) -> bool:
        spent = self._spent - self._longest if self._forgiving else self._spent
        return spent < _FREE_SECONDS + _SHARE * (time.perf_counter() - self._began)

    @contextmanager
    def spending(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - start
            self._spent, self._longest = self._spent + seconds, max(self._longest, seconds)


class Comparison:
    """Compares the code that a function was compiled to with the function, at any point."""

    def __init__(self, function: Compiled, data: Arguments, *, log_density: bool = False) -> None:
        self._function, self._seed = function, 0
        self._data = {name: data[name] for name in function.names if name in data}
        self._streams = {name: value for name, value in function.example.items() if isinstance(value, Generator)}
        self._varying = [name for name in function.names if name not in self._data and name not in self._streams]
        self._judge = Judge(self._in_python, self._varying, log_density)
        self._bound: tuple[Routine, dict[str, Any], list[np.ndarray]] | None = None

    def check(
        self, values: Arguments, found: Outcome | None = None, *, incidental: bool = False, negligible: float = -np.inf
    ) -> None:
        """Raise `Mismatch`, or Python's own exception. `found` is what the code gave, if the caller has run it already.

        A function that draws is given the same stream in both forms, and another at each check.
        """
        self._seed += 1
        point = {name: values[name] for name in self._varying}
        found = outcome_of(self._in_code, point) if found is None else found
        try:
            wrong = self._judge.difference(point, found, incidental=incidental, negligible=negligible)
        except Exception as error:
            error.add_note(f"Raised by {self._function.label} in Python, given {show(point)}.")
            raise
        if wrong:
            reason = f"compiled, it {wrong}" + (f", at {show(point)}" if point else "")
            kept, seed = {name: np.array(value) for name, value in point.items()}, self._seed

            demote = partial(step_down, self._function, reason, lambda: self._passes(kept, seed))
            raise Mismatch(f"{self._function.label}: {reason}.", demote)

    def _passes(self, point: Arguments, seed: int) -> bool:
        """Whether the code that the function has now is right at a point where the last was wrong."""
        self._bound, self._seed = None, seed
        return self._judge.difference(point, outcome_of(self._in_code, point)) is None

    def _in_python(self, point: Arguments) -> Sequence[np.ndarray]:
        streams = {name: generator.seeded(self._seed) for name, generator in self._streams.items()}
        return self._function.in_python({**self._data, **point, **streams})

    def _in_code(self, point: Arguments) -> Sequence[np.ndarray]:
        if self._bound is None:
            example, outputs = self._function.example, self._function.new_outputs()
            cells: dict[str, Any] = {name: zeros(example[name].shape, example[name].dtype) for name in self._varying}
            cells |= {name: generator.seeded(0) for name, generator in self._streams.items()}
            self._bound = self._function.bind(cells | self._data, outputs), cells, outputs
        routine, cells, outputs = self._bound
        for name, value in point.items():
            cells[name][...] = value
        for name in self._streams:
            cells[name].stream = Stream.seeded(self._seed)
        routine()
        return outputs
