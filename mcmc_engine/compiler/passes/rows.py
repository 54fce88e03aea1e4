"""An expression as a table: which data make one row differ from another, and the expression on chosen rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.node import REDUCTIONS, Node, is_reshape, ordered
from mcmc_engine.compiler.graph.operations import OPERATIONS


class Groups(NamedTuple):
    """Rows with equal keys. The groups are in the order of their keys."""

    first: np.ndarray  # A row of each group.
    labels: np.ndarray  # The group of each row.


def _by_row(node: Node) -> list[Node]:
    """The arguments of which each row of this node reads the same row and no other."""
    rowwise = node.op in OPERATIONS or node.op == "broadcast" or (node.op in REDUCTIONS and 0 not in node.attr)
    if rowwise:
        return [item for item in node.args if item.ndim == node.ndim and item.shape[0] == node.shape[0]]
    if node.op == "take" and node.args[0].shape[:1] == node.shape[:1] and is_reshape(node):
        return [node.args[0]]
    return []


def _leaves(roots: Sequence[Node]) -> list[Node]:
    return [node for node in ordered(roots, _by_row) if not _by_row(node) and node.op != "broadcast"]


def keys(roots: Sequence[Node]) -> tuple[list[np.ndarray], list[np.ndarray]] | None:
    """The indices and the other data that determine each row, or None if each row has parameters of its own."""
    indices, data = [], []
    for leaf in _leaves(roots):
        if leaf.op == "constant":
            data.append(leaf.value)
        elif leaf.op == "take" and leaf.args[1].op == "constant":
            indices.append(leaf.args[1].value)
        else:
            return None
    return indices, data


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


def pick(root: Node, rows: np.ndarray) -> Node:
    """`root[rows]`, computed from those rows of its data."""
    new: dict[Node, Node] = {}
    for node in ordered([root], _by_row):
        own, shape = _by_row(node), (len(rows), *node.shape[1:])
        args = [new[item] if item in own else item for item in node.args]
        if node.op == "broadcast":
            new[node] = build.broadcast(args[0], shape)
        elif not own:
            new[node] = build.rearrange(node, lambda index: index[rows])
        elif node.op == "take":
            new[node] = build.reshape(args[0], shape)
        elif node.op in REDUCTIONS:
            new[node] = build.reduce(node.op, args[0], node.attr)
        else:
            new[node] = build.apply(node.op, *args)
    return new[root]
