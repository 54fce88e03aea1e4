"""Spreads the fits over threads or workers, with one progress bar and one warning for them all."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mcmc_engine.chains.advance import Guard
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.options import Options
from mcmc_engine.chains.pool import WORTH_A_POOL, Pool
from mcmc_engine.chains.progress import fit_counter
from mcmc_engine.chains.workers import Workers
from mcmc_engine.errors import ConvergenceWarning, PerformanceWarning, warn
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fit import Fit
from mcmc_engine.many.fitter import Fitter, Order
from mcmc_engine.many.forms import find_forms
from mcmc_engine.many.remote import fit_on_workers
from mcmc_engine.methods.base import Method
from mcmc_engine.model.model import Model
from mcmc_engine.threads import run_jobs, thread_count


class Batch:
    """Making one checks the options, which are those of `sample`, and that the method suits the model."""

    def __init__(self, model: Model, method: Method | None, options: Options) -> None:
        if options.keep is not None and not isinstance(options.keep, str):
            options = replace(options, keep=list(options.keep))
        options.stopping()
        self.job, self._method = options.job(model, method), method
        self.options = replace(options, seed=self.job.seed, chains=len(self.job.starts))
        self._threads = thread_count(options.threads)
        self.chain = Chain(self.job, 0)

    def run(
        self,
        cases: Sequence[Case],
        receive: Callable[[int, Fit], object],
        *,
        skipped: Collection[int] = (),
        is_strict: bool = False,
    ) -> None:
        """`receive` gets each fit as it ends, one at a time and on any thread. If `is_strict`, an error is raised."""
        forms = find_forms(self.job.model, cases)
        self._left = {k: Order(k, case, forms[k]) for k, case in enumerate(cases) if k not in skipped}
        examples = {number: cases[number] for own in forms for form in own for number in form.examples}
        is_in_python = self.options.threads is None and not self.chain.is_compiled
        each = 1 if is_in_python or self.options.executor else max(self._threads // max(len(self._left), 1), 1)
        options = replace(self.options, threads=each, executor=None, progress=False)
        self._fitter = Fitter(self.job.model, self._method, options, examples, is_strict)
        self._receive, self._guard = receive, Guard()
        with fit_counter(len(cases), len(skipped), self.options.progress) as self._bar, self.chain.reproducible_blas():
            try:
                if self.options.executor is not None:
                    workers = Workers(self.options.executor, self.chain, self._fitter)
                    workers.deliver()
                    self._on_workers(workers)
                elif is_in_python:
                    self._here_until_a_pool_is_ready()
                jobs = [partial(self._here, order) for order in self._left.values()]
                run_jobs(jobs, 1 if is_in_python else self._threads)
            finally:
                self._guard.close()

    def _take(self, number: int, fit: Fit) -> None:
        self._receive(number, fit)
        del self._left[number]
        self._bar.update()

    def _here(self, order: Order) -> None:
        self._guard.run(partial(self._take, order.number, self._fitter.fit(order)))

    def _on_workers(self, workers: Workers) -> None:
        fit_on_workers(workers, self.job.model, list(self._left.values()), self._take)

    def _here_until_a_pool_is_ready(self) -> None:
        began, count = time.perf_counter(), len(self._left)
        with Pool(min(self._threads, count - 1)) as pool:
            while self._left and pool.is_available:
                run_jobs([partial(self._here, next(iter(self._left.values())))], 1, poll=pool.start_if_slow)
                each = (time.perf_counter() - began) / (count - len(self._left))
                if each * len(self._left) > WORTH_A_POOL and (
                    workers := pool.workers(self.chain, self._fitter, waits=each > WORTH_A_POOL)
                ):
                    try:
                        self._on_workers(workers)
                    except Exception as error:  # If the fault is a fit's own, it will raise here too.
                        pool.give_up(error)
                    break
        for notice in pool.notices:
            warn(notice, PerformanceWarning)


class Refits:
    """Fits that an analysis needs whole, and only for a moment. `options` are those of `sample`."""

    def __init__(self, model: Model, method: Method | None, seed: int, options: Mapping[str, Any]) -> None:
        if refused := options.keys() & {"store", "keep"}:
            raise TypeError(f"Each fit is needed whole and only for a moment, so leave out {refused.pop()}.")
        self._batch = Batch(model, method, Options.of({**options, "seed": seed}))

    def run(self, cases: Sequence[Case], receive: Callable[[int, Fit], object]) -> bool:
        """Says whether any gave a warning."""
        warnings = [""] * len(cases)

        def take(number: int, fit: Fit) -> None:
            warnings[number] = fit.outcome.warnings.partition("\n")[0]
            receive(number, fit)

        for notice in self._batch.job.plan.notices:
            warn(notice, PerformanceWarning)
        self._batch.run(cases, take, is_strict=True)
        return warn_of(warnings, "gave warnings")


def warn_of(texts: Sequence[str], what: str, category: type[Warning] = ConvergenceWarning) -> bool:
    """Say how many fits have a text, if any has."""
    if found := [text for text in texts if text]:
        warn(f"{len(found)} of {len(texts)} fits {what}. The first was: {found[0]}", category)
    return bool(found)
