"""Runs the fits of `sample_many` into memory or a store, and joins them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mcmc_engine.chains.options import Options
from mcmc_engine.chains.run import TooManyDraws
from mcmc_engine.chains.tables import fits_anywhere, row_bytes
from mcmc_engine.chains.trace import Groups, converter, to_arviz
from mcmc_engine.errors import ConvergenceWarning, ModelError, warn
from mcmc_engine.limits import free_memory
from mcmc_engine.many.batch import Batch, warn_of
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fit import UNFINISHED, Outcome
from mcmc_engine.many.fitter import kept_draws
from mcmc_engine.many.stacking import FIT, FIT_STATS, stacked
from mcmc_engine.methods.base import Attributes, Method
from mcmc_engine.model.model import Model
from mcmc_engine.store.files import StorePath, checkpoint_on_sigterm, claim
from mcmc_engine.store.fits import FitStore
from mcmc_engine.store.identity import continuing
from mcmc_engine.store.reader import open_groups


def run_batch(
    model: Model,
    method: Method | None,
    options: Options,
    labels: np.ndarray,
    cases: Sequence[Case],
    store: StorePath | None,
) -> Groups:
    batch = Batch(model, method, options)
    if FIT in model.shapes() or any(FIT in axes for axes in model.labels.dims.values()):
        raise ModelError(
            f"The model has a variable or an axis named `{FIT}`, which is the axis of the fits. Rename it."
        )
    converter()
    if store is None:
        groups = _in_memory(batch, labels, cases)
    else:
        with claim(store) as folder, checkpoint_on_sigterm():
            job = continuing(batch.job, folder, seed_given=options.seed is not None, is_many=True)
            batch = Batch(model, method, replace(batch.options, seed=job.seed, warmup=job.given_warmup))
            writer = FitStore(folder, batch.job, options.stopping(), cases)
            writer.begin(labels, _attrs(batch))
            with suppress(KeyboardInterrupt):
                batch.run(cases, writer.write, skipped=writer.ended)
        groups = open_groups(store)
    _report([Outcome(*row) for row in zip(*(groups[FIT_STATS][name].values for name in Outcome._fields), strict=True)])
    return groups


def _attrs(batch: Batch) -> Attributes:
    return {"seed": batch.job.seed, "thin": batch.job.thin}


def _in_memory(batch: Batch, labels: np.ndarray, cases: Sequence[Case]) -> Groups:
    rows, variables = len(cases) * batch.options.chains * kept_draws(batch.options), batch.chain.variables
    needed = rows * (row_bytes(variables) + max(variable.nbytes for variable in variables.values()))
    if not fits_anywhere(needed) and needed > (free := free_memory()):
        raise TooManyDraws(
            f"The draws of {len(cases):,} fits need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
            "Keep fewer variables with keep, or write the fits to disk with store."
        )
    fits = [UNFINISHED] * len(cases)
    try:
        with suppress(KeyboardInterrupt):
            batch.run(cases, fits.__setitem__)
    except Exception as error:
        if count := sum(fit.has_ended for fit in fits):
            error.trace = to_arviz(stacked(labels, fits, _attrs(batch), is_lazy=False))  # type: ignore[attr-defined]
            error.add_note(f"The {count} fits from before this are in the exception's `trace`.")
        raise
    return stacked(labels, fits, _attrs(batch), is_lazy=False)


def _report(outcomes: Sequence[Outcome]) -> None:
    if all(outcome.error for outcome in outcomes):
        raise ModelError(f"Every fit failed. The first gave {outcomes[0].error}")
    if left := outcomes.count(UNFINISHED.outcome):
        warn(f"Interrupted with {left} of {len(outcomes)} fits still to do. Their draws are NaN.", ConvergenceWarning)
    where = f"as the trace's {FIT_STATS} shows"
    warn_of([outcome.error for outcome in outcomes], f"failed, {where}")
    warn_of([outcome.warnings.partition("\n")[0] for outcome in outcomes], f"gave warnings, {where}")
    warn_of([outcome.notices.partition("\n")[0] for outcome in outcomes], f"gave notices, {where}", UserWarning)
