"""How a Fourier transform is written in the loop IR."""

import math

from mcmc_engine.compiler.backend.writer import Writer, emit
from mcmc_engine.compiler.graph.expressions import Kernel
from mcmc_engine.compiler.graph.fourier import Fourier
from mcmc_engine.compiler.graph.node import Node


@emit.register
def _fourier(primitive: Fourier, node: Node, writer: Writer) -> None:
    from mcmc_kernels.maths import fourier  # Its library is slow to import.

    shape, (axis, length) = node.args[0].shape, node.attr
    work = writer.program.scratch((max(node.size, sum(part.size for part in node.args)),), "f")
    arrays = [*map(writer.dense, node.args), writer.allocate(node, dense=True), work]
    sizes = [math.prod(shape[:axis]), length, math.prod(shape[axis + 1 :])]
    arguments = [*(array.buffer for array in arrays), *map(writer.program.integer, sizes)]
    writer.program.add(Kernel(getattr(fourier, primitive.name), may_raise=True)(*arguments))
