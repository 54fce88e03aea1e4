"""Calls a function on every draw of a finished run."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine import blas
from mcmc_engine.chains.tables import Variable, column, fits_anywhere, new_tables, recorder, row_bytes
from mcmc_engine.chains.trace import Dataset, dataset
from mcmc_engine.chains.view import AUDITED_ROWS, telling_draws, view_stride
from mcmc_engine.compiler.audit import Allowance, Comparison, audited
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError, show
from mcmc_engine.limits import free_memory
from mcmc_engine.methods.base import Attributes
from mcmc_engine.model.data import stored_type
from mcmc_engine.model.model import Model
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.threads import run_jobs
from mcmc_kernels.faults import Fault
from mcmc_kernels.loop import Replay
from mcmc_kernels.struct import own

_SMALL_BYTES = 2**21
_REQUIRED_DRAWS = 6


class Draws(NamedTuple):
    """Each variable has the axes (chain, draw) before its own. One of xarray's is read only as it is needed."""

    variables: Mapping[str, Any]
    chains: int
    length: int

    @classmethod
    def of(cls, group: Dataset) -> "Draws":
        if not group.sizes.get("draw"):
            raise ValueError("The trace has no draws.")
        variables = {str(name): group.variables[name] for name in group.data_vars}
        for name, variable in variables.items():
            if variable.dims[:2] != ("chain", "draw") and {"chain", "draw"} <= set(variable.dims):
                variables[name] = variable.transpose("chain", "draw", ...)
        return cls(variables, group.sizes["chain"], group.sizes["draw"])

    def read(self, name: str, index: slice | tuple[int | slice, ...] = slice(None)) -> np.ndarray:
        values = np.asarray(self.variables[name][index])
        return np.asarray(values, float if values.dtype.kind == "f" else np.int64, order="C")

    def updated(self, variables: Mapping[str, Any]) -> "Draws":
        return self._replace(variables={**self.variables, **variables})

    def require(self, name: str, shape: tuple[int, ...], user: str) -> None:
        if name not in self.variables or self.variables[name].shape[2:] != shape:
            raise ModelError(f"{user} needs `{name}` of shape {shape}, which the trace lacks. Add it to keep.")


def start_from_trace(model: Model, draws: Draws) -> None:
    if any(function.undefined for function in model.functions):
        model.start_from([{name: draws.read(name, (0, 0)) for name in model.params if name in draws.variables}])


def group_like(posterior: Dataset, model: ModelParts, arrays: Mapping[str, np.ndarray], attrs: Attributes) -> Dataset:
    return dataset(model.labels, arrays, {axis: posterior.get_index(axis) for axis in ("chain", "draw")}, attrs)


def require_memory(size: int, what: str, advice: str = "") -> None:
    if not fits_anywhere(size) and size > free_memory():
        raise MemoryError(
            f"{what} at every draw would take {size / 1e9:,.1f} GB. Thin the trace first, with "
            f"`trace.isel(draw=slice(None, None, 100))`, say. {advice}".rstrip()
        )


def replay(
    draws: Draws,
    data: Mapping[str, np.ndarray],
    function: Compiled,
    *,
    seed: int = 0,
    log_density: bool = False,
    wanted: Collection[int] | None = None,
    audit: bool = True,
) -> list[np.ndarray]:
    """The function's outputs at every draw, or those at the `wanted` positions. They are audited against Python."""
    names = [name for name in function.names if name not in data and name != "rng"]
    for name in names:
        draws.require(name, function.example[name].shape, function.label)
    positions = range(len(function.outputs)) if wanted is None else wanted

    def attempt() -> list[np.ndarray]:
        allowance = Allowance(newly_compiled=not function.audited)
        comparison = Comparison(function, data, log_density=log_density)
        tables = _replay(draws, data, function, names, positions, comparison, seed)
        if function.compiled and audit:
            required = 1 if function.audited else _REQUIRED_DRAWS
            whole = len(tables) == len(function.outputs) and "rng" not in function.names
            _audit(draws, names, tables, whole, comparison, allowance, required)
            function.audited = True
        return tables

    with blas.one_thread() if function.compiled else nullcontext():
        return audited(attempt)


def _audit(
    source: Draws,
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
        return source.read(name, (slice(None), rows))

    def read(array: np.ndarray, elements: slice) -> np.ndarray:
        return array.reshape(chains, count, -1)[..., elements]

    def read_argument(name: str, elements: slice) -> np.ndarray:
        return read(argument(name), elements)

    variables = [(result[0, 0].size, partial(read, result)) for result in results]
    variables += [(math.prod(source.variables[name].shape[2:]), partial(read_argument, name)) for name in names]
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
    source: Draws,
    data: Mapping[str, np.ndarray],
    function: Compiled,
    names: Sequence[str],
    positions: Collection[int],
    comparison: Comparison,
    seed: int,
) -> list[np.ndarray]:
    chains, draws = source.chains, source.length
    variables = {k: Variable(function.outputs[k].shape, stored_type(function.outputs[k].dtype)) for k in positions}
    size = chains * draws * row_bytes(variables)
    require_memory(size, function.label)
    tables, jobs = new_tables(variables, chains, draws), list[Replay]()

    # Chains that draw need a stream each. Otherwise a small job is done in one go, which saves setting it up for each.
    width = chains if size <= _SMALL_BYTES and "rng" not in function.names else 1

    def run(chain: int) -> None:
        def rows(array: np.ndarray) -> np.ndarray:
            return array.reshape(width * draws, *array.shape[2:])

        inputs = {name: rows(source.read(name, slice(chain, chain + width))) for name in names}
        cells = {name: own(np.zeros(array.shape[1:]), array.dtype) for name, array in inputs.items()}
        # The key differs from any chain's, so that the seed of the run may be used again.
        rng, outputs = Rng.seeded(np.random.SeedSequence(seed, spawn_key=(chain, 1))), function.new_outputs()
        job = Replay(
            call=function.bind({**cells, **data, "rng": rng}, outputs),
            inputs=[column(cells[name], inputs[name]) for name in names],
            recorder=recorder(
                {k: outputs[k] for k in positions},
                {k: rows(table[chain : chain + width]) for k, table in tables.items()},
            ),
            until=width * draws,
        )
        jobs.append(job)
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

    def halt() -> None:
        for job in jobs:
            job.pause = True

    run_jobs([partial(run, chain) for chain in range(0, chains, width)], None if function.compiled else 1, halt=halt)
    return list(tables.values())
