"""The record of an operation that a kernel computes on the last two axes, with the others broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast, not_equal, where
from mcmc_engine.compiler.graph.indexing import move_axis, rearrange, reshape
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import Opaque, broadcast, finish
from mcmc_engine.compiler.graph.node import MissingRule, Node, ReversePass, Share
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use

SMALL_MATRIX = 16  # Rows, up to which our own loops keep pace with LAPACK.

Settings = tuple[int, ...]


def square_sizes(matrix: Shape, *right_hand_sides: Shape) -> tuple[int, ...]:
    """The rows of a square matrix, and the columns of each right-hand side."""
    if any(shape[0] != matrix[1] for shape in (matrix, *right_hand_sides)):
        raise ValueError("the matrix must be square, with a row for each row of the right-hand side")
    return matrix[1], *(shape[1] for shape in right_hand_sides)


def one_by_one(
    function: Callable[..., np.ndarray], result_shape: Callable[..., Shape] | None = None
) -> Callable[..., np.ndarray]:
    """Make a function of single matrices take stacks and settings. Where it raises `LinAlgError`, the result is NaN."""

    def on_stacks(*arguments: np.ndarray | int) -> np.ndarray:
        stacks = [item for item in arguments if isinstance(item, np.ndarray)]
        shapes, cases = [item.shape[-2:] for item in stacks], stacks[0].shape[:-2]
        result = np.empty(cases + (result_shape(*shapes) if result_shape else shapes[-1]))
        for case in np.ndindex(cases):
            try:
                result[case] = function(*(item[case] for item in stacks), *arguments[len(stacks) :])
            except np.linalg.LinAlgError:
                result[case] = np.nan
        return result

    return on_stacks


def where_used(share: Node, adjoint: Node, stack: Shape) -> Node:
    """The share, but 0 for each matrix of the stack whose result has no effect. That result may be NaN."""
    elements_used = sum_along(cast(not_equal(adjoint, 0), "f"), range(len(stack), adjoint.ndim))
    return where(reshape(elements_used, (*stack, 1, 1)) > 0, share, 0.0)


@dataclass(eq=False, repr=False)
class MatrixFunction(Opaque):
    """A node's attribute is its settings: integers, which every rule that takes no shapes gets as its last arguments.

    Attributes
    ----------
    in_numpy
        The function on stacks of matrices. Where it raises `LinAlgError`, the result is NaN.
    kernel
        Takes the addresses of LAPACK if it has a parameter `routines`, and then a pointer to each argument, to the
        result and to any work space. Then it takes the number of matrices, and the sizes.
    shares
        Takes the result, its adjoint and the arguments, and gives the adjoint of each argument, or None for no share.
    result_shape
        Takes the shape of each argument's matrices, and gives that of one result. By default it is that of the last.
    sizes
        Takes those shapes, checks them, and gives the lengths that the kernel takes.
    work_space
        Takes the sizes, and gives the number of floats that the kernel works in.
    operations
        Takes the sizes, and gives about how many multiplications one matrix needs.
    unread
        How many leading arguments only receive the gradient. No rule but `shares` gets them.
    by_columns
        Whether each column of the result comes from the same column of the last argument, and from no other.
    when_large
        Takes the arguments, and gives the node that stands for this one on more than `SMALL_MATRIX` rows.
    """

    name: str
    in_numpy: Callable[..., np.ndarray]
    kernel: Callable[..., None]
    shares: Callable[..., Iterable[Node | None]] | None = None
    _: KW_ONLY
    result_shape: Callable[..., Shape] = lambda *shapes: shapes[-1]
    sizes: Callable[..., tuple[int, ...]] = square_sizes
    work_space: Callable[..., int] | None = None
    operations: Callable[..., int] = lambda rows, columns=None, *_: rows * rows * (columns or rows)
    unread: int = 0
    by_columns: bool = False
    when_large: Callable[..., Node] | None = None

    def __post_init__(self) -> None:
        super().__init__(self.name)

    def __call__(self, *operands: Node, settings: Settings = ()) -> Node:
        shapes = [node.shape[-2:] for node in operands[self.unread :]]
        if any(len(shape) < 2 for shape in shapes):
            raise ValueError("a matrix must have two axes")
        self.sizes(*shapes)
        if self.when_large and operands[0].shape[-1] > SMALL_MATRIX:
            return self.when_large(*operands)
        stack = np.broadcast_shapes(*(node.shape[:-2] for node in operands))
        *matrices, last = operands
        if self.by_columns and math.prod(stack) > 1 and all(math.prod(node.shape[:-2]) == 1 for node in matrices):
            return self._side_by_side(matrices, broadcast(last, stack + last.shape[-2:]), settings)
        args = [broadcast(cast(node, "f"), stack + node.shape[-2:]) for node in operands]
        return finish(self, args, stack + self.result_shape(*shapes), "f", settings)

    def _side_by_side(self, matrices: Sequence[Node], columns: Node, settings: Settings) -> Node:
        """One matrix serves a whole stack of right-hand sides, so it is neither copied nor factorised for each."""
        *stack, rows, width = columns.shape
        joined = rearrange(columns, lambda index: np.moveaxis(index, -2, 0).reshape(rows, -1))
        result = self(*(reshape(node, node.shape[-2:]) for node in matrices), joined, settings=settings)
        return rearrange(result, lambda index: np.moveaxis(index.reshape(-1, *stack, width), 0, -2))

    def count_and_sizes(self, node: Node) -> tuple[int, tuple[int, ...]]:
        """The number of matrices, and the sizes followed by the settings."""
        shapes = [argument.shape[-2:] for argument in node.args[self.unread :]]
        return math.prod(node.args[0].shape[:-2]), (*self.sizes(*shapes), *node.attr)

    def multiplications(self, node: Node) -> int:
        count, sizes = self.count_and_sizes(node)
        return count * self.operations(*sizes)

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        try:
            return self.in_numpy(*values[self.unread :], *node.attr)
        except np.linalg.LinAlgError:
            return np.full(node.shape, np.nan)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterator[Share]:
        if self.shares is None:
            raise MissingRule(self, "its gradient")
        for argument, share in zip(node.args, self.shares(node, adjoint, *node.args, *node.attr), strict=True):
            if share is not None and argument in chain.active:
                if use.exposure == Exposure.UNUSED:
                    share = where_used(share, adjoint, argument.shape[:-2])
                yield Share(argument, share, UNUSED)

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return move_axis(self(*(move_axis(argument, -1, 0) for argument in args), settings=node.attr), 0, -1)
