"""How linear algebra is written in the loop IR."""

from collections.abc import Callable, Sequence

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.kernels import parameter_types
from mcmc_engine.compiler.backend.memory import Array, as_strides, strides_of
from mcmc_engine.compiler.backend.writer import Writer, emit
from mcmc_engine.compiler.graph.expressions import Kernel
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import stored
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import MatrixProduct
from mcmc_kernels.maths import dense, lapack


def _lying(node: Node, writer: Writer) -> Array | None:
    """Where the node's elements are, if they step evenly from the start of a buffer."""
    if node in writer.arrays:
        return writer.arrays[node]
    if node.primitive is not TAKE or not node.args[1].is_constant or node.args[0] not in writer.arrays:
        return None
    source = writer.arrays[node.args[0]]
    places = source.places(node.args[1].value)
    strides = as_strides(places)
    return Array(source.buffer, node.shape, strides) if strides and places.flat[0] == 0 else None


def _by_rows(node: Node, writer: Writer) -> ir.Buffer:
    array = _lying(node, writer)
    return array.buffer if array and array.is_dense else writer.dense(node).buffer


def _either_way(node: Node, writer: Writer) -> tuple[ir.Buffer, bool]:
    """A buffer that holds the matrices, and whether each lies there by columns."""
    array = _lying(node, writer)
    if array and array.strides == strides_of(node.shape, [*range(node.ndim - 2), node.ndim - 1, node.ndim - 2]):
        return array.buffer, True
    return _by_rows(node, writer), False


def _call(kernel: Callable[..., None], buffers: list[ir.Buffer], sizes: Sequence[int], writer: Writer) -> None:
    if "routines" in parameter_types(kernel):
        buffers = [writer.program.data(stored(lapack.addresses())).buffer, *buffers]
    writer.program.add(Kernel(kernel)(*buffers, *(writer.program.integer(int(size)) for size in sizes)))


@emit.register
def _matrix_function(primitive: MatrixFunction, node: Node, writer: Writer) -> None:
    count, sizes = primitive.count_and_sizes(node)
    buffers = [_by_rows(argument, writer) for argument in node.args[primitive.unread :]]
    buffers.append(writer.allocate(node, dense=True).buffer)
    if primitive.work_space:
        buffers.append(writer.program.parameter("f", ir.WorkSpace(primitive.work_space(*sizes))))
    _call(primitive.kernel, buffers, [count, *sizes], writer)


@emit.register
def _matrix_product(primitive: MatrixProduct, node: Node, writer: Writer) -> None:
    (a, a_by_columns), (b, b_by_columns) = (_either_way(argument, writer) for argument in node.args)
    count, rows, terms, columns = primitive.sizes(node)
    result = writer.allocate(node, dense=count > 1)
    if result.is_dense:
        sizes = [count, rows, terms, columns, a_by_columns, b_by_columns]
        _call(dense.matrix_product, [a, b, result.buffer], sizes, writer)
    else:  # The loops that follow want it by columns, so its transpose is computed.
        sizes = [count, columns, terms, rows, not b_by_columns, not a_by_columns]
        _call(dense.matrix_product, [b, a, result.buffer], sizes, writer)
