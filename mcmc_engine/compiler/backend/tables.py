"""How sorting, searching and substitution through a fixed triangle are written in the loop IR."""

from mcmc_engine.compiler.backend.writer import Writer, emit
from mcmc_engine.compiler.graph.expressions import Kernel, Number
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.ordering import Search, SortingOrder
from mcmc_engine.compiler.graph.substitution import Substitution
from mcmc_kernels.maths import ordering
from mcmc_kernels.maths.substitution import substitute_forward


@emit.register
def _search(primitive: Search, node: Node, writer: Writer) -> None:
    (table, starts, values), bisect = node.args, Kernel(ordering.bisect, "i")
    rows, counts = writer.dense(table).buffer, writer.allocate(node)
    length, after_ties = writer.program.integer(node.attr.length), Number(node.attr.after_ties)
    with writer.loops(node.shape) as counters:
        count = bisect(rows, writer.read(starts, counters), length, writer.read(values, counters), after_ties)
        writer.store(writer.element(counts, counters), count)


@emit.register
def _sorting_order(primitive: SortingOrder, node: Node, writer: Writer) -> None:
    program, length = writer.program, node.shape[-1]
    arrays = [writer.dense(node.args[0]), writer.allocate(node, dense=True), program.scratch((length,), "i")]
    sizes = map(program.integer, (node.size // length, length))
    program.add(Kernel(ordering.sorting_order)(*(array.buffer for array in arrays), *sizes))


@emit.register
def _substitution(primitive: Substitution, node: Node, writer: Writer) -> None:
    arrays, rows = [*map(writer.dense, node.args), writer.allocate(node, dense=True)], node.shape[0]
    sizes = map(writer.program.integer, (rows, node.size // rows))
    writer.program.add(Kernel(substitute_forward)(*(array.buffer for array in arrays), *sizes))
