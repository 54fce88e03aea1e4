"""Sums over every path of a chain of labels, by the forward recursion."""

from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import positions, stored
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction, one_by_one
from mcmc_engine.compiler.graph.node import Node
from mcmc_kernels.maths import markov


class Recursion(NamedTuple):
    log_total: Node  # The log of the sum over all paths. Only this has a gradient.
    # As (label, value of its successor, own value): the chances of a label, given all those after it.
    # For a label with no successor, the first row has them.
    chances: Node


def _flat(array: np.ndarray) -> np.ndarray:
    return np.array(array, float).ravel()


def _sizes(singles: Shape, pairs: Shape, *_: Shape) -> tuple[int, int, int]:
    return singles[0], singles[1], pairs[0]


def _forward_shape(singles: Shape, *_: Shape) -> Shape:
    return singles[0] * singles[1] ** 2 + 1, 1


def _work_space(labels: int, values: int, tables: int) -> int:
    return (labels + 2) * values + tables * (values**2 + 1)


def _forward_in_numpy(singles: np.ndarray, pairs: np.ndarray, links: np.ndarray) -> np.ndarray:
    sizes, out = _sizes(singles.shape, pairs.shape), np.empty(_forward_shape(singles.shape))
    markov.forward(_flat(singles), _flat(pairs), _flat(links), out.ravel(), np.empty(_work_space(*sizes)), 1, *sizes)
    return out


def _smooth_shape(singles: Shape, pairs: Shape, *_: Shape) -> Shape:
    return singles[0] * singles[1] + pairs[0] * pairs[1], 1


def _smooth_in_numpy(singles: np.ndarray, pairs: np.ndarray, links: np.ndarray, chances: np.ndarray) -> np.ndarray:
    out = np.empty(_smooth_shape(singles.shape, pairs.shape))
    sizes = _sizes(singles.shape, pairs.shape)
    markov.smooth(_flat(singles), _flat(pairs), _flat(links), _flat(chances), out.ravel(), 1, *sizes)
    return out


def _shares(result: Node, adjoint: Node, singles: Node, pairs: Node, links: Node) -> list[Node | None]:
    """The gradient of the log of the total is the posterior's marginals."""
    seed = take(adjoint, positions(adjoint.shape)[..., -1:, :])
    marginals = _smooth(singles, pairs, links, result)
    places = np.split(positions(marginals.shape), [singles.shape[-2] * singles.shape[-1]], axis=-2)
    own = (take(marginals, index.reshape(node.shape)) for index, node in zip(places, (singles, pairs), strict=True))
    return [*(seed * node for node in own), None]


def _operations(labels: int, values: int, tables: int) -> int:
    return 20 * labels * values**2


_forward = MatrixFunction(
    "forward_recursion",
    one_by_one(_forward_in_numpy, _forward_shape),
    markov.forward,
    _shares,
    result_shape=_forward_shape,
    sizes=_sizes,
    work_space=_work_space,
    operations=_operations,
)
_smooth = MatrixFunction(
    "smoothing",
    one_by_one(_smooth_in_numpy, _smooth_shape),
    markov.smooth,
    result_shape=_smooth_shape,
    sizes=_sizes,
    operations=_operations,
)


def forward_recursion(singles: Node, pairs: Node, successors: np.ndarray, tables: np.ndarray) -> Recursion:
    """Over labels of which each is tied to at most one later label, its successor, which is otherwise -1.

    `singles` has a log-weight for each label and value. A row of `pairs` has one for each value of a label and then of
    its successor, and `tables` says which row each label uses. None may be NaN.
    """
    (count, values), links = singles.shape, stored(np.column_stack([successors, tables]).astype(float))
    result = _forward(singles, pairs, links)
    chances = take(result, positions((count * values**2,)))
    return Recursion(take(result, result.size - 1), reshape(chances, (count, values, values)))
