"""`sample`: checks its arguments, and puts a run together."""

import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from mcmc_engine.analysis.replay import likelihood_group
from mcmc_engine.arguments import Seed, positive_number, resolve_seed, whole_number
from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.driver import Advance, Driver, advance_here
from mcmc_engine.chains.job import Job, given_starts, kept_names
from mcmc_engine.chains.remote import Remote
from mcmc_engine.chains.sinks import Memory, Sink
from mcmc_engine.chains.stopping import Stopping
from mcmc_engine.chains.tables import POSTERIOR, fits_anywhere, free_memory, row_bytes
from mcmc_engine.chains.trace import converter
from mcmc_engine.chains.view import AUDITED_ROWS, View
from mcmc_engine.compiler.audit import Mismatch, audited
from mcmc_engine.errors import ConvergenceWarning, PerformanceWarning, StoreError, warn
from mcmc_engine.methods.base import Method, require_method
from mcmc_engine.methods.choice import Automatic
from mcmc_engine.model.model import Model
from mcmc_engine.store.files import Folder, checkpoint_on_sigterm, claim
from mcmc_engine.store.identity import continuing
from mcmc_engine.store.sink import Store
from mcmc_engine.threads import thread_count

MOST_CHAINS = 100_000
SMALL_LIKELIHOOD = 2_000_000  # Values, up to which `sample` adds the pointwise log-likelihood unasked,
_LIKELIHOOD_SECONDS = 2.0  # if that takes no longer than this, or than a tenth of the run.


class TooManyDraws(MemoryError, ValueError):
    """The draws asked for would not fit in memory."""


def sample(
    model: Model,
    method: Method | None = None,
    *,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int = 4,
    thin: int = 1,
    seed: Seed = None,
    init: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ess: float | None = None,
    max_time: float | None = None,
    keep: str | Iterable[str] | None = None,
    threads: int | None = None,
    store: str | os.PathLike[str] | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Any:
    """Run Markov chains, and return a trace that ArviZ reads directly. Ctrl-C returns the draws so far.

    Parameters
    ----------
    method
        By default NUTS if the model has a gradient, Metropolis if not, and a Gibbs sweep if it has integers.
    draws
        Kept draws for each chain. Without it the run goes on until it reaches `ess`; with both, it is the cap.
    warmup
        Steps spent on tuning, which are not kept. The default depends on the method and the dimension.
    chains
        The number of independent chains, up to 100,000.
    thin
        Keep one step in this many.
    seed
        One seed gives the same draws on any number of threads or workers, and across interruptions.
    init
        Starting values for some or all parameters: one dict, or one for each chain.
    ess
        Stop when every variable's bulk and tail ESS reach this and R-hat is at most 1.01. It is 1,000 if `draws` is
        not given.
    max_time
        Stop after this many seconds, not counting compilation.
    keep
        The parameters and derived variables to record. The other parameters are still checked for convergence.
    threads
        By default one for each core, or one in all if a function runs in Python.
    store
        A folder to stream draws and checkpoints to. Calling `sample` on it again continues the run.
    executor
        A Dask `Client` or a `concurrent.futures.Executor`, on whose workers the chains run.
    progress
        Show a progress bar, if there is a terminal or a notebook to show it.
    """
    if not isinstance(model, Model):
        raise TypeError(f"sample takes a Model, such as mc.Model(log_density, params=...); got {type(model).__name__}.")
    stopping = Stopping(
        None if draws is None else whole_number("draws", draws, least=1),
        None if ess is None else positive_number("ess", ess),
        None if max_time is None else positive_number("max_time", max_time),
    )
    if (count := whole_number("chains", chains, least=1)) > MOST_CHAINS:
        raise ValueError(f"chains must be at most {MOST_CHAINS:,}; got {count:,}. For more draws, raise draws instead.")
    starts = given_starts(model, init, count)
    model.start_from(starts)
    job = Job(
        model,
        Automatic() if method is None else require_method(method),
        resolve_seed(seed),
        starts,
        None if warmup is None else whole_number("warmup", warmup),
        whole_number("thin", thin, least=1),
        kept_names(model, keep),
    )
    workers = thread_count(threads)
    converter()
    with ExitStack() as stack:
        folder = None if store is None else stack.enter_context(claim(store))
        run = _Run(job, stopping, folder, seed is not None, executor, threads, progress)
        for notice in run.job.plan.notices:
            warn(notice, PerformanceWarning)
        if folder:
            stack.enter_context(checkpoint_on_sigterm())
        sink, driver = audited(run.attempt, run.start_again)
    if isinstance(sink, Memory) and driver.attrs["stop_reason"] != "interrupted" and _likelihood_is_small(job, sink):
        seconds = max(_LIKELIHOOD_SECONDS, driver.attrs["sampling_time"] / 10)
        # An extra must not cost the draws. If it is asked for, whatever went wrong will be raised then.
        with suppress(Exception, KeyboardInterrupt):
            sink.groups["log_likelihood"] = likelihood_group(sink.groups[POSTERIOR], model, workers, seconds)
    for message in driver.warnings:
        warn(message, ConvergenceWarning)
    return sink.trace()


class _Run:
    """One call of `sample`. It takes another attempt each time that the audit finds compiled code wrong."""

    def __init__(
        self,
        job: Job,
        stopping: Stopping,
        folder: Folder | None,
        seed_given: bool,
        executor: Any,
        threads: int | None,
        progress: bool,
    ) -> None:
        self.job = continuing(job, folder, seed_given) if folder else job
        self._given_warmup, self._stopping, self._folder = job.given_warmup, stopping, folder
        self._executor, self._threads, self._progress = executor, threads, progress
        self._resumed = False  # Whether the store holds draws from an earlier call.

    def attempt(self) -> tuple[Sink, Driver]:
        job, stopping, folder = self.job, self._stopping, self._folder
        began, earlier = time.perf_counter(), job.model.compile_time
        chains = [Chain(job, index) for index in range(len(job.starts))]
        auditor = Auditor(chains[0])
        attrs = {"method": job.plan.name, "seed": job.seed, "warmup": job.warmup, "thin": job.thin}
        attrs["compile_time"] = earlier + time.perf_counter() - began

        cap = stopping.cap(job.plan.cap)
        sink: Sink = Store(folder, chains, stopping.draws, attrs) if folder else Memory(chains)
        self._resumed = any(chain.draws for chain in chains)
        if not folder:
            cap = _fit_in_memory(chains, cap, stopping.fixed)
        elif self._resumed:
            auditor.conclude(stored := View(chains, sink, AUDITED_ROWS))
            if evidence := auditor.foreign_draw(stored):
                raise StoreError(
                    f"{folder.path} holds draws from another density, and has been left as it was: in one of them, "
                    f"{evidence}. Give this run a new folder."
                )
        advance: Advance = advance_here
        workers = thread_count(self._threads)
        if self._executor is not None:
            advance, workers = Remote(self._executor, chains[0]), len(chains)
        elif self._threads is None and not all(function.compiled for function in chains[0].state.functions):
            workers = 1  # More would only fight over the GIL.
        driver = Driver(chains, sink, stopping, advance, auditor, workers, attrs)
        try:
            driver.run(cap, self._progress)
        except Exception as error:
            if isinstance(sink, Memory) and sink.count() and not isinstance(error, Mismatch):
                error.trace = sink.trace()  # type: ignore[attr-defined]
                error.add_note(f"The {sink.count()} draws a chain from before this are in the exception's `trace`.")
            raise
        return sink, driver

    def start_again(self) -> str:
        """Plan afresh, since the model may have lost its gradient, and say what will run."""
        self.job = replace(self.job, given_warmup=self._given_warmup)
        said = f"The sampler is {self.job.plan.name}."
        if self._folder and (aside := self._folder.clear(keep=self._resumed)):
            return f"{said} The draws that were stored are now in {aside}."
        return said


def _fit_in_memory(chains: Sequence[Chain], cap: int, required: bool) -> int:
    each = len(chains) * row_bytes(chains[0].variables)
    if fits_anywhere(cap * each):
        return cap
    free = free_memory()
    if (cap if required else 1) * each > free:
        raise TooManyDraws(
            f"{len(chains)} chains of {cap:,} draws need {cap * each / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
            "Keep fewer draws with thin, fewer variables with keep, or stream them to disk with store."
        )
    return cap if required else min(cap, max(free // (2 * each), 1))


def _likelihood_is_small(job: Job, sink: Memory) -> bool:
    model = job.model
    needed = {name for term in model.likelihoods.values() for name in term.names if name in model.params}
    values = sum(map(math.prod, model.observation_shapes().values())) * len(job.starts) * sink.count()
    return 0 < values <= SMALL_LIKELIHOOD and needed <= set(job.keep)
