"""An expression as a table: which data make one row differ from another, and the expression on chosen rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.graph.indexing import is_fixed_take, rearrange
from mcmc_engine.compiler.graph.leaves import BROADCAST
from mcmc_engine.compiler.graph.node import Node, ordered


class Groups(NamedTuple):
    """Rows with equal keys. The groups are in the order of their keys."""

    first: np.ndarray  # A row of each group.
    labels: np.ndarray  # The group of each row.


class Keys(NamedTuple):
    """What determines each row of an expression."""

    indices: list[np.ndarray]  # Into values that depend on parameters.
    data: list[np.ndarray]


def _row_arguments(node: Node) -> list[Node]:
    return node.primitive.row_arguments(node)


def keys(roots: Sequence[Node]) -> Keys | None:
    """It is None if each row has parameters of its own."""
    found = Keys([], [])
    for node in ordered(roots, _row_arguments):
        if _row_arguments(node) or node.primitive is BROADCAST:
            continue
        if node.is_constant:
            found.data.append(node.value)
        elif is_fixed_take(node):
            found.indices.append(node.args[1].value)
        else:
            return None
    return found


def group(columns: Sequence[np.ndarray], rows: int, most: int) -> Groups | None:
    """Group the rows, unless that makes more than `most` groups."""
    first, labels = np.zeros(1, int), np.zeros(rows, int)
    for column in (column for array in columns for column in array.reshape(rows, -1).T):
        if np.array_equal(column, column[first][labels]):
            continue
        values, codes = np.unique(column, return_inverse=True)
        if len(values) > most:
            return None
        _, first, labels = np.unique(labels * len(values) + codes, return_index=True, return_inverse=True)
        if len(first) > most:
            return None
    return Groups(first, labels)


def holds_large_data(root: Node) -> bool:
    """Whether to choose its rows would copy an array that is to be held once."""
    tables = (node for node in ordered([root], _row_arguments) if node.is_constant)
    return any(large.is_held(node.value) for node in tables)


def pick(root: Node, rows: np.ndarray) -> Node:
    """`root[rows]`, computed from those rows of its data."""
    new: dict[Node, Node] = {}
    for node in ordered([root], _row_arguments):
        own = _row_arguments(node)
        if own or node.primitive is BROADCAST:
            args = [new[item] if item in own else item for item in node.args]
            new[node] = node.primitive.on_rows(node, args, (len(rows), *node.shape[1:]))
        else:
            new[node] = rearrange(node, lambda index: index[rows])
    return new[root]
