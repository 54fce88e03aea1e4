"""Advances the chains on threads, a slice of time each in turn, until a stopping rule or the user ends the run."""

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from mcmc_engine.chains.advance import Advance, Guard
from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.diagnostics import FEWEST_DRAWS, Finding, examine, rough_ess
from mcmc_engine.chains.mode_report import mode_attributes, mode_warnings
from mcmc_engine.chains.progress import Progress
from mcmc_engine.chains.report import (
    convergence_warnings,
    earlier_bias,
    nan_remark,
    solver_remark,
    stranded,
    unfinished_warmup,
)
from mcmc_engine.chains.rerun import Rerun, may_rerun, partial_summaries
from mcmc_engine.chains.setbacks import Setbacks
from mcmc_engine.chains.sinks import DrawBuffer, Sink
from mcmc_engine.chains.stopping import Stopping, StopReason
from mcmc_engine.chains.summaries import summary_bytes
from mcmc_engine.chains.tallies import Tallies
from mcmc_engine.chains.view import AUDITED_ROWS, View
from mcmc_engine.chains.witnesses import different_function
from mcmc_engine.methods.base import Attributes
from mcmc_engine.threads import run_jobs
from mcmc_kernels.waiting import KERNELS, has_display, running_time

_MOST_FINDINGS = 8
_SHORT_RUN_SECONDS = 0.5  # Until then the audit waits for the end, where it knows the extremes.
_SUMMARY_ROWS = 20_000
_SNAPSHOT_BYTES_A_SECOND = 2e8  # Of a slice. One may end in a snapshot, which should take a small share of it.
_FIRST_SHOWN = 100  # The bar's ESS is worked out at so many draws, and each time they have doubled.


class _OutOfTime(Exception):
    pass


class Driver:
    def __init__(
        self,
        chains: Sequence[Chain],
        sink: Sink,
        stopping: Stopping,
        advance: Advance,
        auditor: Auditor,
        attrs: Attributes,
        survey_seconds: float,
    ) -> None:
        self._chains, self._sink, self._stopping = chains, sink, stopping
        self._advance, self._auditor = advance, auditor
        self._job, self._guard = chains[0].job, Guard()
        self._busy: set[int] = set()
        self._began, self._survey_seconds = running_time() - survey_seconds, survey_seconds
        self._earlier_steps, self._earlier_wait = self._steps(), KERNELS.seconds()
        self._tallies = Tallies(chains, sink)
        self._setbacks = Setbacks(chains, sink, stopping, self._tallies)
        self._reruns: list[Rerun] = []  # Those that are running.
        self._slice_seconds = summary_bytes(self._job) / _SNAPSHOT_BYTES_A_SECOND if self._job.summarised else 0.0
        self._next_turn = 0.0
        self._progress: Progress | None = None
        self._goal = 0  # The draws at which the present stretch ends.
        self._findings: dict[tuple[int, int, bool], list[Finding]] = {}  # The latest.
        self._chain_failed = False
        self._attrs = dict(attrs)
        self.reason, self.converged = StopReason.UNFINISHED, False
        self.seconds = sink.earlier_seconds
        self.warnings: list[str] = []

    @property
    def attrs(self) -> Attributes:
        """The trace's, as things stand."""
        return self._attrs_after(self._sink.discarded)

    def _attrs_after(self, discarded: int) -> Attributes:
        warmups = (chain.steps_for(max(discarded, chain.earlier_draws)) for chain in self._chains)
        return self._attrs | {
            "warmup": max(warmups),
            "compile_time": cast(float, self._attrs["compile_time"]) + KERNELS.seconds() - self._earlier_wait,
            "sampling_time": self.seconds,
            "stop_reason": self.reason.value,
            "converged": int(self.converged),
        }

    def run(self, cap: int, progress: bool) -> None:
        """Whatever ends the run, the sink is finished with the draws so far. Ctrl-C is not passed on."""
        if progress and has_display():
            self._progress = Progress(self._earlier_steps)
        reason = StopReason.UNFINISHED
        try:
            try:
                reason = self._until_stopped(cap)
            finally:
                self._end(reason.by_rule)
            self._audit()
            self.reason = reason
            self._assess()
        except KeyboardInterrupt:
            self.reason = StopReason.INTERRUPTED
            self.warnings = [f"Interrupted after {self._sink.count()} draws a chain, which have not been checked."]
            self.warnings[0] += self._unfinished_warmup()
        except Exception:
            self.reason = StopReason.ERROR
            if self._chain_failed:
                self._auditor.inquire()
            raise
        finally:
            self._sink.finish(self.attrs)

    def _until_stopped(self, cap: int) -> StopReason:
        ended, reason = self._sink.ended, None
        try:
            while reason is None:
                if self._job.summarised:
                    self._rerun()
                reason, ended = self._until_stopped_or_set_back(cap, ended), False
        except _OutOfTime:
            self._discard_before_escapes(cap)
            return StopReason.MAX_TIME
        return reason

    def _until_stopped_or_set_back(self, cap: int, ended: bool) -> StopReason | None:
        """None if draws have been moved to warm-up."""
        stopping = self._stopping
        for goal in stopping.checks(cap, self._most_draws(), ended):
            if not self._reach_unless_retuned(goal, cap) or self._discard_before_escapes(cap):
                return None
            if stopping.fixed or goal < FEWEST_DRAWS:
                break
            findings = self._examine(rough=True)
            if not findings and self._tallies.allow_stop() and (goal == cap or self._setbacks.allow_stop()):
                return StopReason.ESS
            if stopping.may_give_up and (stopping.out_of_reach(findings, goal, cap) or self._tallies.are_hopeless()):
                return StopReason.STALLED
        return StopReason.CAP if stopping.draws is None or cap < stopping.draws else StopReason.DRAWS

    def _most_draws(self) -> int:
        return max(chain.draws for chain in self._chains) - self._sink.discarded

    def _examine(self, rough: bool) -> list[Finding]:
        key = self._sink.discarded, self._sink.count(), rough
        if key not in self._findings:
            most = 1 if rough else _MOST_FINDINGS
            self._findings = {key: examine(self._chains, self._sink, self._stopping.goal, most=most, rough=rough)}
        return self._findings[key]

    def _reach_unless_retuned(self, goal: int, cap: int) -> bool:
        """On the way it stops wherever the chains may go back to warm-up, and where the bar wants a new ESS."""
        retuning, shown = self._setbacks.retuning_counts(goal, cap), set()
        if any(chain.draws < self._sink.discarded + goal for chain in self._chains):
            self._sink.reserve(goal, self.attrs)
        if self._progress:
            self._goal, shown = goal, {_FIRST_SHOWN << k for k in range(goal.bit_length())}
            self._progress.begin_stretch(is_last=goal == cap)
        done = self._most_draws()
        for count in [*sorted(count for count in retuning | shown if done <= count < goal), goal]:
            self._reach(count)
            is_final = self._stopping.fixed and count == cap  # Then the run's own verdict can serve.
            if count in retuning and self._setbacks.retune(self._elapsed(), partial(self._examine, rough=not is_final)):
                self._discard(count)
                return False
            if self._progress and self._progress.is_visible and count >= FEWEST_DRAWS:
                self._progress.ess = rough_ess(self._chains, self._sink)
                self._poll(last=True)
        return True

    def _discard_before_escapes(self, cap: int) -> bool:
        count = self._setbacks.draws_before_escapes(cap)
        if not count or self._busy:
            return False
        self._discard(count)
        return True

    def _discard(self, count: int) -> None:
        self._tallies.forget(count)
        for chain in self._chains:
            if chain.summaries:
                chain.summaries.restart(may_rerun=True)
        self._sink.discard(count, self._attrs_after(self._sink.discarded + count))
        self._setbacks.escapes = []
        if self._progress:
            self._progress.ess = None

    def _rerun(self) -> None:
        """Give the summaries the draws that they lost with those that went to warm-up, if there is time for it."""
        chains = [chain for chain in self._chains if may_rerun(chain, self._sink.discarded)]
        if not chains or self._elapsed() + self.seconds > (self._stopping.max_time or math.inf):
            return
        for chain in chains:
            assert chain.summaries
            chain.summaries.coverage.reruns_left -= 1
            self._sink.commit(chain, self._sink.buffer(chain))
        # As many at a time as there are threads, since each takes the memory of a chain.
        count = self._advance.threads
        for start in range(0, len(chains), count):
            self._reruns = [Rerun(chain, self._sink.discarded) for chain in chains[start : start + count]]
            self._run_slices([partial(rerun.proceed, self._advance_rerun) for rerun in self._reruns])
            for rerun in self._reruns:
                rerun.conclude()
        self._reruns = []
        for chain in chains:
            self._sink.commit(chain, self._sink.buffer(chain))

    def _advance_rerun(self, chain: Chain, buffer: DrawBuffer, goal: int) -> None:
        self._busy.add(threading.get_ident())
        try:
            self._advance(chain, buffer, goal, self._guard)
        finally:
            self._busy.discard(threading.get_ident())

    def _reach(self, goal: int) -> None:
        last = self._sink.discarded + goal
        if behind := [chain for chain in self._chains if chain.draws < last]:
            self._run_slices([partial(self._slice, chain, last) for chain in behind])
            self._poll(last=True)

    def _run_slices(self, jobs: list[Callable[[], bool]]) -> None:
        """Until each job says that it has no more to do. The number of threads may change on the way."""
        while jobs:
            threads, waiting = self._advance.begin(), list[Callable[[], bool]]()
            turns = [partial(self._take_turn, job, threads, waiting) for job in jobs]
            run_jobs(turns, threads, poll=self._poll, halt=self._halt)
            jobs = waiting

    def _take_turn(self, job: Callable[[], bool], threads: int, waiting: list[Callable[[], bool]]) -> bool:
        if self._advance.threads == threads:
            return job()
        waiting.append(job)
        return False

    def _slice(self, chain: Chain, goal: int) -> bool:
        buffer = self._sink.buffer(chain)
        self._busy.add(threading.get_ident())
        try:
            self._advance(chain, buffer, min(goal, buffer.last), self._guard)
        except Exception:
            self._chain_failed = True
            raise
        else:
            self._guard.run(partial(self._sink.commit, chain, buffer))
        finally:
            sightings, chain.sightings = chain.sightings, []
            self._auditor.note(sightings)
            self._tallies.note(sightings)
            self._busy.discard(threading.get_ident())
        return chain.draws < goal

    def _audit(self) -> None:
        view = View(self._chains, self._sink, AUDITED_ROWS)
        self._auditor.conclude(view)
        if self._advance.has_used_workers and (evidence := self._auditor.foreign_draw(view)):
            raise self._advance.foreign(different_function(f"in a draw that it made, {evidence}"))

    def _steps(self) -> int:
        return sum(chain.clock.step for chain in self._chains)

    def _elapsed(self) -> float:
        return running_time() - self._began

    def _unfinished_warmup(self) -> str:
        seconds = self.seconds - self._sink.earlier_seconds - self._survey_seconds
        return unfinished_warmup(self._chains, (self._steps() - self._earlier_steps) / max(seconds, 1e-9))

    def _poll(self, last: bool = False) -> None:
        elapsed = self._elapsed()
        self.seconds = self._sink.earlier_seconds + elapsed
        if self._progress:
            draws = self._sink.discarded + self._goal
            goal = sum(chain.steps_for(max(draws, chain.draws)) for chain in self._chains)
            is_warming_up = any(chain.clock.step < chain.clock.warmup for chain in self._chains)
            self._progress.update(self._steps(), goal, is_warming_up, self._tallies.notes())
        if not last:
            if self._stopping.max_time is not None and elapsed >= self._stopping.max_time:
                raise _OutOfTime
            if elapsed >= self._next_turn:
                self._halt()  # So that chains take turns, and a store hears from each.
                self._next_turn = elapsed + self._slice_seconds
            if elapsed > _SHORT_RUN_SECONDS:
                self._auditor.review()
        self._sink.tick(self.attrs)

    def _halt(self) -> None:
        for chain in self._chains:
            chain.pause()
        for rerun in self._reruns:
            rerun.chain.pause()

    def _end(self, is_complete: bool) -> None:
        self._guard.close()
        self._halt()
        for thread in list(self._busy):  # This stops Python code, and compiled code at its next lookout.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
        if self._steps() > self._earlier_steps:
            self.seconds = self._sink.earlier_seconds + self._elapsed()
        if self._progress:
            self._progress.close(is_complete)

    def _assess(self) -> None:
        reason = self.reason
        count, goal, findings = self._sink.count(), self._stopping.goal, list[Finding]()
        if count < FEWEST_DRAWS:
            remedy = "Allow more max_time, or shorten warmup." if reason is StopReason.MAX_TIME else "Ask for more."
            few = f"{count} draws a chain are too few to check for convergence."
            self.warnings.append(f"{few}{self._unfinished_warmup()} {remedy}")
        elif reason is not StopReason.ESS:
            findings = self._examine(rough=False)
        idle = [str(chain.index) for chain in self._chains if not chain.draws]
        if count and idle:
            left_out = f"Chain {', '.join(idle)} had no draws yet, and is left out."
            self.warnings.append(f"{left_out}{self._unfinished_warmup()} Allow more max_time.")
        self.warnings += convergence_warnings(self._chains, findings, goal, reason)
        self.warnings += self._tallies.warnings(falls_short=bool(findings))
        self.warnings += earlier_bias(self._chains, self._sink)
        self.warnings += stranded(self._setbacks.escapes)
        # A summary may rest on the tuning, as the evidence does on the temperatures, so it sees only the latest.
        since = max(chain.earlier_draws for chain in self._chains)
        view = View(self._chains, self._sink, _SUMMARY_ROWS, whole=False, since=since)
        self.warnings += mode_warnings(view)
        self.converged = not self.warnings
        self._attrs["nan_count"] = sum(chain.state.point.nans for chain in self._chains)
        if any(term.calls_solvers for term in self._job.model.terms):
            self._attrs["solver_failures"] = sum(chain.state.point.failures for chain in self._chains)
        if not self._sink.outdated:
            self._attrs |= self._job.plan.summarise(view.statistic) | mode_attributes(view)
            self._attrs |= self._chains[0].step.describe()
        self.warnings += nan_remark(self._chains, self._sink)
        self.warnings += solver_remark(self._chains)
        if self._job.summarised and not self._sink.outdated:
            self.warnings += partial_summaries(self._chains, self._sink.discarded)
