"""The groups `log_likelihood` and `log_prior`. Their values are computed when they are first used."""

import math
import pickle
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mcmc_engine.analysis.alignment import require_same_labels
from mcmc_engine.analysis.observations import Terms, all_terms, why_no_likelihood
from mcmc_engine.analysis.replay import Draws, replay, require_memory, start_from_trace
from mcmc_engine.chains.tables import POSTERIOR, by_axes
from mcmc_engine.chains.trace import Dataset, Groups, Trace, assembled, axes_of, groups_of, to_arviz
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model
from mcmc_engine.threads import cached_property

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
        group: pointwise_group(posterior, model, group)
        for group, terms in all_terms(model).items()
        if terms and all(item.source.parameters <= posterior.variables.keys() for item in terms.values())
    }


def pointwise_group(posterior: Dataset, model: Model, group: str) -> Dataset:
    from mcmc_engine.chains.lazy import on_demand  # It subclasses xarray's arrays.

    draws, variables = Draws.of(posterior), {}
    tables = _Tables(draws, model, group)
    coords: dict[str, Any] = {axis: _index(posterior, axis) for axis in ("chain", "draw")}
    for name, item in tables.terms.items():
        axes = _axes(model, name, item, tables.terms)
        shape = (draws.chains, draws.length, *map(len, axes.values()))
        variables[name] = on_demand(("chain", "draw", *axes), partial(_read, tables, name), shape, float)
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
    """The values of one group."""

    def __init__(self, draws: Draws, model: Model, group: str) -> None:
        self._draws, self._model, self._group, self.terms = draws, model, group, all_terms(model)[group]
        self._row_bytes = 8 * sum(math.prod(item.shape) for item in self.terms.values())
        self._whole: dict[str, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The draws must open even where the model does not, or if it reads something that cannot be pickled."""
        try:
            model = pickle.dumps(self._model)
        except Exception:  # An object may refuse in any way.
            model = b""
        return _Unpickled, (self._draws, model, self._group)

    def read(self, name: str, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        item = self.terms[name]
        if self._row_bytes * self._draws.chains * self._draws.length <= _KEPT_BYTES:
            if name not in self._whole:  # With all else that the same function gives.
                self._whole |= self._compute(
                    self._draws, [own for own, other in self.terms.items() if other.source is item.source]
                )
            return by_axes(self._whole[name], key)
        chains, rows = np.arange(self._draws.chains)[key[0]], np.arange(self._draws.length)[key[1]]
        own = item.shape if item.present is None else (int(item.present.sum()),)
        shape = by_axes(np.broadcast_to(0.0, own), key[2:]).shape
        advice = f"To save the trace without it, `del trace[{self._group!r}]` first."
        require_memory(8 * chains.size * rows.size * math.prod(shape), f"The group {self._group}", advice)
        result = np.empty((chains.size, rows.size, *shape))
        step = max(_BLOCK_BYTES // (self._row_bytes * max(chains.size, 1)), 1)
        for start in range(0, rows.size if chains.size else 0, step):
            block = np.ravel(rows)[start : start + step]
            variables = {own: self._draws.variables[own][np.ravel(chains), block] for own in item.source.parameters}
            table = self._compute(Draws(variables, chains.size, len(block)), [name])[name]
            result[:, start : start + step] = by_axes(table, (slice(None), slice(None), *key[2:]))
        return result.reshape((*chains.shape, *rows.shape, *shape))

    def _compute(self, draws: Draws, names: Sequence[str]) -> dict[str, np.ndarray]:
        """For variables with one source."""
        terms = [self.terms[name] for name in names]
        wanted, function = [item.position for item in terms], terms[0].source.compiled()
        tables = replay(draws, self._model.data, function, log_density=True, wanted=wanted)
        return {
            name: table if item.present is None else table[:, :, item.present]
            for name, item, table in zip(names, terms, tables, strict=True)
        }


class _Unpickled:
    def __init__(self, draws: Draws, model: bytes, group: str) -> None:
        self._draws, self._model, self._group = draws, model, group

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unpickled, (self._draws, self._model, self._group)

    @cached_property
    def tables(self) -> _Tables:
        if not self._model:
            raise ModelError(
                f"The model could not be pickled, so {self._group} needs `mc.log_likelihood(trace, model)`."
            )
        return _Tables(self._draws, pickle.loads(self._model), self._group)


def _read(tables: _Tables | _Unpickled, name: str, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
    return (tables.tables if isinstance(tables, _Unpickled) else tables).read(name, key)
