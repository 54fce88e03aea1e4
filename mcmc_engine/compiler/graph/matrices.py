"""Linear algebra on the last two axes, with the others broadcast."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast, not_equal, where
from mcmc_engine.compiler.graph.indexing import move_axis, rearrange, reshape, transpose
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import Opaque, as_node, broadcast, finish
from mcmc_engine.compiler.graph.node import MissingRule, Node, ReversePass, Share
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use
from mcmc_kernels.maths import linear


@dataclass(eq=False, repr=False)
class MatrixFunction(Opaque):
    """A function of a square matrix, and perhaps of right-hand sides, that a kernel computes.

    Attributes
    ----------
    in_numpy
        The function on stacks of matrices. Where it raises `LinAlgError`, the result is NaN.
    kernel
        Takes a pointer to each argument, to the result and to any work space. Then it takes the number of matrices,
        their rows, and the columns of each right-hand side.
    shares
        Takes the result, its adjoint and the arguments, and gives the adjoint of each argument.
    result_shape
        Takes the shape of each argument's matrices, and gives that of one result. By default it is that of the last.
    needs_work_space
        Whether the kernel needs room for one matrix.
    """

    name: str
    in_numpy: Callable[..., np.ndarray]
    kernel: Callable[..., None]
    shares: Callable[..., Iterable[Node]] | None = None
    _: KW_ONLY
    result_shape: Callable[..., Shape] = lambda *shapes: shapes[-1]
    needs_work_space: bool = False

    def __post_init__(self) -> None:
        super().__init__(self.name)

    def __call__(self, *operands: Node) -> Node:
        stack = np.broadcast_shapes(*(node.shape[:-2] for node in operands))
        args = [broadcast(cast(node, "f"), stack + node.shape[-2:]) for node in operands]
        if any(node.shape[-2] != args[0].shape[-1] for node in args):
            raise ValueError("the matrix must be square, with a row for each row of the right-hand side")
        return finish(self, args, stack + self.result_shape(*(node.shape[-2:] for node in args)), "f")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        try:
            return self.in_numpy(*values)
        except np.linalg.LinAlgError:
            return np.full(node.shape, np.nan)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterator[Share]:
        if self.shares is None:
            raise MissingRule(self, "its gradient")
        stack = node.args[0].shape[:-2]
        elements_used = sum_along(cast(not_equal(adjoint, 0), "f"), range(len(stack), node.ndim))
        is_used = reshape(elements_used, (*stack, 1, 1)) > 0
        for argument, share in zip(node.args, self.shares(node, adjoint, *node.args), strict=True):
            yield Share(argument, where(is_used, share, 0.0) if use.exposure == Exposure.UNUSED else share, UNUSED)

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return move_axis(self(*(move_axis(argument, -1, 0) for argument in args)), 0, -1)


def matmul(a: Node, b: Node) -> Node:
    """The product of matrices or stacks of them, as a sum that fuses with its neighbours."""
    product = reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return reshape(sum_along(product, [product.ndim - 2]), (*product.shape[:-2], product.shape[-1]))


def _lower_triangle(matrix: Node) -> np.ndarray:
    return np.tri(matrix.shape[-1], dtype=bool)


def _halved_diagonal(matrix: Node) -> np.ndarray:
    return _lower_triangle(matrix) - 0.5 * np.eye(matrix.shape[-1])


def onto_lower_triangle(adjoint: Node) -> Node:
    """The adjoint of a lower triangle that stands for a symmetric matrix, from the adjoint of that matrix."""
    return (adjoint + transpose(adjoint)) * _halved_diagonal(adjoint)


def _cholesky_in_numpy(matrix: np.ndarray) -> np.ndarray:
    """The lower factor of each matrix, or NaNs where it is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full(matrix.shape, np.nan)
        return np.stack([_cholesky_in_numpy(item) for item in matrix])


def _shares_of_cholesky(factor: Node, adjoint: Node, matrix: Node) -> list[Node]:
    """Murray (2016), "Differentiation of the Cholesky decomposition"."""
    upper = transpose(factor)
    inner = matmul(upper, where(_lower_triangle(matrix), adjoint, 0.0)) * _halved_diagonal(matrix)
    return [onto_lower_triangle(solve_upper(upper, transpose(solve_upper(upper, inner))))]


def _solve_lower_in_numpy(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if factor.ndim == columns.ndim == 2:
        from scipy.linalg import solve_triangular

        return solve_triangular(factor, columns, lower=True, check_finite=False)
    out = columns + np.zeros((*factor.shape[:-1], 1))
    for i in range(factor.shape[-1]):  # SciPy would loop over the matrices, which are many and small.
        row = factor[..., i : i + 1, :]
        out[..., i : i + 1, :] = (out[..., i : i + 1, :] - row[..., :i] @ out[..., :i, :]) / row[..., i : i + 1]
    return out


def _shares_of_solve_lower(solution: Node, adjoint: Node, matrix: Node, columns: Node) -> list[Node]:
    of_columns = solve_upper(transpose(matrix), adjoint)
    return [where(_lower_triangle(matrix), -matmul(of_columns, transpose(solution)), 0.0), of_columns]


def _shares_of_solve(solution: Node, adjoint: Node, matrix: Node, columns: Node) -> list[Node]:
    of_columns = solve(transpose(matrix), adjoint)
    return [-matmul(of_columns, transpose(solution)), of_columns]


def _shares_of_slogdet(sign_and_log: Node, adjoint: Node, matrix: Node) -> list[Node]:
    weight = rearrange(adjoint, lambda index: index[..., 1, None, None])
    return [weight * solve(transpose(matrix), as_node(np.eye(matrix.shape[-1])))]


# These two read the lower triangle alone.
cholesky = MatrixFunction("cholesky", _cholesky_in_numpy, linear.cholesky, _shares_of_cholesky)
solve_lower = MatrixFunction("solve_lower", _solve_lower_in_numpy, linear.solve_lower, _shares_of_solve_lower)
solve = MatrixFunction("solve", np.linalg.solve, linear.solve, _shares_of_solve, needs_work_space=True)
slogdet = MatrixFunction(
    "slogdet",
    lambda matrix: np.stack(np.linalg.slogdet(matrix), axis=-1),
    linear.slogdet,
    _shares_of_slogdet,
    result_shape=lambda shape: (2,),
    needs_work_space=True,
)


def solve_upper(matrix: Node, columns: Node) -> Node:
    """Reversing the order of the unknowns makes an upper triangle a lower one."""
    lower = rearrange(matrix, lambda index: index[..., ::-1, ::-1])
    reversed_solution = solve_lower(lower, rearrange(columns, lambda index: index[..., ::-1, :]))
    return rearrange(reversed_solution, lambda index: index[..., ::-1, :])
