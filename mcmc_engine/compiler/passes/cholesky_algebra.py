"""Takes the gradient straight to a matrix, past its Cholesky factor, where only the matrix matters.

With K = L L', the sum of the logs of L's diagonal is half of log det K, the squared length of inv(L) y is y' inv(K) y,
and two triangular solves make inv(K) y. Their adjoints need one inverse from the factor and products of a few columns.
The values are computed as they were written.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from mcmc_engine.compiler.graph.elementwise import absolute, equal, square, where
from mcmc_engine.compiler.graph.indexing import TAKE, is_fixed_take, reshape, take, transpose
from mcmc_engine.compiler.graph.leaves import Opaque, finish, positions
from mcmc_engine.compiler.graph.maths import log
from mcmc_engine.compiler.graph.matrices import large_cholesky, lower_from_symmetric, lower_inverse, solve_triangle
from mcmc_engine.compiler.graph.matrix_function import where_used
from mcmc_engine.compiler.graph.node import Node, Reading, ReversePass, Share, ordered
from mcmc_engine.compiler.graph.products import matmul
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.rewriting import rebuild, rewrite
from mcmc_engine.compiler.graph.strides import is_in_order
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use
from mcmc_engine.compiler.passes.squares import factors_of


class Bypass(Opaque):
    """The value of its first argument, whose gradient goes to the others: a matrix, its factor, and any more.

    `shares` takes the adjoint, the value, the factor and the further arguments. It gives the adjoint of the matrix as
    a symmetric one, of which only the lower triangle is read, and then those of the further arguments.
    """

    def __init__(self, name: str, shares: Callable[..., Sequence[Node | None]]) -> None:
        super().__init__(name)
        self._shares = shares

    def __call__(self, value: Node, factor: Node, *others: Node) -> Node:
        return finish(self, [value, factor.args[0], factor, *others], value.shape, "f")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return values[0]

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterator[Share]:
        value, matrix, factor, *others = node.args
        symmetric, *shares = self._shares(adjoint, value, factor, *others)
        assert symmetric is not None
        for argument, share in zip([matrix, *others], [lower_from_symmetric(symmetric), *shares], strict=True):
            if share is not None:
                yield Share(
                    argument, where_used(share, adjoint, ()) if use.exposure == Exposure.UNUSED else share, UNUSED
                )

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return args[0]

    def readings(self, node: Node) -> Iterable[Reading]:
        return [Reading(node.args[0], np.arange(node.size), np.arange(node.size))]


def _shares_of_log_determinant(adjoint: Node, value: Node, factor: Node) -> list[Node]:
    """Of half the log-determinant."""
    return [(0.5 * adjoint) * lower_inverse(factor)]


def _shares_of_lengths(adjoint: Node, value: Node, factor: Node, columns: Node, whitened: Node) -> list[Node | None]:
    """The value is the squared length of each whitened column in order, or the sum of them all."""
    solution = solve_triangle(factor, whitened, settings=(1,))
    weights = take(adjoint, 0 if adjoint.size == 1 else np.arange(adjoint.size))
    solution = where(equal(weights, 0), 0.0, solution)  # A column that is not used may be NaN.
    weighted = weights * solution
    return [matmul(-weighted, transpose(solution)), 2 * weighted, None]


def _shares_of_solution(adjoint: Node, solution: Node, factor: Node, columns: Node) -> list[Node]:
    of_columns = solve_triangle(factor, solve_triangle(factor, adjoint, settings=(0,)), settings=(1,))
    half = -0.5 * of_columns
    return [matmul(half, transpose(solution)) + matmul(solution, transpose(half)), of_columns]


_half_log_determinant = Bypass("half_log_determinant", _shares_of_log_determinant)
_squared_lengths = Bypass("squared_lengths", _shares_of_lengths)
_solution = Bypass("cholesky_solution", _shares_of_solution)


def _is_factor(node: Node) -> bool:
    return node.primitive is large_cholesky and node.ndim == 2


def _is_solve(node: Node, is_transposed: int) -> bool:
    return node.primitive is solve_triangle and node.attr == (is_transposed,) and _is_factor(node.args[0])


def _source_and_index(node: Node) -> tuple[Node, np.ndarray]:
    if is_fixed_take(node):
        return node.args[0], node.args[1].value
    return node, positions(node.shape)


def _summed_logs(node: Node) -> Node | None:
    pivots, power = node.args[0].args[0], 1
    if pivots.primitive in (square, absolute):
        pivots, power = pivots.args[0], 2 if pivots.primitive is square else 1
    if node.size > 1 or pivots.primitive is not TAKE or not _is_factor(pivots.args[0]):
        return None
    factor, index = _source_and_index(pivots)
    if not _is_factor(factor) or not np.array_equal(index.ravel(), np.arange(0, factor.size, factor.shape[0] + 1)):
        return None
    return power * _half_log_determinant(node / power, factor)


def _summed_squares(node: Node) -> Node | None:
    factors = factors_of(node.args[0])
    arrays = [item for item in factors if item.size > 1]
    if len(arrays) != 2 or arrays[0] is not arrays[1] or arrays[0].shape != node.args[0].shape:
        return None
    moved = arrays[0]
    if not _is_solve(moved.args[0] if moved.primitive is TAKE else moved, 0):
        return None
    whitened, index = _source_and_index(moved)
    if not _is_solve(whitened, 0) or index.size != whitened.size:
        return None
    # Each sum must be of one whole column, in order, unless there is one sum of them all.
    by_sum = np.moveaxis(index, node.attr, range(len(node.attr))).reshape(-1, node.size)
    if node.size not in (1, whitened.shape[1]) or not is_in_order(np.sort(by_sum, axis=0)):
        return None
    lengths = _squared_lengths(reshape(sum_along(square(moved), node.attr), node.shape), *whitened.args, whitened)
    return math.prod((take(item, 0) for item in factors if item.size == 1), start=lengths)


def _bypassed(node: Node) -> Node | None:
    if node.primitive is sum_along and node.args[0].primitive is log:
        return _summed_logs(node)
    if node.primitive is sum_along:
        return _summed_squares(node)
    if _is_solve(node, 1):
        factor, whitened = node.args
        if _is_solve(whitened, 0) and whitened.args[0] is factor:
            return _solution(node, factor, whitened.args[1])
    return None


def with_bypasses(roots: Sequence[Node]) -> list[Node]:
    if not any(map(_is_factor, ordered(roots))):
        return list(roots)
    return rewrite(roots, lambda node, args: _bypassed(rebuild(node, args)))
