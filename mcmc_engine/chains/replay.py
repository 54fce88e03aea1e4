"""Calls a function on every draw of a finished run."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.chains.tables import POSTERIOR, Variable, column, free_memory, new_tables, recorder, row_bytes
from mcmc_engine.chains.trace import dataset, groups_of, to_arviz
from mcmc_engine.errors import ModelError
from mcmc_engine.model import results
from mcmc_engine.model.compiler import Compiled, warn_if_slow
from mcmc_engine.model.data import stored_type
from mcmc_engine.model.model import Model
from mcmc_engine.model.rng import Rng
from mcmc_engine.model.routes import Arguments
from mcmc_engine.model.space import show
from mcmc_engine.threads import run_jobs
from mcmc_kernels.faults import Fault
from mcmc_kernels.loop import Replay
from mcmc_kernels.struct import own

_SMALL_BYTES = 2**21


def log_likelihood(trace: Any, model: Model) -> Any:
    """The trace with a `log_likelihood` group: each observation's term at each draw, for `az.loo` and `az.compare`."""
    if not model.likelihoods:
        raise ModelError("The model has no pointwise likelihood. Give it log_prior and log_likelihood.")
    groups = groups_of(trace)
    return to_arviz(groups | {"log_likelihood": likelihood_group(groups[POSTERIOR], model)})


def predict(trace: Any, model: Model, function: Callable[..., Any], *, seed: Seed = None) -> Any:
    """The trace with a `posterior_predictive` group, from calling `function` at each draw.

    The function takes `rng`, the trace's variables and the model's data by name, and returns a dict. To predict at
    new inputs, pass `model.with_data(...)`.
    """
    groups, number = groups_of(trace), resolve_seed(seed)
    posterior = groups[POSTERIOR]
    compiled = Compiled(
        function, "The prediction", _examples(posterior, model), results.named, constant=model.data, jit=model.jit
    )
    warn_if_slow([compiled])
    tables = _replay(posterior, model, compiled, number)
    arrays = {str(output.path[0]): table for output, table in zip(compiled.outputs, tables, strict=True)}
    return to_arviz(groups | {"posterior_predictive": _group(posterior, model, arrays, {"seed": number})})


def likelihood_group(posterior: Any, model: Model, threads: int | None = None, seconds: float = math.inf) -> Any:
    """Raises `TimeoutError` if a likelihood takes longer than `seconds`, not counting compilation."""
    arrays = {
        name: _replay(posterior, model, model.pointwise(name), 0, threads, seconds)[0] for name in model.likelihoods
    }
    return _group(posterior, model, arrays, {})


def _group(posterior: Any, model: Model, arrays: Mapping[str, np.ndarray], attrs: Mapping[str, Any]) -> Any:
    return dataset(model.labels, arrays, {axis: posterior.get_index(axis) for axis in ("chain", "draw")}, attrs)


def _draws(posterior: Any, name: str, index: Any) -> np.ndarray:
    values = posterior.variables[name].transpose("chain", "draw", ...)[index].values
    return np.asarray(values, float if values.dtype.kind == "f" else np.int64, order="C")


def _examples(posterior: Any, model: Model) -> Iterator[Arguments]:
    if not posterior.sizes.get("draw"):
        raise ValueError("The trace has no draws.")
    for draw in range(min(posterior.sizes["draw"], 10)):
        values = {name: _draws(posterior, name, (0, draw)) for name in posterior.data_vars}
        yield values | model.data | {"rng": Rng.seeded(0)}


def _replay(
    posterior: Any, model: Model, function: Compiled, seed: int, threads: int | None = None, seconds: float = math.inf
) -> list[np.ndarray]:
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    names = [name for name in function.names if name not in model.data and name != "rng"]
    for name in names:
        wanted = function.request.example[name].shape
        if name not in posterior.variables or posterior.variables[name].shape[2:] != wanted:
            raise ModelError(
                f"{function.label} needs `{name}` of shape {wanted}, which the trace lacks. Add it to keep."
            )
    variables = {k: Variable(output.shape, stored_type(output.dtype)) for k, output in enumerate(function.outputs)}
    if (size := chains * draws * row_bytes(variables)) > free_memory():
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

        inputs = {name: rows(_draws(posterior, name, slice(chain, chain + width))) for name in names}
        cells = {name: own(np.zeros(array.shape[1:]), array.dtype) for name, array in inputs.items()}
        # The key differs from any chain's, so that the seed of the run may be used again.
        rng, outputs = Rng.seeded(np.random.SeedSequence(seed, spawn_key=(chain, 1))), function.new_outputs()
        job = Replay(
            call=function.bind(cells | model.data | {"rng": rng}, outputs),
            inputs=[column(cells[name], inputs[name]) for name in names],
            recorder=recorder(
                dict(enumerate(outputs)), {k: rows(table[chain : chain + width]) for k, table in tables.items()}
            ),
            until=width * draws,
        )
        jobs.append(job)
        began.append(time.monotonic())
        try:
            job()
        except Exception as error:
            place = (
                f"at draw {job.recorder.row % draws} of chain {chain + job.recorder.row // draws}, given {show(cells)}."
            )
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
