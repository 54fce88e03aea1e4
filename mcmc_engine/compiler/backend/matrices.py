"""How linear algebra is written in the loop IR."""

from mcmc_engine.compiler.backend.writer import Writer, emit
from mcmc_engine.compiler.graph.expressions import Kernel
from mcmc_engine.compiler.graph.matrices import MatrixFunction
from mcmc_engine.compiler.graph.node import Node


@emit.register
def _matrix_function(primitive: MatrixFunction, node: Node, writer: Writer) -> None:
    matrix, *right_hand_sides = node.args
    rows = matrix.shape[-1]
    arrays = [*map(writer.dense, node.args), writer.allocate(node, dense=True)]
    if primitive.needs_work_space:
        arrays.append(writer.program.scratch((rows, rows), "f"))
    sizes = [matrix.size // (rows * rows), rows, *(item.shape[-1] for item in right_hand_sides)]
    arguments = [*(array.buffer for array in arrays), *map(writer.program.integer, sizes)]
    writer.program.add(Kernel(primitive.kernel)(*arguments))
