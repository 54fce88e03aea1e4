"""One chain's running summaries of the variables that `keep` leaves out."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.methods.base import Trouble
from mcmc_engine.model.structure import call_work
from mcmc_kernels.point import LabelledCall, Point
from mcmc_kernels.sketch import EDGES
from mcmc_kernels.struct import Indices, Struct, zeros
from mcmc_kernels.summary import Source, Summary

SUMMARY = "summary."  # Before the name of each of their arrays in a snapshot.

_ELEMENT_BYTES = 4 * 8 + EDGES * (8 + 4)
_SKETCH_WORK, _MOMENT_WORK = 30.0, 1.0  # For each element.
_SLIGHT_WORK = 200.0  # So much more than a step's is not worth saving by a subsample.
_SHARE = 0.1  # Of the steps' work, which a subsample takes in a long run.
_MOST_RETURNS = 16
_RERUNS = 3  # A rerun has no checkpoints, so one that outlasts every call must be given up.


def summary_bytes(job: Job) -> int:
    """The memory that one chain's summaries take."""
    return _ELEMENT_BYTES * sum(math.prod(shape) for part in job.summarised.values() for shape in part.values())


class Coverage(Struct):
    """Where a chain's summaries begin, and what it takes to make its earlier draws again."""

    first: int = 0  # The number of the first draw that they saw.
    reruns_left: int = 0
    returns: int = 0  # How many times it has gone back to warm-up,
    return_draws: Indices  # how many draws it had each time,
    return_troubles: Indices  # and why.


def _source(cells: np.ndarray) -> Source:
    types = {"floats": np.float64, "integers": np.int64, "flags": np.uint8}
    arrays = {field: np.empty(0, dtype) for field, dtype in types.items()}
    field = {"f": "floats", "i": "integers", "b": "flags"}[cells.dtype.kind]
    return Source(**arrays | {field: cells.reshape(-1).view(types[field])})


def _new_summary(job: Job, point: Point, cells: Sequence[np.ndarray], calls: list[LabelledCall]) -> Summary:
    size, model = sum(array.size for array in cells), job.model
    step_work = job.thin * (job.plan.evaluations * model.structure.value_work + model.space.size)
    value_work = call_work(model.derived) + _MOMENT_WORK * size if calls and model.derived else 0.0
    is_costly = value_work > step_work + _SLIGHT_WORK
    sample_work = _SKETCH_WORK * size + (value_work if is_costly else 0.0)
    return Summary(
        point=point,
        calls=calls,
        sources=[_source(array) for array in cells],
        values=zeros(size),
        origins=zeros(size),
        means=zeros(size),
        squares=zeros(size),
        edges=zeros((size, EDGES)),
        masses=zeros((size, EDGES), np.float32),
        work=zeros(EDGES),
        stride=max(math.ceil(sample_work / (_SHARE * step_work)), 1),
        is_costly=is_costly,
    )


class Summaries:
    def __init__(self, job: Job, point: Point, values: Mapping[str, np.ndarray], calls: list[LabelledCall]) -> None:
        """`calls` has `derived`, unless the loop runs that for a variable which is kept."""
        self._clock = point.clock
        self._parts = {
            part: _new_summary(job, point, [values[name] for name in shapes], calls if part == "derived" else [])
            for part, shapes in job.summarised.items()
        }
        self.coverage = Coverage(
            return_draws=zeros(_MOST_RETURNS, np.int64), return_troubles=zeros(_MOST_RETURNS, np.int64)
        )
        # These names and their meanings are part of the store's format.
        self.memory: dict[str, np.ndarray] = {}
        for part, summary in self._parts.items():
            for name in ("origins", "means", "squares", "edges", "masses"):
                self.memory[f"{SUMMARY}{part}.{name}"] = getattr(summary, name)
            for name in ("stride", "is_costly", "sampled", "covered", "draws"):
                self.memory[f"{SUMMARY}{part}.{name}"] = summary.cell(name)
        self.memory |= self.coverage.memory(SUMMARY)

    @property
    def routines(self) -> list[Summary]:
        """The one that may raise comes first, so that no other counts a draw which then fails."""
        return sorted(self._parts.values(), key=lambda summary: not summary.calls)

    @property
    def returns(self) -> list[tuple[int, Trouble]]:
        coverage = self.coverage
        return [(int(coverage.return_draws[k]), Trouble(coverage.return_troubles[k])) for k in range(coverage.returns)]

    def note_return(self, trouble: Trouble) -> None:
        """The chain has gone back to warm-up."""
        coverage, count = self.coverage, self.coverage.returns
        if count < _MOST_RETURNS:
            coverage.return_draws[count], coverage.return_troubles[count] = self._clock.draws, trouble.value
            coverage.returns += 1

    def restart(self, *, may_rerun: bool) -> None:
        """Forget every draw so far."""
        for summary in self._parts.values():
            summary.draws = summary.sampled = summary.covered = 0
        self.coverage.first, self.coverage.reruns_left = self._clock.draws, _RERUNS if may_rerun else 0

    def restore(self, stored: Mapping[str, np.ndarray]) -> None:
        """From the state of a chain with as many draws. If that has no summaries, these begin at the next draw."""
        self.restart(may_rerun=False)
        if self.memory.keys() <= stored.keys():
            # The counts go last, so that Ctrl-C leaves empty summaries and not torn ones.
            for name, array in sorted(self.memory.items(), key=lambda item: item[1].ndim == 0):
                array[...] = stored[name]
