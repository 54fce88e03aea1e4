"""Fits one case at a time, on a template if one serves it and otherwise on a model of its own."""

import math
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmc_engine.arguments import resolve_seed
from mcmc_engine.chains.audit import Auditor
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.options import Options
from mcmc_engine.chains.run import Finished, Run, fit_in_memory
from mcmc_engine.chains.sinks import Memory, Sink
from mcmc_engine.chains.stopping import FIRST_CHECK, StopReason
from mcmc_engine.compiler.audit import Mismatch
from mcmc_engine.errors import ModelError
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fit import Fit, failed, kept_of
from mcmc_engine.many.forms import Form
from mcmc_engine.many.template import Template
from mcmc_engine.methods.base import Attributes, Method
from mcmc_engine.model.model import Model

_DRAWS_AN_EFFECTIVE_ONE = 4  # Thinning to so many loses about 2% of the ESS.
_FIT_STREAM = 2**33  # The key of the fits' seeds.


def kept_draws(options: Options) -> int:
    """The most that a chain keeps. No fit stops by its ESS with fewer, so that they all have as many."""
    stopping = options.stopping()
    enough = max(FIRST_CHECK, math.ceil(_DRAWS_AN_EFFECTIVE_ONE * stopping.goal / options.chains))
    return stopping.draws if stopping.draws and (stopping.fixed or stopping.draws < enough) else enough


class Order(NamedTuple):
    """All that one fit needs."""

    number: int
    case: Case
    forms: Sequence[Form]


class _FitRun(Run):
    def __init__(self, model: Model, method: Method | None, options: Options) -> None:
        super().__init__(model, method, options)
        self.kept_draws = kept_draws(options)
        self._stopping = replace(self._stopping, first_check=self.kept_draws)
        self.notices = [model.gaps.notice()] if model.gaps.elements else []

    def _notify(self, notice: str, category: type[Warning]) -> None:
        self.notices.append(notice)

    def _attempt(self) -> Finished:
        try:
            return super()._attempt()
        except Mismatch as mismatch:
            if isinstance(self._job.model, Template):  # Other fits are running its code, so that must stay as it is.
                raise ModelError(str(mismatch)) from None
            raise

    def _open_sink(self, chains: Sequence[Chain], auditor: Auditor, attrs: Attributes, cap: int) -> tuple[Sink, int]:
        return Memory(chains, {}), fit_in_memory(chains, cap, self._stopping.fixed)


class Fitter:
    """Any thread may use it, and it pickles for a worker."""

    def __init__(
        self, model: Model, method: Method | None, options: Options, examples: Mapping[int, Case], is_strict: bool
    ) -> None:
        """The options are those of each fit, and `examples` are the cases that forms name."""
        self._model, self._method, self._options = model, method, options
        self._examples, self._is_strict = examples, is_strict
        self._templates: dict[Form, Template | None] = {}
        self._tracing = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Fitter, (self._model, self._method, self._options, self._examples, self._is_strict)

    def fit(self, order: Order) -> Fit:
        """An error is a part of the result, unless it `is_strict`."""
        number, case, forms = order
        sequence = np.random.SeedSequence(resolve_seed(self._options.seed), spawn_key=(_FIT_STREAM, number))
        options = replace(self._options, seed=int(sequence.generate_state(1, np.uint64)[0]) // 2)
        if template := next(filter(None, map(self._template, forms)), None):
            with suppress(Exception):  # Its own model will say what is wrong, in the user's terms.
                return self._run(template.on(self._model.with_other_data(case.changes)), case, options)
        try:
            if case.fault:
                raise ModelError(case.fault)
            with self._tracing:
                model = self._model.changed(case.changes, case.held_out)
            return self._run(model, case, options)
        except Exception as error:
            if self._is_strict:
                raise
            return failed(error)

    def _run(self, model: Model, case: Case, options: Options) -> Fit:
        run = _FitRun(model, self._method, options)
        finished = run.complete()
        if finished.reason is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        fit = kept_of(finished, run.kept_draws, run.notices)
        finished.release()
        return fit._replace(log_density=model.log_density(**case.point)) if case.point else fit

    def _template(self, form: Form) -> Template | None:
        if form not in self._templates:
            with self._tracing:
                if form not in self._templates:
                    self._templates[form] = self._new_template(form)
        return self._templates[form]

    def _new_template(self, form: Form) -> Template | None:
        """From the first example that works on its own."""
        for index in form.examples:
            try:
                example = self._model.changed(self._examples[index].changes)
                plan = self._options.job(example, self._method).plan
            except Exception:
                continue
            with suppress(Exception):
                template = Template(example, form)
                job = self._options.job(template, self._method)
                if job.plan.name == plan.name and not plan.exact:
                    Chain(job, 0)  # This compiles it, which may still move a function to Python.
                    return template if all(function.traced for function in template.functions) else None
            return None
        return None
