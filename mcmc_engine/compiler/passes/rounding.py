"""Finds the arithmetic that must round as NumPy's does, and so may be neither reordered nor fused."""

from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER
from mcmc_engine.compiler.graph.elementwise import (
    Elementwise,
    Typing,
    absolute,
    add,
    divide,
    multiply,
    negative,
    square,
    subtract,
    where,
)
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import max_along, sum_along

# Beyond any other operation, the last bit already differs from NumPy's.
_ARITHMETIC = {add, subtract, multiply, divide, negative, square, absolute, where}
_REPRODUCIBLE = {*_ARITHMETIC, BROADCAST, TAKE, SCATTER, sum_along, max_along}


def _is_decisive(node: Node) -> bool:
    primitive = node.primitive
    if isinstance(primitive, Elementwise) and primitive.typing is Typing.COMPARISON:
        left, right = node.args
        tests_for_infinity = any(side.is_constant and np.isinf(side.value).all() for side in node.args)
        return left is not right and not tests_for_infinity
    return primitive.is_discontinuous


def compared(roots: Sequence[Node]) -> set[Node]:
    """The arithmetic whose last bit can flip a comparison, as in `k / 10 <= 0.3`."""
    tested = [argument for node in ordered(roots) if _is_decisive(node) for argument in node.args]
    return set(ordered(tested, lambda node: node.args if node.primitive in _REPRODUCIBLE else ()))
