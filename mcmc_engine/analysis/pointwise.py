"""The groups `log_likelihood` and `log_prior`. Their values are computed when they are first used."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from mcmc_engine.analysis.alignment import require_same_labels
from mcmc_engine.analysis.observations import Source, Terms, all_terms, why_no_likelihood
from mcmc_engine.analysis.replay import Draws, replay, require_memory, start_from_trace
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.chains.trace import Dataset, Groups, Trace, assembled, axes_of, groups_of, to_arviz
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model

_KEPT_BYTES = 2**28  # Up to this, the first use of any part computes and keeps the whole.
_BLOCK_BYTES = 2**26


def log_likelihood(trace: Trace, model: Model) -> Trace:
    """The trace with the groups `log_likelihood` and `log_prior`, which `az.loo`, `az.compare` and `az.psense` read.

    `sample` adds them itself. This is for a trace from `open_trace` or from a file, or for a model with other data.
    """
    groups = groups_of(trace)
    draws = Draws.of(groups[POSTERIOR])
    start_from_trace(model, draws)
    require_same_labels(groups, model)
    if not (terms := all_terms(model)["log_likelihood"]):
        raise ModelError(why_no_likelihood(model))
    for name in sorted({name for item in terms.values() for name in item.source.parameters}):
        draws.require(name, model.params[name].shape, "The likelihood")
    return to_arviz(groups | pointwise_groups(groups[POSTERIOR], model))


def pointwise_groups(posterior: Dataset, model: Model) -> Groups:
    """Each of the two that the model shows, if the draws have the parameters that it needs."""
    if not model.terms or not posterior.sizes["draw"]:
        return {}
    return {
        name: pointwise_group(posterior, model, terms)
        for name, terms in all_terms(model).items()
        if terms and all(item.source.parameters <= posterior.variables.keys() for item in terms.values())
    }


def pointwise_group(posterior: Dataset, model: Model, terms: Mapping[str, Terms]) -> Dataset:
    from mcmc_engine.chains.lazy import on_demand  # It subclasses xarray's arrays.

    draws, tables, variables = Draws.of(posterior), dict[Source, _Tables](), {}
    coords: dict[str, Any] = {axis: _index(posterior, axis) for axis in ("chain", "draw")}
    for name, item in terms.items():
        if item.source not in tables:
            tables[item.source] = _Tables(draws, model, [own for own in terms.values() if own.source is item.source])
        axes = _axes(model, name, item, terms)
        shape = (draws.chains, draws.length, *map(len, axes.values()))
        variables[name] = on_demand(("chain", "draw", *axes), partial(tables[item.source].read, item), shape, float)
        coords |= axes
    return assembled(variables, coords, {})


def _index(posterior: Dataset, axis: str) -> Any:
    """A plain range if it is one, since a dataset is built sooner from those."""
    index = posterior.get_index(axis)
    return range(len(index)) if np.array_equal(index, np.arange(len(index))) else index


def _axes(model: Model, name: str, item: Terms, terms: Mapping[str, Terms]) -> dict[str, Any]:
    """If some terms are absent, the rest lie along one axis, with the labels or the flat positions that they had."""
    axes = axes_of(model.labels, name, item.shape, terms)
    if item.present is None:
        return axes
    if len(axes) != 1:
        return {f"{name}_observed": np.flatnonzero(item.present)}
    ((axis, labels),) = axes.items()
    is_shared = any(axis in axes_of(model.labels, other, terms[other].shape, terms) for other in terms if other != name)
    return {f"{name}_observed" if is_shared else axis: np.asarray(labels)[item.present]}


class _Tables:
    """All the outputs of one source."""

    def __init__(self, draws: Draws, model: Model, terms: Sequence[Terms]) -> None:
        self._draws, self._model, self._terms = draws, model, terms
        self._row_bytes = 8 * sum(math.prod(item.shape) for item in terms)

    def read(self, item: Terms, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        if self._row_bytes * self._draws.chains * self._draws.length <= _KEPT_BYTES:
            return _outer(self._whole[item.position], key)
        chains, rows = np.arange(self._draws.chains)[key[0]], np.arange(self._draws.length)[key[1]]
        own = item.shape if item.present is None else (int(item.present.sum()),)
        shape = _outer(np.broadcast_to(0.0, own), key[2:]).shape
        require_memory(8 * chains.size * rows.size * math.prod(shape), self._terms[0].source.compiled().label)
        result, step = np.empty((chains.size, rows.size, *shape)), max(_BLOCK_BYTES // self._row_bytes // 4, 1)
        for start in range(0, rows.size, step):
            block = np.ravel(rows)[start : start + step]
            variables = {name: self._draws.variables[name][np.ravel(chains), block] for name in item.source.parameters}
            (table,) = self._compute(Draws(variables, chains.size, len(block)), [item])
            result[:, start : start + step] = _outer(table, (slice(None), slice(None), *key[2:]))
        return result.reshape((*chains.shape, *rows.shape, *shape))

    @cached_property
    def _whole(self) -> list[np.ndarray]:
        return self._compute(self._draws, self._terms)

    def _compute(self, draws: Draws, terms: Sequence[Terms]) -> list[np.ndarray]:
        wanted, function = [item.position for item in terms], terms[0].source.compiled()
        tables = replay(draws, self._model.data, function, log_density=True, wanted=wanted)
        pairs = zip(terms, tables, strict=True)
        return [table if item.present is None else table[:, :, item.present] for item, table in pairs]


def _outer(array: np.ndarray, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
    """Index each axis on its own."""
    for axis in reversed(range(len(key))):
        array = array[(slice(None),) * axis + (key[axis], ...)]
    return array
