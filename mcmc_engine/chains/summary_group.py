"""Pools the chains' running summaries into the trace's group `posterior_summary`."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.chains.summaries import SUMMARY
from mcmc_engine.chains.trace import Dataset, dataset
from mcmc_kernels.sketch import pooled_quantiles

POSTERIOR_SUMMARY = "posterior_summary"

_PERCENTAGES = (2.5, 5, 25, 50, 75, 95, 97.5)
_ROWS = ("mean", "variance", *(f"{percentage}%" for percentage in _PERCENTAGES))
_QUANTILES = slice(2, None)
_SKETCHES_AT_ONCE = 2**14


class _Part(NamedTuple):
    """What one chain holds of its `Summary`."""

    origins: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    edges: np.ndarray
    masses: np.ndarray
    is_costly: np.ndarray
    sampled: np.ndarray
    covered: np.ndarray
    draws: np.ndarray

    @property
    def weight(self) -> int:
        """How many draws its moments stand for."""
        return int(self.covered if self.is_costly else self.draws)


def _pool(parts: Sequence[_Part], elements: slice) -> np.ndarray:
    """As (row, element)."""
    weights, origin = np.array([part.weight for part in parts]), parts[0].origins[elements]
    with np.errstate(all="ignore"):
        means = np.stack([part.origins[elements] - origin + part.means[elements] for part in parts])
        mean = np.average(means, axis=0, weights=weights)
        within = sum(part.squares[elements] for part in parts) / weights.sum()
        variance = within + np.average((means - mean) ** 2, axis=0, weights=weights)
        edges = np.stack([part.edges[elements] for part in parts], axis=1)
        masses = np.stack([part.masses[elements] for part in parts], axis=1)
        rows = np.vstack([origin + mean, variance, pooled_quantiles(edges, masses, np.array(_PERCENTAGES) / 100)])
    return np.where(np.isfinite(mean), rows, np.nan)


def _table(parts: Sequence[_Part]) -> np.ndarray:
    size, begun = parts[0].means.size, [part for part in parts if part.draws]
    table = np.full((len(_ROWS), size), np.nan)
    if begun:
        length = math.ceil(_SKETCHES_AT_ONCE / len(begun))
        for start in range(0, size, length):
            elements = slice(start, start + length)
            table[:, elements] = _pool(begun, elements)
    return table


def summary_group(job: Job, states: Sequence[Mapping[str, np.ndarray]], discarded: int) -> Dataset:
    """`states` has each chain's memory, by name. Its first `discarded` draws are not in the posterior."""
    arrays, counts, variables = {}, {}, job.model.shapes()
    for part, shapes in job.summarised.items():
        parts = [_Part(*(state[f"{SUMMARY}{part}.{name}"] for name in _Part._fields)) for state in states]
        table, start = _table(parts), 0
        seen = {
            "moment_draws": sum(int(own.sampled if own.is_costly else own.draws) for own in parts),
            "quantile_draws": sum(int(own.sampled) for own in parts),
        }
        for name, shape in shapes.items():
            rows = table[:, start : start + math.prod(shape)]
            if variables[name][1].kind != "f":  # A bin's mass lies above its lower edge, and up to its upper one.
                rows[_QUANTILES] = np.ceil(rows[_QUANTILES])
            arrays[name], counts[name] = rows.reshape(len(_ROWS), *shape), seen
            start += math.prod(shape)

    labels, axis = job.model.labels, "summary"
    while axis in arrays or any(axis in labels.dims.get(name, []) for name in arrays):
        axis += "_"
    first = max(int(state[f"{SUMMARY}first"]) for state in states) - discarded
    group = dataset(labels, arrays, {axis: np.array(_ROWS)}, {"complete": int(first <= 0), "first_draw": max(first, 0)})
    for name, seen in counts.items():
        group.variables[name].attrs.update(seen)
    return group
