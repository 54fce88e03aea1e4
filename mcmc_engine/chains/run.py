"""Puts a run together from chains, a sink, an auditor and a driver."""

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NamedTuple

from mcmc_engine.chains.advance import Advance
from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.driver import Driver
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.mode_report import symmetry_notice
from mcmc_engine.chains.options import Options
from mcmc_engine.chains.pool import Overflow, Pool
from mcmc_engine.chains.progress import survey_counter
from mcmc_engine.chains.remote import Remote
from mcmc_engine.chains.sinks import Memory, Sink
from mcmc_engine.chains.spares import keep_chains, new_chains
from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.chains.summaries import summary_bytes
from mcmc_engine.chains.survey import Surveyor, needs_survey, smoother_job
from mcmc_engine.chains.tables import fits_anywhere, row_bytes
from mcmc_engine.chains.trace import converter, data_groups, object_attrs, to_arviz
from mcmc_engine.chains.workers import Workers
from mcmc_engine.compiler.audit import Mismatch, audited
from mcmc_engine.compiler.shards import helpers
from mcmc_engine.errors import PerformanceWarning, warn
from mcmc_engine.limits import free_memory
from mcmc_engine.methods.base import Attributes, Method
from mcmc_engine.model.model import Model
from mcmc_engine.model.modes import Survey
from mcmc_engine.threads import thread_count
from mcmc_kernels.waiting import running_time


class TooManyDraws(MemoryError, ValueError):
    """The draws asked for would not fit in memory."""


class Finished(NamedTuple):
    job: Job
    sink: Sink
    reason: StopReason
    seconds: float
    warnings: list[str]  # On convergence, for the caller to give.
    chains: list[Chain]

    def release(self) -> None:
        """Nothing more will be read from the sink."""
        if self.reason.by_rule and isinstance(self.sink, Memory):
            keep_chains(self.chains)


class Run:
    """A run in memory. Making one checks its options."""

    def __init__(self, model: Model, method: Method | None, options: Options) -> None:
        self._options, self._stopping = options, options.stopping()
        self._job = options.job(model, method)
        self._given_warmup = self._job.given_warmup
        self._threads = thread_count(options.threads)
        self._pool = Pool(min(self._threads, len(self._job.starts)) if options.leaves_cores_open else 1)
        converter()

    def complete(self) -> Finished:
        """It takes another attempt each time that the audit finds compiled code wrong."""
        for notice in self._job.plan.notices:
            self._notify(notice, PerformanceWarning)
        with self._pool:
            finished = audited(self._attempt, self._start_again)
        for notice in self._pool.notices:
            self._notify(notice, PerformanceWarning)
        for notice in symmetry_notice(self._job):
            self._notify(notice, UserWarning)
        return finished

    def _notify(self, notice: str, category: type[Warning]) -> None:
        warn(notice, category)

    def _attempt(self) -> Finished:
        job, options = self._job, self._options
        began, earlier = time.perf_counter(), job.model.compile_time
        job.survey, survey_seconds = self._survey()
        chains = self._new_chains()
        auditor = Auditor(chains[0])
        attrs: Attributes = {"method": job.plan.name, "seed": job.seed, "warmup": job.warmup, "thin": job.thin}
        attrs |= object_attrs(job.model)
        attrs["compile_time"] = earlier + time.perf_counter() - began - survey_seconds
        sink, cap = self._open_sink(chains, auditor, attrs, self._stopping.cap(job.plan.cap))

        driver = Driver(chains, sink, self._stopping, self._advance(chains), auditor, attrs, survey_seconds)
        try:
            with chains[0].reproducible_blas(), self._helpers(busy=len(chains)):
                driver.run(cap, options.progress)
        except Exception as error:
            if isinstance(sink, Memory) and sink.count() and not isinstance(error, Mismatch):
                error.trace = to_arviz(sink.result())  # type: ignore[attr-defined]
                error.add_note(f"The {sink.count()} draws a chain from before this are in the exception's `trace`.")
            raise
        return Finished(job, sink, driver.reason, driver.seconds, driver.warnings, chains)

    def _new_chains(self) -> list[Chain]:
        return new_chains(self._job)

    def _advance(self, chains: Sequence[Chain]) -> Advance:
        if self._options.executor is not None:
            workers = Workers(self._options.executor, chains[0], self._job)
            workers.deliver()
            return Remote(workers, len(chains))
        if self._options.leaves_cores_open and not chains[0].is_compiled:  # Threads would only fight over the GIL.
            return Overflow(self._pool)
        return Advance(self._threads)

    def _survey(self) -> tuple[Survey, float]:
        """And the seconds that it took, compilation aside."""
        job = self._job.explored
        if not needs_survey(job):
            return Survey(), 0.0
        guide = smoother_job(job)
        with survey_counter(self._options.progress) as report:

            def attend(evaluations: int) -> None:
                report(evaluations)
                if not surveyor.is_compiled:
                    self._pool.start_if_slow()

            surveyor, began = Surveyor(guide or job, attend), running_time()
            with self._helpers(busy=1):
                survey = surveyor.survey((self._stopping.max_time or math.inf) / 2)
        return survey.for_starts_alone() if guide else survey, running_time() - began

    def _helpers(self, busy: int) -> AbstractContextManager[object]:
        """The threads that have no chain take shards of the density, if it has any."""
        terms = self._job.explored.model.terms
        has_shards = any(term.traced and term.traced.has_shards for term in terms)
        return helpers(self._threads - busy) if has_shards else nullcontext()

    def _open_sink(self, chains: Sequence[Chain], auditor: Auditor, attrs: Attributes, cap: int) -> tuple[Sink, int]:
        """The sink, and as much of the cap on draws as it can hold."""
        return Memory(chains, data_groups(self._job.model)), fit_in_memory(chains, cap, self._stopping.fixed)

    def _start_again(self) -> str:
        """Plan afresh, since the model may have lost its gradient, and say what will run."""
        self._job = replace(self._job, given_warmup=self._given_warmup)
        return f"The sampler is {self._job.plan.name}."


def fit_in_memory(chains: Sequence[Chain], cap: int, required: bool) -> int:
    """As much of the cap on draws as there is room for."""
    each = len(chains) * row_bytes(chains[0].variables)
    if fits_anywhere(cap * each):
        return cap
    free = free_memory() - len(chains) * summary_bytes(chains[0].job)
    if (cap if required else 1) * each > free:
        raise TooManyDraws(
            f"{len(chains)} chains of {cap:,} draws need {cap * each / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
            "Keep fewer draws with thin, fewer variables with keep, or stream them to disk with store."
        )
    return cap if required else min(cap, max(free // (2 * each), 1))
