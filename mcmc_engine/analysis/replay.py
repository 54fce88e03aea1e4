"""Calls a function on every draw of a finished run."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial

import numpy as np

from mcmc_engine import blas
from mcmc_engine.chains.run import Finished
from mcmc_engine.chains.sinks import Memory
from mcmc_engine.chains.stopping import StopReason
from mcmc_engine.chains.tables import (
    POSTERIOR,
    Variable,
    column,
    fits_anywhere,
    free_memory,
    new_tables,
    recorder,
    row_bytes,
)
from mcmc_engine.chains.trace import Dataset, Trace, dataset, groups_of, to_arviz
from mcmc_engine.chains.view import AUDITED_ROWS, telling_draws, view_stride
from mcmc_engine.compiler.audit import Allowance, Comparison, audited
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError, show
from mcmc_engine.methods.base import Attributes
from mcmc_engine.model.data import stored_type
from mcmc_engine.model.model import Model
from mcmc_engine.threads import run_jobs
from mcmc_kernels.faults import Fault
from mcmc_kernels.loop import Replay
from mcmc_kernels.struct import own

_SMALL_BYTES = 2**21
_REQUIRED_DRAWS = 6
_SMALL_LIKELIHOOD = 2_000_000  # Values, up to which `sample` adds the pointwise log-likelihood unasked,
_LIKELIHOOD_SECONDS = 2.0  # if that takes no longer than this, or than a tenth of the run.


def log_likelihood(trace: Trace, model: Model) -> Trace:
    """The trace with a `log_likelihood` group: each observation's term at each draw, for `az.loo` and `az.compare`."""
    if not model.likelihoods:
        raise ModelError("The model has no pointwise likelihood. Give it log_prior and log_likelihood.")
    groups = groups_of(trace)
    start_from_trace(model, groups[POSTERIOR])
    return to_arviz(groups | {"log_likelihood": likelihood_group(groups[POSTERIOR], model)})


def add_small_likelihood(finished: Finished, threads: int | None) -> None:
    """Give a run in memory its `log_likelihood` group, if that costs little."""
    job, sink, model = finished.job, finished.sink, finished.job.model
    if not isinstance(sink, Memory) or finished.reason is StopReason.INTERRUPTED:
        return
    needed = {name for term in model.likelihoods.values() for name in term.names if name in model.params}
    values = sum(map(math.prod, model.observation_shapes().values())) * len(job.starts) * sink.count()
    if 0 < values <= _SMALL_LIKELIHOOD and needed <= set(job.keep):
        seconds = max(_LIKELIHOOD_SECONDS, finished.seconds / 10)
        # An extra must not cost the draws. If it is asked for, whatever went wrong will be raised then.
        with suppress(Exception, KeyboardInterrupt):
            sink.groups["log_likelihood"] = likelihood_group(sink.groups[POSTERIOR], model, threads, seconds)


def likelihood_group(
    posterior: Dataset, model: Model, threads: int | None = None, seconds: float = math.inf
) -> Dataset:
    """Raises `TimeoutError` if a likelihood takes longer than `seconds`, not counting compilation."""
    arrays = {
        name: replay(posterior, model, model.pointwise(name), log_density=True, threads=threads, seconds=seconds)[0]
        for name in model.likelihoods
    }
    return group_like(posterior, model, arrays, {})


def start_from_trace(model: Model, posterior: Dataset) -> None:
    if not posterior.sizes.get("draw"):
        raise ValueError("The trace has no draws.")
    if any(function.undefined for function in model.functions):
        model.start_from([{name: draws_of(posterior, name, (0, 0)) for name in model.params if name in posterior}])


def group_like(posterior: Dataset, model: Model, arrays: Mapping[str, np.ndarray], attrs: Attributes) -> Dataset:
    return dataset(model.labels, arrays, {axis: posterior.get_index(axis) for axis in ("chain", "draw")}, attrs)


def draws_of(posterior: Dataset, name: str, index: slice | tuple[int | slice, ...]) -> np.ndarray:
    variable = posterior.variables[name]
    ordered = variable if variable.dims[:2] == ("chain", "draw") else variable.transpose("chain", "draw", ...)
    values = ordered[index].values
    return np.asarray(values, float if values.dtype.kind == "f" else np.int64, order="C")


def replay(
    posterior: Dataset,
    model: Model,
    function: Compiled,
    *,
    seed: int = 0,
    log_density: bool = False,
    wanted: Collection[int] | None = None,
    threads: int | None = None,
    seconds: float = math.inf,
) -> list[np.ndarray]:
    """The function's outputs at every draw, or those at the `wanted` positions. They are audited against Python."""
    names = [name for name in function.names if name not in model.data and name != "rng"]
    for name in names:
        shape = function.example[name].shape
        if name not in posterior.variables or posterior.variables[name].shape[2:] != shape:
            raise ModelError(
                f"{function.label} needs `{name}` of shape {shape}, which the trace lacks. Add it to keep."
            )
    positions = range(len(function.outputs)) if wanted is None else wanted

    def attempt() -> list[np.ndarray]:
        allowance = Allowance(newly_compiled=not function.audited)
        comparison = Comparison(function, model.data, log_density=log_density)
        tables = _replay(posterior, model, function, names, positions, comparison, seed, threads, seconds)
        if function.compiled:
            required = 1 if function.audited else _REQUIRED_DRAWS
            whole = len(tables) == len(function.outputs) and "rng" not in function.names
            _audit(posterior, names, tables, whole, comparison, allowance, required)
            function.audited = True
        return tables

    with blas.one_thread() if function.compiled else nullcontext():
        return audited(attempt)


def _audit(
    posterior: Dataset,
    names: Sequence[str],
    tables: Sequence[np.ndarray],
    whole: bool,
    comparison: Comparison,
    allowance: Allowance,
    required: int,
) -> None:
    """Tables that hold the `whole` of a result that is not random are compared. Otherwise the code runs again."""
    chains, draws = tables[0].shape[:2]
    rows = slice(None, None, view_stride(draws, AUDITED_ROWS))
    results, count = [table[:, rows] for table in tables], len(range(draws)[rows])

    @cache
    def argument(name: str) -> np.ndarray:
        return draws_of(posterior, name, (slice(None), rows))

    def read(array: np.ndarray, elements: slice) -> np.ndarray:
        return array.reshape(chains, count, -1)[..., elements]

    def read_argument(name: str, elements: slice) -> np.ndarray:
        return read(argument(name), elements)

    variables = [(result[0, 0].size, partial(read, result)) for result in results]
    variables += [(math.prod(posterior.variables[name].shape[2:]), partial(read_argument, name)) for name in names]
    places = telling_draws(variables, chains, count)
    while required > 0 or allowance.remains:
        with allowance.spending():
            place = next(places, None)
            if place is None:
                return
            found = [np.asarray(result[place]) for result in results] if whole else None
            comparison.check({name: argument(name)[place] for name in names}, found)
        required -= 1


def _replay(
    posterior: Dataset,
    model: Model,
    function: Compiled,
    names: Sequence[str],
    positions: Collection[int],
    comparison: Comparison,
    seed: int,
    threads: int | None,
    seconds: float,
) -> list[np.ndarray]:
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    variables = {k: Variable(function.outputs[k].shape, stored_type(function.outputs[k].dtype)) for k in positions}
    size = chains * draws * row_bytes(variables)
    if not fits_anywhere(size) and size > free_memory():
        raise MemoryError(
            f"{function.label} at every draw would take {size / 1e9:,.1f} GB. Thin the trace first, with "
            "`trace.isel(draw=slice(None, None, 100))`, say."
        )
    tables, jobs, began = new_tables(variables, chains, draws), list[Replay](), list[float]()

    # Chains that draw need a stream each. Otherwise a small job is done in one go, which saves setting it up for each.
    width = chains if size <= _SMALL_BYTES and "rng" not in function.names else 1

    def run(chain: int) -> None:
        def rows(array: np.ndarray) -> np.ndarray:
            return array.reshape(width * draws, *array.shape[2:])

        inputs = {name: rows(draws_of(posterior, name, slice(chain, chain + width))) for name in names}
        cells = {name: own(np.zeros(array.shape[1:]), array.dtype) for name, array in inputs.items()}
        # The key differs from any chain's, so that the seed of the run may be used again.
        rng, outputs = Rng.seeded(np.random.SeedSequence(seed, spawn_key=(chain, 1))), function.new_outputs()
        job = Replay(
            call=function.bind(cells | model.data | {"rng": rng}, outputs),
            inputs=[column(cells[name], inputs[name]) for name in names],
            recorder=recorder(
                {k: outputs[k] for k in positions},
                {k: rows(table[chain : chain + width]) for k, table in tables.items()},
            ),
            until=width * draws,
        )
        jobs.append(job)
        began.append(time.monotonic())
        try:
            job()
        except Exception as error:
            if function.compiled and "rng" not in function.names:
                comparison.check(cells, error)
            later_chains, draw = divmod(job.recorder.row, draws)
            place = f"at draw {draw} of chain {chain + later_chains}, given {show(cells)}."
            if isinstance(error, Fault):
                raise ModelError(f"{function.label} {error} {place}") from None
            error.add_note(f"Raised by {function.label} {place}")
            raise

    def poll() -> None:
        if began and time.monotonic() > began[0] + seconds:
            raise TimeoutError

    def halt() -> None:
        for job in jobs:
            job.pause = True

    run_jobs(
        [partial(run, chain) for chain in range(0, chains, width)],
        threads if function.compiled else 1,
        poll=poll,
        halt=halt,
    )
    return list(tables.values())
