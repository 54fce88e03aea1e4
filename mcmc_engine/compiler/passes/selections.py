"""An array that was put together from pieces, as a choice among them."""

import numpy as np

from mcmc_engine.compiler.graph.assembly import pieces_of
from mcmc_engine.compiler.graph.elementwise import add_up, where
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import broadcast, positions
from mcmc_engine.compiler.graph.node import Node

_MOST_PIECES = 32


def as_selections(scattered: Node) -> Node | None:
    """A scatter as a sum of selections, if each of its pieces has fixed places and names none twice."""
    pieces, selections = pieces_of(scattered.args), []
    for values, index in pieces:
        if len(pieces) > _MOST_PIECES or not index.is_constant or len(np.unique(index.value)) < index.size:
            return None
        sources = np.full(scattered.shape, -1)
        sources.put(index.value, positions(index.shape))
        selections.append(where(sources >= 0, take(broadcast(values, index.shape), np.maximum(sources, 0)), 0.0))
    return broadcast(add_up(selections), scattered.shape)
