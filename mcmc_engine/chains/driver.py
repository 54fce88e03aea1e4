"""Advances the chains on threads, a slice of time each in turn, until a stopping rule or the user ends the run."""

import ctypes
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.diagnostics import FEWEST_DRAWS, Finding, examine
from mcmc_engine.chains.escapes import Escape, find_escapes
from mcmc_engine.chains.report import faults, has_travelled, nan_remark, stranded
from mcmc_engine.chains.sightings import Kind
from mcmc_engine.chains.sinks import Buffer, Sink
from mcmc_engine.chains.stopping import Stopping
from mcmc_engine.chains.tables import STATS
from mcmc_engine.chains.view import AUDITED_ROWS, View
from mcmc_engine.chains.witnesses import different_function
from mcmc_engine.threads import run_jobs

# Advances a chain some way toward a goal. What it changes after a wait, it must change inside the guard.
Advance = Callable[[Chain, Buffer, int, "Guard"], None]

_MOST_FINDINGS = 8
_DIVERGENCES_KEPT = 96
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


def advance_here(chain: Chain, buffer: Buffer, goal: int, guard: Guard) -> None:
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
        attrs: dict[str, Any],
    ) -> None:
        self._chains, self._sink, self._stopping = chains, sink, stopping
        self._advance, self._auditor, self._threads = advance, auditor, threads
        self._escapes: list[Escape] = []  # Whose earlier draws are still in the posterior.
        self._job, self._guard = chains[0].job, Guard()
        self._busy: set[int] = set()
        self._began = time.perf_counter()
        self._earlier_steps = self._steps()
        self._divergences: deque[np.ndarray] = deque(maxlen=_DIVERGENCES_KEPT)
        self._bar: Any = None
        self._chain_failed = False
        self.attrs: dict[str, Any] = attrs | {
            "warmup": self._job.warmup + sink.discarded * self._job.thin,
            "sampling_time": sink.earlier_seconds,
            "stop_reason": "unfinished",
            "converged": 0,
        }
        self.warnings: list[str] = []

    def run(self, cap: int, progress: bool) -> None:
        """Whatever ends the run, the sink is finished with the draws so far. Ctrl-C is not passed on."""
        shown = progress and ((sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules)
        self._bar = tqdm(initial=self._earlier_steps, unit=" steps", unit_scale=True, delay=0.2) if shown else None
        try:
            try:
                reason = self._until_stopped(cap)
            finally:
                self._end()
            self._audit()
            self.attrs["stop_reason"] = reason
            self._assess(reason)
        except KeyboardInterrupt:
            self.attrs["stop_reason"] = "interrupted"
            self.warnings = [f"Interrupted after {self._sink.count()} draws a chain, which have not been checked."]
        except Exception:
            self.attrs["stop_reason"] = "error"
            if self._chain_failed:
                self._auditor.inquire()
            raise
        finally:
            self._sink.finish(self.attrs)

    def _until_stopped(self, cap: int) -> str:
        settled, reason = self._sink.settled, None
        try:
            while reason is None:
                reason, settled = self._until_stopped_or_escaped(cap, settled), False
        except _OutOfTime:
            self._discard_before_escapes(cap)
            return "max_time"
        return reason

    def _until_stopped_or_escaped(self, cap: int, settled: bool) -> str | None:
        stopping, done = self._stopping, max(chain.draws for chain in self._chains) - self._sink.discarded
        for goal in stopping.checks(cap, done, settled):
            self._reach(goal)
            if self._discard_before_escapes(cap):
                return None
            if stopping.fixed or goal < FEWEST_DRAWS:
                break
            findings = examine(self._chains, self._sink, stopping.goal, most=1, rough=True)
            if not findings and all(map(has_travelled, self._chains)):
                return "ess"
            divergent = max(chain.counts["divergences"] for chain in self._chains) / (goal * self._job.thin)
            if stopping.hopeless(findings, goal, cap, divergent):
                return "stalled"
        return "cap" if stopping.draws is None or cap < stopping.draws else "draws"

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
        if (STATS, "diverging") in self._chains[0].variables:
            for chain, flags in zip(self._chains, sink.read((STATS, "diverging"), range(count)), strict=True):
                chain.forget("divergences", int(flags.sum()))
        self.attrs["warmup"] += count * job.thin
        sink.discard(count, self.attrs)
        self._escapes = []
        return True

    def _reach(self, goal: int) -> None:
        last = self._sink.discarded + goal
        if behind := [chain for chain in self._chains if chain.draws < last]:
            self._sink.reserve(goal)
            if self._bar is not None:
                self._bar.total = len(self._chains) * (self._job.warmup + last * self._job.thin)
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
            self._divergences += [values for kind, values in sightings if kind is Kind.DIVERGENCE]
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
        self.attrs["sampling_time"] = self._sink.earlier_seconds + elapsed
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
            self.attrs["sampling_time"] = self._sink.earlier_seconds + time.perf_counter() - self._began
        if self._bar is not None:
            self._bar.close()

    def _assess(self, reason: str) -> None:
        count, goal, findings = self._sink.count(), self._stopping.goal, list[Finding]()
        if count < FEWEST_DRAWS:
            remedy = "Allow more max_time, or shorten warmup." if reason == "max_time" else "Ask for more."
            self.warnings.append(f"{count} draws a chain are too few to check for convergence. {remedy}")
        elif reason != "ess":
            findings = examine(self._chains, self._sink, goal, most=_MOST_FINDINGS)
        if count and (idle := [str(chain.index) for chain in self._chains if not chain.draws]):
            self.warnings.append(f"Chain {', '.join(idle)} had no draws yet, and is left out. Allow more max_time.")
        self.warnings += faults(self._chains, self._sink, findings, list(self._divergences), goal, reason)
        self.warnings += stranded(self._escapes)
        self.attrs["converged"] = int(not self.warnings)
        self.attrs["nan_count"] = sum(chain.state.point.nans for chain in self._chains)
        self.attrs |= self._job.plan.summarise(View(self._chains, self._sink, _SUMMARY_ROWS, whole=False).statistic)
        self.warnings += nan_remark(self._chains, self._sink)
