"""`rng` in a trace. Its methods run unchanged, but each call of a kernel becomes a node."""

import math
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, node_of, unwrap, wrap
from mcmc_engine.compiler.graph.draws import Draw, Sampling
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.kinds import Kind, Shape, kind_of
from mcmc_engine.compiler.graph.leaves import STREAM, broadcast
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_engine.distributions import rng_calls
from mcmc_engine.distributions.rng_calls import dtype_of, rank_of, result_type, shape_of, types_after_stream
from mcmc_engine.distributions.values import Draws, Size
from mcmc_kernels.native.codegen import Type
from mcmc_kernels.native.dispatchers import Dispatcher


def _kind(numba_type: Type) -> Kind:
    return kind_of(np.dtype(dtype_of(numba_type)))


def _as_nodes(kernel: Dispatcher, parameters: Sequence[object]) -> list[Node]:
    nodes = []
    for value, numba_type in zip(parameters, types_after_stream(kernel).values(), strict=False):
        wanted = _kind(numba_type)
        node = value.as_kind("f") if isinstance(value, Traced) and wanted == "f" else node_of(value)
        if node.kind == "f" and wanted != "f":
            paths.refuse("`rng` is given a float where an integer belongs")
        nodes.append(cast(node, wanted))
    return nodes


def _variate_shape(kernel: Dispatcher, nodes: Sequence[Node]) -> Shape:
    """That of one draw from a kernel that stacks them."""
    axes = rank_of(result_type(kernel)) - 1
    if not axes:
        return ()
    if stacks := [node for node in nodes if node.ndim > 1 and node.kind == "f"]:
        return (stacks[-1].shape[-1],) * axes
    length = next(node for node in nodes if node.kind == "i")
    return (operator.index(wrap(length)),) * axes


class _KernelDraw(Draw):
    def evaluate(self, node: Node, values: Sequence[Any]) -> np.ndarray:
        """The first value is a stream, and the rest are arrays."""
        kernel, variates = node.attr
        stream, _, _, *arrays = values
        parameters = [np.asarray(array)[()] for array in arrays]
        if variates is None:
            return np.asarray(rng_calls.each(kernel, node.shape or None, stream, *parameters))
        return rng_calls.stacked(kernel, variates, stream, *parameters).reshape(node.shape)


_DRAW = _KernelDraw("draw")


class TracedStream:
    """Records the draws from the stream of the argument with this name."""

    def __init__(self, name: str) -> None:
        self._node = make(STREAM, (), (), "i", name)

    def _record(self, sampling: Sampling, parameters: list[Node], shape: Shape) -> Traced:
        paths.spend()
        path = paths.current()
        if path.outer:
            paths.refuse("a draw inside a scan cannot be traced")
        if 0 in shape or not all(node.size for node in parameters):
            paths.refuse("a draw of no values cannot be traced")
        arguments = [self._node, path.drawn or self._node, path.fault, *parameters]
        path.drawn = make(_DRAW, arguments, shape, _kind(result_type(sampling.kernel)), sampling)
        return wrap(path.drawn)

    def each(self, kernel: Dispatcher, size: Size, *parameters: object) -> Draws:
        nodes = _as_nodes(kernel, parameters)
        shape = np.broadcast_shapes(*(node.shape for node in nodes)) if size is None else shape_of(unwrap(size))
        drawn = self._record(Sampling(kernel, None), [broadcast(node, shape) for node in nodes], shape)
        return drawn if shape else scalars.in_python(drawn.node)

    def stacked(self, kernel: Dispatcher, size: Size, *parameters: object) -> Draws:
        nodes, shape = _as_nodes(kernel, parameters), shape_of(unwrap(size))
        wanted = types_after_stream(kernel).values()
        if any(node.ndim != rank_of(kind) for node, kind in zip(nodes, wanted, strict=False)):
            paths.refuse("`rng` is given a parameter of the wrong shape")
        return self._record(Sampling(kernel, math.prod(shape)), nodes, shape + _variate_shape(kernel, nodes))


class TracedRng:
    """Has the methods of a class of generator, and a stream that records."""

    def __init__(self, generator: type, name: str) -> None:
        self._generator = generator
        self.stream = TracedStream(name)

    def __getattr__(self, name: str) -> Callable[..., Draws]:
        method = vars(self._generator).get(name)
        if not isinstance(method, FunctionType):
            paths.refuse(f"`rng.{name}` cannot be traced")
        return MethodType(method, self)
