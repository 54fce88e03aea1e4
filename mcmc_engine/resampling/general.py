"""Any statistic, on resamples that are built a few at a time. It is compiled if it can be, and called if not."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.audit import step_down
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.judge import outcome_of
from mcmc_engine.compiler.graph.ordering import longest_sort
from mcmc_engine.compiler.policy import NUMBA, TRACED, for_statistic
from mcmc_engine.compiler.positional import Binding, bind_positional, compile_positional
from mcmc_engine.inputs import nan_where_masked
from mcmc_engine.resampling.auditing import IsRight, StatisticAudit, Versions
from mcmc_engine.resampling.groups import Group
from mcmc_engine.resampling.sources import Source, deletions, resamples, reweightings
from mcmc_engine.threads import leave_if_halted, run_pieces
from mcmc_kernels.faults import Fault
from mcmc_kernels.struct import zeros

_BATCH_VALUES = 2**16  # Values in a batch of resamples, which then stays in the cache.
_LONGEST_SORT = 32  # Not far beyond this, NumPy's vectorised sort makes up for the call in Python.


def on_slices(statistic: Callable[..., ArrayLike], *samples: np.ndarray) -> np.ndarray:
    """Apply a function of vectors along the last axis. The axes of its result come first, as in SciPy."""
    leading = np.shape(samples[0])[:-1]
    if not leading:
        return nan_where_masked(statistic(*samples))
    values = []
    for index in np.ndindex(leading):
        leave_if_halted()
        values.append(statistic(*(sample[index] for sample in samples)))
    return np.moveaxis(nan_where_masked(values), 0, -1).reshape(np.shape(values[0]) + leading)


def _bind(compiled: Compiled, samples: list[np.ndarray]) -> Binding:
    """Bind the statistic to vectors as long as these samples. Numba's code reads their lengths as it runs."""
    if compiled.route != NUMBA:
        return bind_positional(compiled)
    vectors, outputs = [zeros(sample.shape[-1:], sample.dtype) for sample in samples], compiled.new_outputs()
    routine = compiled.code.bind(dict(zip(compiled.request.example, vectors, strict=True)), outputs)
    return Binding(routine, vectors, [], outputs[0])


class GeneralStatistic:
    """A user's statistic. If `vectorized`, it takes `axis` and gets many versions of the data at once."""

    def __init__(
        self,
        statistic: Callable[..., ArrayLike],
        vectorized: bool,
        groups: list[Group],
        shape: tuple[int, ...],
        batch: int | None,
        threads: int | None,
        audit: StatisticAudit,
    ) -> None:
        self._statistic, self._vectorized, self._groups, self._shape = statistic, vectorized, groups, shape
        self._threads, self.audit = threads, audit
        self._in_batches = vectorized
        self._fault: str | None = None  # What was wrong with compiled code, which that for other lengths may share.
        self._compiles = not vectorized
        self._values = sum(sample.size for group in groups for sample in group.samples)
        self._batch = max(1, min(batch or _BATCH_VALUES, _BATCH_VALUES // self._values))

    @property
    def form(self) -> Self:
        """The statistic in the form to use now. This one changes its route by itself."""
        return self

    def resample(self, keys: list[np.ndarray]) -> np.ndarray:
        """The statistic on the resample of each key, along a last axis. `keys` has an array for each group."""
        return self._evaluate(resamples(self._groups, keys))

    def reweight(self, keys: list[np.ndarray]) -> np.ndarray:
        """The same for the Bayesian bootstrap. After the samples, the statistic takes each group's frequencies."""
        return self._evaluate(reweightings(self._groups, keys))

    def leave_one_out(self, number: int) -> np.ndarray:
        """The statistic without each unit of one group, along a last axis."""
        return self.leave_out(number, np.arange(self._groups[number].unit_count)[:, None])

    def leave_out(self, number: int, sets: np.ndarray) -> np.ndarray:
        """The statistic without each row of `sets`, which are units of one group."""
        return self._evaluate(deletions(self._groups, number, sets))

    def _evaluate(self, source: Source) -> np.ndarray:
        out, runs = np.empty((*self._shape, source.count)), source.runs_of_one_length()
        batches = [run[start : start + self._batch] for run in runs for start in range(0, len(run), self._batch)]
        compiled = self._compile(source.build(runs[0][:3]), source.count, len(runs) > 1) if self._compiles else None
        versions = Versions(source.noun, source.one)

        def task(piece: slice) -> None:
            batch = batches[piece.start]
            samples, due = source.build(batch), (*self._shape, len(batch))
            with np.errstate(all="ignore"):
                values = self._in_code(compiled, versions, batch, samples) if compiled else self._call(samples)
            if values.shape != due:
                raise ValueError(
                    f"statistic gave shape {values.shape} where {due} was due. Its shape must not depend on the "
                    "data, and if it takes `axis` it must reduce that axis alone."
                )
            out[..., batch] = values

        # A statistic that runs in Python may not be safe on several threads, so that takes the user's word.
        run_pieces(task, len(batches), 1, self._threads if compiled else self._threads or 1)
        if compiled:
            self.audit.note("compiled", out, versions, functools.partial(self._demote, compiled))
        elif self._in_batches:
            self.audit.note("called on a batch", out, versions, self._stop_batching)
        return out

    def _call(self, samples: list[np.ndarray]) -> np.ndarray:
        if not self._vectorized:
            return on_slices(self._statistic, *samples)
        if self._in_batches:
            return nan_where_masked(self._statistic(*samples, axis=-1))
        versions = zip(*(np.moveaxis(sample, -2, 0) for sample in samples), strict=True)
        return np.stack([nan_where_masked(self._statistic(*version, axis=-1)) for version in versions], axis=-1)

    def _in_code(
        self, compiled: Compiled, versions: Versions, batch: np.ndarray, samples: list[np.ndarray]
    ) -> np.ndarray:
        try:
            return self._run(compiled, samples)
        except Exception:  # The error stands only if Python raises too.
            for number in batch.tolist():
                found = outcome_of(lambda version: [self._run(compiled, version)], versions.samples(number))
                if isinstance(found, Exception):
                    self.audit.compare("compiled", versions, number, found, functools.partial(self._demote, compiled))
                    break
            raise

    def _stop_batching(self, reason: str, is_right: IsRight) -> str:
        self._in_batches = False
        return "Starting again, on one at a time."

    def _demote(self, compiled: Compiled, reason: str, is_right: IsRight) -> str:
        sentence = step_down(compiled, reason, lambda: is_right(functools.partial(self._run, compiled)))
        self._fault, self._compiles = reason, compiled.compiled
        return sentence

    def _compile(self, samples: list[np.ndarray], count: int, lengths_vary: bool = False) -> Compiled | None:
        policy = for_statistic(self._statistic, samples, count * self._values)
        if lengths_vary:  # Traced code is for one length alone.
            policy = policy.without(TRACED)
        if not policy.compiles:
            return None
        rows = [sample.reshape(-1, sample.shape[-1])[:3] for sample in samples]
        try:
            compiled = compile_positional(self._statistic, "statistic", list(zip(*rows, strict=True)), policy=policy)
        except ValueError:  # It may change its arguments, or draw numbers of its own, and SciPy allows both.
            return None
        if self._fault and compiled.route == TRACED:
            compiled.demote(self._fault)
        if compiled.traced and longest_sort(compiled.traced.results) > _LONGEST_SORT:
            compiled.demote("NumPy sorts this many numbers faster")
        return compiled if compiled.compiled else None

    def _run(self, compiled: Compiled, samples: list[np.ndarray]) -> np.ndarray:
        routine, arguments, _, result = _bind(compiled, samples)

        def statistic(*vectors: np.ndarray) -> np.ndarray:
            for argument, vector in zip(arguments, vectors, strict=True):
                argument[:] = vector
            try:
                routine()
            except Fault as fault:
                raise ValueError(f"statistic {fault}. Its shape must not depend on the data.") from None
            return result.copy()

        return on_slices(statistic, *samples)
