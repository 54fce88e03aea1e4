"""Makes many draws with a user's function that makes one."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mcmc_engine.compiler.audit import Mismatch, step_down
from mcmc_engine.compiler.functions.judge import Judge, Outcome, outcome_of
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.positional import ThreadBinding, compile_positional
from mcmc_engine.compiler.recorder import CaseRecorder
from mcmc_engine.compiler.spot_checks import Checks, forgiving, rounding_floor
from mcmc_engine.direct.pieces import rng_at
from mcmc_engine.direct.rows import in_slices
from mcmc_engine.distributions.rng import Rng
from mcmc_kernels.direct.blocks import STATE_EVERY, draw_rows
from mcmc_kernels.struct import Routine


class Drawing:
    """`draw(rng)`, compiled if it can be. Any draw can be made again, from a state of the stream a little before it."""

    def __init__(self, draw: Callable[[Rng], object]) -> None:
        self._compiled = compile_positional(draw, "draw", [(Rng.seeded(0),)], dtype=None)
        self._binding, self._recorder = ThreadBinding(), CaseRecorder()

    def __call__(self, rng: Rng, count: int) -> np.ndarray:
        routine, result = self._bound(rng)
        out = np.empty((count, *result.shape), result.dtype)
        states = np.empty((count // STATE_EVERY + 1, 4), np.uint64)

        def origins(rows: np.ndarray) -> np.ndarray:
            """A state of the stream, and the number of draws from there to each row."""
            return np.column_stack([states[rows // STATE_EVERY], (rows % STATE_EVERY).astype(np.uint64)])

        def failed(row: int, error: Exception) -> None:
            if self._compiled.compiled:
                self._compare(origins(np.array([row]))[0], error)
            error.add_note("This was in a proposal's draw.")
            raise error

        run = partial(draw_rows, routine, rng.stream, result.reshape(-1), out.reshape(count, result.size), states)
        in_slices(run, count, failed)
        if self._compiled.compiled:
            values = out.astype(float, copy=False)
            self._recorder.record(values, values, origins)
        return out

    def _bound(self, rng: Rng) -> tuple[Routine, np.ndarray]:
        """This thread's routine, set to draw from `rng`, and its result."""
        routine, _, (own,), result = self._binding.to(self._compiled)
        own.stream = rng.stream
        return routine, result

    def checks(self) -> Iterator[Checks]:
        if recorded := self._recorder.take_cases():
            cases, essential = recorded
            floor = rounding_floor(cases.values)

            def check(case: int) -> None:
                self._compare(cases.origins[case], [np.asarray(cases.values[case])], floor)

            yield Checks(check, essential, len(cases.points))

    def _compare(self, origin: np.ndarray, found: Outcome, floor: np.ndarray | float = 0.0) -> None:
        rng = rng_at(origin[:4])
        routine, _ = self._bound(rng)
        for _ in range(int(origin[4])):
            routine()
        state = np.array([rng.stream.a, rng.stream.b, rng.stream.c, rng.stream.counter], np.uint64)

        def difference(found: Outcome) -> str | None:
            def in_python(_: Arguments) -> list[np.ndarray]:
                (expected,) = self._compiled.in_python({self._compiled.names[0]: rng_at(state)})
                return [expected if isinstance(found, Exception) else forgiving(expected, found[0], floor)]

            return Judge(in_python, (), log_density=False).difference({}, found)

        def in_code() -> list[np.ndarray]:
            routine, result = self._bound(rng_at(state))
            routine()
            return [result]

        try:
            wrong = difference(found)
        except Exception as error:
            error.add_note("Raised by a proposal's draw in Python.")
            raise
        if wrong:
            reason = f"compiled, it {wrong}, from the same random numbers"
            demote = partial(step_down, self._compiled, reason, lambda: not difference(outcome_of(in_code)))
            raise Mismatch(f"The proposal's draw: {reason}.", demote)
