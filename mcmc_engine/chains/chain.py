"""One chain: its state, and how to advance it. Threads, stores and workers all go through this."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sightings import Kind, Sighting, drain
from mcmc_engine.chains.starts import find_start
from mcmc_engine.chains.tables import POSTERIOR, STATS, Key, Tables, Variable, recorder
from mcmc_engine.errors import ModelError, show
from mcmc_engine.model.propriety import improper_parameter
from mcmc_engine.model.state import State
from mcmc_kernels.loop import Loop, LoopState, Recorder
from mcmc_kernels.point import Point
from mcmc_kernels.struct import fixed, zeros
from mcmc_kernels.watch import Watch

_FAR, _NEAR_ZERO = 1e12, 1e-100  # Values that make it worth asking whether the density is proper.
_WATCH_VALUES, _WATCH_ROWS = 2**19, (64, 4096)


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
        self.state = State(model, np.random.SeedSequence(job.seed, spawn_key=(index,)), job.warmup)
        self.step, self.clock = job.plan.start(self.state), self.state.point.clock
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
        if model.derived and not set(job.keep) <= values.keys():
            outputs = model.derived.new_outputs()
            derived.append(self.state.call(model.derived, outputs))
            values |= {str(output.path[0]): array for output, array in zip(model.derived.outputs, outputs, strict=True)}
        stats = ({"lp": density.cell("log_density")} if model.terms else {}) | self.step.stats
        self._cells = {(POSTERIOR, name): values[name] for name in job.keep}
        self._cells |= {(STATS, name): cell for name, cell in stats.items()}
        shapes = model.shapes()
        self.variables: dict[Key, Variable] = {
            (group, name): Variable(*shapes[name]) if group == POSTERIOR else Variable(cell.shape, cell.dtype)
            for (group, name), cell in self._cells.items()
        }
        idle = Recorder(columns=[], narrow=[])
        self._loop = Loop(state=self._loop_state, derived=derived, recorder=idle, thin=job.thin)
        self._tables: Tables | None = None
        self._pauses = sorted({*self.step.pauses, job.warmup})
        self._known_proper = set(job.plan.exact)

    @property
    def draws(self) -> int:
        return self.clock.draws

    @property
    def moves(self) -> int:
        """How many of its draws differ from the one before."""
        return max(self._loop_state.moves - 1, 0)

    @property
    def counts(self) -> Counter[str]:
        counts = Counter[str]()
        for name, cell in self.step.counts:
            counts[name] += int(cell)
        return counts

    def forget(self, name: str, count: int) -> None:
        """Take some events off one of the counts."""
        for own, cell in self.step.counts:
            if own == name:
                taken = min(count, int(cell))
                cell -= taken
                count -= taken

    def pause(self) -> None:
        """From another thread, ask `advance` to return after the step that it is on."""
        self._loop.pause = True

    def advance(self, tables: Tables, first: int, goal: int) -> None:
        """Step until there are `goal` draws, or until paused. Row 0 of the tables is for draw number `first`."""
        loop, last = self._loop, min(self.job.warmup + goal * self.job.thin, 2**62)
        if tables is not self._tables:
            loop.recorder, self._tables = recorder(self._cells, tables), tables
        loop.recorder.row, loop.pause = self.draws - first, False
        try:
            if not self._loop_state.started:
                seed = np.random.SeedSequence(self.job.seed, spawn_key=(self.index, 0))
                given = self.job.starts[self.index]
                find_start(self.state, self._loop_state.density, given, seed, self.index)
                self._sight(Kind.INIT if len(given) == len(self.job.model.params) else Kind.START, self.state)
                self.step.begin()
                self._loop_state.started = True
            for until in [*(pause for pause in self._pauses if self.clock.step < pause < last), last]:
                loop.until = until
                loop()
                if self.clock.step < until:
                    break
                if until in self.step.pauses:
                    self.step.tune(until)
                if until == self.job.warmup:
                    self._sight(Kind.END_OF_WARMUP, self.state)
            self._sight(Kind.DRAW if self.draws else Kind.IN_WARMUP, self.state)
            for rung in self.state.relatives[1:2]:
                self._sight(Kind.IN_WARMUP, rung)
            self._refuse_runaway()
        except Exception as error:
            self._sight(Kind.FAILURE, self.state.interrupted())
            explained = self.state.explain_error(error, self.index)
            raise explained from (error.__cause__ if explained is error else None)
        finally:
            self.sightings += drain(self.state.point.obstructions)

    def snapshot(self) -> np.ndarray:
        """The whole state as bytes, laid out as `layout` says."""
        return np.concatenate(self._bytes)

    def restore(self, snapshot: np.ndarray) -> None:
        start = 0
        for part in self._bytes:
            part[:] = snapshot[start : (start := start + part.size)]

    def layout(self) -> list[list[Any]]:
        return [[name, array.dtype.str, list(array.shape)] for name, array in self._loop_state.memory()]

    @cached_property
    def _bytes(self) -> list[np.ndarray]:
        return [array.reshape(-1).view(np.uint8) for _, array in self._loop_state.memory()]

    def _sight(self, kind: Kind, state: State) -> None:
        self.sightings.append(Sighting(kind, state.point.values.copy()))

    def _refuse_runaway(self) -> None:
        for name, value in self.state.values.items():
            size = np.abs(value)
            if name in self._known_proper or ((size < _FAR) & ((size > _NEAR_ZERO) | (size == 0))).all():
                continue
            # Warm-up may pass through a very vague prior, and come back once the data bear on the parameter.
            kept = self.clock.step > self.job.warmup
            if improper_parameter(self.state, range(len(self.job.model.terms)), [name], 1.0 if kept else 0.01):
                raise ModelError(
                    f"The density is improper in `{name}`, or so vague that much of its mass lies beyond floating "
                    f"point: chain {self.index} ran off to {show({name: value})}. Give `{name}` a proper prior that "
                    "is less vague, or bound it with mc.Interval."
                )
            if kept:
                self._known_proper.add(name)
