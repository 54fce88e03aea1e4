"""Counts the work in a graph, so that what depends on cost need not depend on the clock.

The unit is about a nanosecond on one core of today's processors. A count is good to a factor of three or so.
"""

import math
from collections.abc import Sequence

from mcmc_engine.compiler.graph.delegated import Delegated
from mcmc_engine.compiler.graph.elementwise import Elementwise
from mcmc_engine.compiler.graph.expressions import CFunction, Kernel
from mcmc_engine.compiler.graph.fourier import Fourier
from mcmc_engine.compiler.graph.leaves import BROADCAST, is_number
from mcmc_engine.compiler.graph.matrices import MatrixFunction
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.products import MatrixProduct
from mcmc_engine.compiler.graph.updates import UPDATE
from mcmc_engine.compiler.passes.loops.primitive import LOOP
from mcmc_engine.compiler.passes.recurrence import Scan, steps_of

_ARITHMETIC, _VECTOR_FUNCTION, _FUNCTION = 0.1, 1.5, 8.0  # For each element.
_IN_BLAS = 0.04  # For each multiplication.
_SERIAL = 3.0  # A factor on the steps of a scan, each of which waits for the last.
_USUAL_PASSES = 10  # Of a loop whose length is not known.
_MOST_STEPS_IN_NUMPY = 20_000


def own_work(node: Node) -> float:
    primitive = node.primitive
    if not node.args or primitive is BROADCAST:
        return 0.0
    if isinstance(primitive, Scan):
        return _SERIAL * steps_of(node) * work([node.attr.body])
    if primitive is LOOP:
        count = node.args[0]
        passes = int(count.value) if count.is_constant and is_number(node.attr.stop, False) else _USUAL_PASSES
        return _SERIAL * passes * work([*node.attr.following, node.attr.stop])
    if primitive is UPDATE:
        return node.args[1].size * _ARITHMETIC
    if isinstance(primitive, Delegated):
        return node.args[0].size * node.attr.work
    if isinstance(primitive, MatrixFunction):
        return node.size + _ARITHMETIC * primitive.multiplications(node)
    if isinstance(primitive, MatrixProduct):
        return _IN_BLAS * math.prod(primitive.sizes(node))
    if isinstance(primitive, Fourier):
        return primitive.work(node)
    if isinstance(primitive, Elementwise):
        if primitive.emit_in_loop or primitive.expand:
            return node.size * (_VECTOR_FUNCTION if node.size > 1 else _FUNCTION)
        if isinstance(primitive.emit, CFunction | Kernel):
            return node.size * _FUNCTION
    return node.size * _ARITHMETIC


def _steps_in_numpy(roots: Sequence[Node]) -> float:
    steps = 0.0
    for node in ordered(roots):
        if isinstance(node.primitive, Scan):
            steps += steps_of(node) * _steps_in_numpy([node.attr.body])
        elif node.primitive is LOOP:
            count = node.args[0]
            steps += (float(count.value) if count.is_constant else math.inf) * (
                1 + _steps_in_numpy(node.attr.following)
            )
        steps += 1
    return steps


def has_long_loops(roots: Sequence[Node]) -> bool:
    """Whether evaluation in NumPy, one node of one pass at a time, may take longer than compiling."""
    return _steps_in_numpy(roots) > _MOST_STEPS_IN_NUMPY


def work(roots: Sequence[Node]) -> float:
    return sum(map(own_work, ordered(roots)))
