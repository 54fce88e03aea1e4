"""One chain: its state, and how to advance it. Threads, stores and workers all go through this."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate

import numpy as np

from mcmc_engine import blas
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sightings import Kind, Sighting, drain
from mcmc_engine.chains.starts import find_start
from mcmc_engine.chains.summaries import Summaries
from mcmc_engine.chains.tables import POSTERIOR, STATS, Key, Tables, Variable, new_tables, recorder, redirect
from mcmc_engine.compiler.backend.lookout import cycles_go_on
from mcmc_engine.compiler.graph_code import setups_in
from mcmc_engine.errors import ModelError, show
from mcmc_engine.methods.base import Trouble
from mcmc_engine.methods.crossing import start_step
from mcmc_engine.model.propriety import improper_parameter
from mcmc_engine.model.state import State
from mcmc_engine.threads import cached_property
from mcmc_kernels.loop import Loop, LoopState, has_extremes
from mcmc_kernels.point import Point
from mcmc_kernels.struct import Routine, fixed, zeros
from mcmc_kernels.watch import Watch

_FAR, _NEAR_ZERO = 1e12, 1e-100  # Values that make it worth asking whether the density is proper.
_WATCH_VALUES, _WATCH_ROWS = 2**19, (64, 4096)
_START_STREAM, _RETUNING_STREAM = 0, 2  # Keys of a chain's other random streams. Predictions have 1.


def _new_watch(job: Job, point: Point) -> Watch:
    slots = np.concatenate([job.model.space.places[name].start + np.array(own) for name, own in job.watched.items()])
    rows = int(np.clip(_WATCH_VALUES // slots.size, *_WATCH_ROWS)) // 2 * 2
    return Watch(
        clock=point.clock,
        values=point.values,
        slots=fixed(slots, np.int64),
        rows=zeros((rows, slots.size)),
    )


class Chain:
    def __init__(self, job: Job, index: int) -> None:
        self.job, self.index, model = job, index, job.model
        self.state = State(model, self._seed(), job.warmup, job.survey)
        self.clock = self.state.point.clock
        self.clock.is_open_ended = job.plan.is_open_ended and job.given_warmup is None
        self.step = start_step(job.plan, self.state)
        density = self.state.density(gradient=job.plan.gradient)
        self.watch = _new_watch(job, self.state.point) if job.watched else None
        self._loop_state = LoopState(
            step=self.step.routine,
            density=density,
            due=job.warmup + job.thin,
            watches=[self.watch] if self.watch else [],
        )
        self.sightings: list[Sighting] = []  # Since they were last taken.

        values, derived = dict(self.state.values), []
        keeps_derived = not set(job.keep) <= values.keys()
        if model.derived and (keeps_derived or "derived" in job.summarised):
            outputs = model.derived.new_outputs()
            derived.append(self.state.call(model.derived, outputs))
            values |= {str(output.path[0]): array for output, array in zip(model.derived.outputs, outputs, strict=True)}
        self.summaries: Summaries | None = None
        if job.summarised:
            self.summaries = Summaries(job, self.state.point, values, [] if keeps_derived else derived)
        stats = {"lp": density.cell("log_density")} if model.terms else {}
        stats |= self.step.stats
        self._cells = {(POSTERIOR, name): values[name] for name in job.keep}
        self._cells |= {(STATS, name): cell for name, cell in stats.items()}
        shapes = model.shapes()
        self.variables: dict[Key, Variable] = {
            (group, name): Variable(*shapes[name]) if group == POSTERIOR else Variable(cell.shape, cell.dtype)
            for (group, name), cell in self._cells.items()
        }
        self._no_rows = new_tables(self.variables, 0)
        self._loop = Loop(
            state=self._loop_state,
            derived=derived if keeps_derived else [],
            summaries=[*self.summaries.routines] if self.summaries else [],
            recorder=recorder(self._cells, self._no_rows),
            thin=job.thin,
        )
        self._tables: Tables | None = None
        self._known_proper = set(job.plan.exact)

    @property
    def draws(self) -> int:
        return self.clock.draws

    @property
    def moves(self) -> int:
        """How many of its draws differ from the one before."""
        return max(self._loop_state.moves - 1, 0)

    @property
    def earlier_draws(self) -> int:
        """How many of its draws are from before it last tuned again."""
        return self._loop_state.earlier_draws

    @property
    def is_compiled(self) -> bool:
        """Whether none of the functions that it calls runs in Python."""
        return all(function.compiled and not function.black_boxes for function in self.state.functions)

    def reproducible_blas(self) -> AbstractContextManager[object]:
        """For whoever advances the chain. A function in Python keeps BLAS's threads, since it gets no others."""
        return blas.one_thread() if self.is_compiled else nullcontext()

    def steps_for(self, draws: int) -> int:
        """The step count at which it will have so many draws, as things stand."""
        return min(self._loop_state.due + (draws - self.draws - 1) * self.job.thin, 2**62)

    def retune(self, trouble: Trouble) -> bool:
        """Go back to warm-up, if the step has more to try. Its draws so far must then leave the posterior."""
        end = self.step.retune(trouble) if self.step.retune else 0
        if end:
            self.clock.warmup, self._loop_state.due = end, end + self.job.thin
            if self.summaries:
                self.summaries.note_return(trouble)
        return bool(end)

    def pause(self) -> None:
        """From another thread, ask `advance` to return after the step that it is on."""
        self._loop.pause = True

    def advance(self, tables: Tables, first: int, goal: int) -> None:
        """Step until there are `goal` draws, or until paused. Row 0 of the tables is for draw number `first`."""
        loop = self._loop
        if tables is not self._tables:
            self._record_in(tables)
        loop.recorder.row, loop.pause = self.draws - first, False
        try:
            if not self._loop_state.started:
                self._start()
            while self.draws < goal and self._run_to_a_pause(goal):
                pass
            self._sight(Kind.DRAW if self.draws > self.earlier_draws else Kind.IN_WARMUP, self.state)
            for rung in self.state.relatives[1:2]:
                self._sight(Kind.IN_WARMUP, rung)
            self._refuse_runaway()
        except Exception as error:
            self._sight(Kind.FAILURE, self.state.interrupted())
            explained = self.state.explain_error(error, self.index)
            raise explained from (error.__cause__ if explained is error else None)
        finally:
            self.sightings += drain(self.state.point.obstructions)

    def step_to(self, step: int) -> None:
        """Take the steps up to this count, which must come before its next draw."""
        self._loop.until, self._loop.pause = step, False
        self._loop()

    @cached_property
    def memory(self) -> dict[str, np.ndarray]:
        """A view of everything that changes as it runs, by name."""
        summaries = self.summaries.memory if self.summaries else {}
        return self._lasting | dict(self._loop_state.memory("sampler.")) | summaries

    @property
    def revisions(self) -> dict[str, int]:
        """Those that its structs declare, by their paths."""
        return {path: struct.revision for path, struct in self._loop_state.walk("sampler.") if struct.revision}

    def snapshot(self) -> np.ndarray:
        """The bytes of `memory`, end to end."""
        return np.frombuffer(bytearray().join(part for part, _ in self._bytes), np.uint8)

    def restore(self, snapshot: np.ndarray) -> None:
        content = snapshot.data
        for part, place in self._bytes:
            part[:] = content[place]

    def tune_again(self, stored: Mapping[str, np.ndarray], times: int) -> None:
        """Take over from another sampler's chain, before any step. This is the `times`th time that the run does so.

        The chain will warm up from the stored position, on a stream that it has never used, and then add to its draws.
        """
        for name, array in self._lasting.items():
            array[...] = stored[name]
        self._loop_state.earlier_draws = self.draws
        self._loop_state.moves = self.moves  # The next draw will count as one, as a chain's first does.
        self.state.reseed(self._seed(_RETUNING_STREAM, times))

    def retire(self) -> None:
        """Let go of its run's draws."""
        self._record_in(self._no_rows)

    def start_over(self, job: Job, index: int, blank: np.ndarray) -> None:
        """Become what a new chain of a like job would be. `blank` is the snapshot of any new one."""
        self.job, self.index = job, index
        self.sightings, self._known_proper = [], set(job.plan.exact)
        self.restore(blank)
        self.state.take_over(job.model, self._seed(), job.survey)
        for setup in self._setups:
            setup()

    @cached_property
    def _setups(self) -> list[Routine]:
        return setups_in(self._loop) if self.job.model.settled else []

    @cached_property
    def _lasting(self) -> dict[str, np.ndarray]:
        """What outlives a change of sampler. These names and their meanings are part of the store's format."""
        point = self.state.point
        return {
            "position": point.values,
            "placed": self._loop_state.cell("placed"),
            "draws": self.clock.cell("draws"),
            "moves": self._loop_state.cell("moves"),
            "nans": point.cell("nans"),
            "late_nans": point.cell("late_nans"),
            "nan_example": point.nan_example,
            "nan_distance": point.cell("nan_distance"),
        }

    @cached_property
    def _bytes(self) -> list[tuple[memoryview, slice]]:
        """Those of each array in `memory`, and their place in a snapshot."""
        parts = [array.reshape(-1).view(np.uint8).data for array in self.memory.values()]
        ends = accumulate(map(len, parts))
        return [(part, slice(end - len(part), end)) for part, end in zip(parts, ends, strict=True)]

    def _record_in(self, tables: Tables) -> None:
        redirect(self._loop.recorder, [tables[key] for key in self._cells])
        self._tables = tables

    def _seed(self, *purpose: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.job.seed, spawn_key=(self.index, *purpose))

    def _run_to_a_pause(self, goal: int) -> bool:
        """Tune there, if the step asks to. False if another thread has paused it first."""
        clock, pauses = self.clock, self.step.pauses()
        stops = (*pauses, clock.warmup, self.steps_for(goal))
        self._loop.until = until = min(stop for stop in stops if stop > clock.step)
        with cycles_go_on(clock.step >= clock.warmup):
            self._loop()
        if clock.step < until:
            return False
        if until in pauses:
            planned = clock.warmup
            self.step.tune(until)
            self._loop_state.due += clock.warmup - planned
        if until == clock.warmup:
            self._sight(Kind.END_OF_WARMUP, self.state)
        return True

    def _start(self) -> None:
        given = self.job.starts[self.index]
        if self._loop_state.placed:
            given = {name: value.copy() for name, value in self.state.values.items()}
        find_start(
            self.state, self._loop_state.density, given, self._seed(_START_STREAM), self.index, self.step.menders
        )
        self._sight(Kind.INIT if len(given) == len(self.job.model.params) else Kind.START, self.state)
        self.step.begin()
        self._loop_state.placed = self._loop_state.started = True

    def _sight(self, kind: Kind, state: State) -> None:
        self.sightings.append(Sighting(kind, state.point.values.copy()))

    def _refuse_runaway(self) -> None:
        if not has_extremes(self.state.point.values, _NEAR_ZERO, _FAR):
            return
        for name, value in self.state.values.items():
            size = np.abs(value)
            if name in self._known_proper or ((size < _FAR) & ((size > _NEAR_ZERO) | (size == 0))).all():
                continue
            # Warm-up may pass through a very vague prior, and come back once the data bear on the parameter.
            kept = self.clock.step > self.clock.warmup
            if improper_parameter(self.state, range(len(self.job.model.terms)), [name], 1.0 if kept else 0.01):
                raise ModelError(
                    f"The density is improper in `{name}`, or so vague that much of its mass lies beyond floating "
                    f"point: chain {self.index} ran off to {show({name: value})}. Give `{name}` a proper prior that "
                    "is less vague, or bound it with mc.Interval."
                )
            if kept:
                self._known_proper.add(name)
