"""Which coordinates of a block meet in the Hessian of the log-density."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.dependence import dependence
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.model.space import Space

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_NEIGHBOURS = 48  # A coordinate with more is a hub.
_FEW_COORDINATES, _VAST = 500, 10**6  # With such data, a full matrix costs less than finding its pattern.
_MOST_VARIABLES = 64  # Each takes a pass over the graph.


class Sparsity(NamedTuple):
    """A term that reads a great many elements through one sum, such as a soft constraint on their mean, is left out."""

    neighbours: csr_array  # Symmetric. The row of a hub has its diagonal entry alone.
    hubs: np.ndarray  # The coordinates that may meet any other.


def hessian_sparsity(space: Space, names: Sequence[str], total: Node, inputs: Mapping[str, Node]) -> Sparsity:
    from scipy.sparse import csr_array

    block = space.block(names)
    is_hub, rows, columns = np.ones(block.size, bool), [np.arange(0)], [np.arange(0)]
    arrays = [name for name in names if name in inputs and inputs[name].size > 1 and space.params[name].is_elementwise]
    arrays = sorted(arrays, key=lambda name: -inputs[name].size)[:_MOST_VARIABLES]
    if block.size <= _FEW_COORDINATES and max(node.size for node in ordered([total])) > _VAST:
        arrays = []
    gradients = gradient(with_formulas([total])[0], [inputs[name] for name in arrays])
    for name in arrays:
        own = block.coordinates[name]
        is_hub[own] = False
        for reader, (shared, by_row) in zip(arrays, dependence(gradients, inputs[name]), strict=True):
            if len(shared) <= _MOST_NEIGHBOURS and inputs[reader].size >= inputs[name].size:
                is_hub[own.start + shared] = True
            if by_row is not None:
                readers, elements = by_row.nonzero()
                rows.append(block.coordinates[reader].start + readers)
                columns.append(own.start + elements)

    def among_the_rest() -> csr_array:
        first, second = np.concatenate(rows + columns), np.concatenate(columns + rows)
        kept, diagonal = ~is_hub[first] & ~is_hub[second], np.arange(block.size)
        places = np.append(first[kept], diagonal), np.append(second[kept], diagonal)
        return csr_array((np.ones(len(places[0]), bool), places), (block.size, block.size))

    # The busiest go first, since without them the others may have few neighbours left.
    while (counts := np.diff(among_the_rest().indptr)).max() > _MOST_NEIGHBOURS:
        is_hub |= counts > max(counts.max() // 2, _MOST_NEIGHBOURS)
    return Sparsity(among_the_rest(), np.flatnonzero(is_hub))
