"""Advances the chains on threads, a slice of time each in turn, until a stopping rule or the user ends the run."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.diagnostics import FEWEST_DRAWS, Finding, examine
from mcmc_engine.chains.escapes import Escape, find_escapes
from mcmc_engine.chains.report import convergence_warnings, earlier_bias, nan_remark, stranded
from mcmc_engine.chains.sinks import DrawBuffer, Sink
from mcmc_engine.chains.stopping import Stopping, StopReason
from mcmc_engine.chains.tallies import Tallies
from mcmc_engine.chains.view import AUDITED_ROWS, View
from mcmc_engine.chains.witnesses import different_function
from mcmc_engine.methods.base import Attributes
from mcmc_engine.threads import run_jobs

if TYPE_CHECKING:
    from tqdm import tqdm

# Advances a chain some way toward a goal. What it changes after a wait, it must change inside the guard.
Advance = Callable[[Chain, DrawBuffer, int, "Guard"], None]

_MOST_FINDINGS = 8
_SHORT_RUN_SECONDS = 0.5  # Until then the audit waits for the end, where it knows the extremes.
_SUMMARY_ROWS = 20_000
_SETTLING_DRAWS = 100  # After an escape, these and a tenth as many as went before it count as warm-up too.
_MOST_DISCARDED = 2  # Times the cap. A chain that drifts for ever is always escaping.


class _OutOfTime(Exception):
    pass


class Guard:
    """Shuts out a thread that was left behind in a slow step, and that comes back after the run has ended."""

    def __init__(self) -> None:
        self._lock, self._open = threading.Lock(), True

    def run(self, action: Callable[[], object]) -> None:
        with self._lock:
            if self._open:
                action()

    def close(self) -> None:
        with self._lock:
            self._open = False


def advance_here(chain: Chain, buffer: DrawBuffer, goal: int, guard: Guard) -> None:
    chain.advance(buffer.tables, buffer.first, goal)


class Driver:
    def __init__(
        self,
        chains: Sequence[Chain],
        sink: Sink,
        stopping: Stopping,
        advance: Advance,
        auditor: Auditor,
        threads: int,
        attrs: Attributes,
    ) -> None:
        self._chains, self._sink, self._stopping = chains, sink, stopping
        self._advance, self._auditor, self._threads = advance, auditor, threads
        self._escapes: list[Escape] = []  # Whose earlier draws are still in the posterior.
        self._job, self._guard = chains[0].job, Guard()
        self._busy: set[int] = set()
        self._began = time.perf_counter()
        self._earlier_steps = self._steps()
        self._tallies = Tallies(chains, sink)
        self._bar: tqdm | None = None
        self._chain_failed = False
        self._attrs = dict(attrs)
        self.reason, self.converged = StopReason.UNFINISHED, False
        self.seconds = sink.earlier_seconds
        self.warnings: list[str] = []

    @property
    def attrs(self) -> Attributes:
        """The trace's, as things stand."""
        return self._attrs | {
            "warmup": self._job.warmup + self._sink.discarded * self._job.thin,
            "sampling_time": self.seconds,
            "stop_reason": self.reason.value,
            "converged": int(self.converged),
        }

    def run(self, cap: int, progress: bool) -> None:
        """Whatever ends the run, the sink is finished with the draws so far. Ctrl-C is not passed on."""
        shown = progress and ((sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules)
        if shown:
            from tqdm import tqdm  # Slow to import.

            self._bar = tqdm(initial=self._earlier_steps, unit=" steps", unit_scale=True, delay=0.2)
        try:
            try:
                reason = self._until_stopped(cap)
            finally:
                self._end()
            self._audit()
            self.reason = reason
            self._assess()
        except KeyboardInterrupt:
            self.reason = StopReason.INTERRUPTED
            self.warnings = [f"Interrupted after {self._sink.count()} draws a chain, which have not been checked."]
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
                reason, ended = self._until_stopped_or_escaped(cap, ended), False
        except _OutOfTime:
            self._discard_before_escapes(cap)
            return StopReason.MAX_TIME
        return reason

    def _until_stopped_or_escaped(self, cap: int, ended: bool) -> StopReason | None:
        stopping, done = self._stopping, max(chain.draws for chain in self._chains) - self._sink.discarded
        for goal in stopping.checks(cap, done, ended):
            self._reach(goal)
            if self._discard_before_escapes(cap):
                return None
            if stopping.fixed or goal < FEWEST_DRAWS:
                break
            findings = examine(self._chains, self._sink, stopping.goal, most=1, rough=True)
            if not findings and self._tallies.allow_stop():
                return StopReason.ESS
            if stopping.may_give_up and (stopping.out_of_reach(findings, goal, cap) or self._tallies.are_hopeless()):
                return StopReason.STALLED
        return StopReason.CAP if stopping.draws is None or cap < stopping.draws else StopReason.DRAWS

    def _discard_before_escapes(self, cap: int) -> bool:
        """Make warm-up last until every chain has left any faint mode. With no warm-up, the user asked to see that."""
        sink, job = self._sink, self._job
        self._escapes = find_escapes(self._chains, sink)
        latest = max((escape.draw for escape in self._escapes if escape.faint), default=0)
        count = min(latest + latest // 10 + _SETTLING_DRAWS, (latest + sink.count()) // 2)
        at_rest = not self._busy and all(chain.draws for chain in self._chains)
        if not (latest and job.warmup and at_rest) or sink.discarded + count > _MOST_DISCARDED * cap:
            return False
        if not all(escape.faint for escape in self._escapes):  # Its draws are the only sign of another mode.
            return False
        self._tallies.forget(count)
        sink.discard(count, self.attrs | {"warmup": job.warmup + (sink.discarded + count) * job.thin})
        self._escapes = []
        return True

    def _reach(self, goal: int) -> None:
        last = self._sink.discarded + goal
        if behind := [chain for chain in self._chains if chain.draws < last]:
            self._sink.reserve(goal, self.attrs)
            if self._bar is not None:
                self._bar.total = sum(
                    chain.steps_for(last) if chain.draws < last else chain.clock.step for chain in self._chains
                )
            jobs = [partial(self._slice, chain, last) for chain in behind]
            run_jobs(jobs, self._threads, poll=self._poll, halt=self._halt)
            self._poll(last=True)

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
        if self._advance is not advance_here and (evidence := self._auditor.foreign_draw(view)):
            raise different_function(f"in a draw that it made, {evidence}")

    def _steps(self) -> int:
        return sum(chain.clock.step for chain in self._chains)

    def _poll(self, last: bool = False) -> None:
        elapsed = time.perf_counter() - self._began
        self.seconds = self._sink.earlier_seconds + elapsed
        if self._bar is not None:
            warming = any(chain.clock.step < self._job.warmup for chain in self._chains)
            self._bar.set_description("warm-up" if warming else "sampling", refresh=False)
            self._bar.update(self._steps() - self._bar.n)
        if not last:
            if self._stopping.max_time is not None and elapsed >= self._stopping.max_time:
                raise _OutOfTime
            self._halt()  # So that chains take turns, and a store hears from each.
            if elapsed > _SHORT_RUN_SECONDS:
                self._auditor.review()
        self._sink.tick(self.attrs)

    def _halt(self) -> None:
        for chain in self._chains:
            chain.pause()

    def _end(self) -> None:
        self._guard.close()
        self._halt()
        for thread in list(self._busy):  # Python code that is still running can be stopped. Compiled code cannot.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
        if self._steps() > self._earlier_steps:
            self.seconds = self._sink.earlier_seconds + time.perf_counter() - self._began
        if self._bar is not None:
            self._bar.close()

    def _assess(self) -> None:
        reason = self.reason
        count, goal, findings = self._sink.count(), self._stopping.goal, list[Finding]()
        if count < FEWEST_DRAWS:
            remedy = "Allow more max_time, or shorten warmup." if reason is StopReason.MAX_TIME else "Ask for more."
            self.warnings.append(f"{count} draws a chain are too few to check for convergence. {remedy}")
        elif reason is not StopReason.ESS:
            findings = examine(self._chains, self._sink, goal, most=_MOST_FINDINGS)
        idle = [str(chain.index) for chain in self._chains if not chain.draws]
        if count and idle:
            self.warnings.append(f"Chain {', '.join(idle)} had no draws yet, and is left out. Allow more max_time.")
        self.warnings += convergence_warnings(self._chains, findings, goal, reason)
        self.warnings += self._tallies.warnings(falls_short=bool(findings))
        self.warnings += earlier_bias(self._chains, self._sink)
        self.warnings += stranded(self._escapes)
        self.converged = not self.warnings
        self._attrs["nan_count"] = sum(chain.state.point.nans for chain in self._chains)
        if not self._sink.outdated:
            # A summary may rest on the tuning, as the evidence does on the temperatures, so it sees only the latest.
            since = max(chain.earlier_draws for chain in self._chains)
            view = View(self._chains, self._sink, _SUMMARY_ROWS, whole=False, since=since)
            self._attrs |= self._job.plan.summarise(view.statistic)
        self.warnings += nan_remark(self._chains, self._sink)
