"""`rng` in a trace. Its methods run unchanged, but each call of a kernel becomes a node."""

import math
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numba import types

from mcmc_engine.compiler.frontend import dispatch, paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, node_of, unwrap, wrap
from mcmc_engine.compiler.graph.draws import Draw, Sampling
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.kinds import Kind, Shape
from mcmc_engine.compiler.graph.leaves import STREAM, broadcast
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_engine.distributions import rng_calls
from mcmc_kernels.random import vectors

# The axes of one variate, each as long as this parameter. The other kernels that stack their variates give indices.
_AXES = {
    vectors.draw_dirichlet: (0,),
    vectors.draw_multinomial: (1,),
    vectors.draw_normal_by_covariance: (0,),
    vectors.draw_normal_by_precision: (0,),
    vectors.draw_wishart: (1, 1),
}


def _kind(numba_type: Any) -> Kind:
    element = getattr(numba_type, "dtype", numba_type)
    return "f" if element == types.float64 else "i" if element == types.int64 else "b"


def _parameters(kernel: Any, given: tuple[Any, ...]) -> list[Node]:
    nodes = []
    for value, wanted in zip(given, rng_calls.loaded(kernel).parameters.values(), strict=False):
        node = value.as_kind("f") if isinstance(value, Traced) and _kind(wanted) == "f" else node_of(value)
        if node.kind == "f" and _kind(wanted) != "f":
            paths.refuse("`rng` is given a float where an integer belongs")
        nodes.append(cast(node, _kind(wanted)))
    return nodes


class _Draw(Draw):
    def evaluate(self, node: Node, values: Sequence[Any]) -> np.ndarray:
        (kernel, variates), (stream, _, _, *arrays) = node.attr, values
        parameters = [np.asarray(array)[()] for array in arrays]
        if variates is None:
            return np.asarray(rng_calls.each(kernel, node.shape or None, stream, *parameters))
        return rng_calls.stacked(kernel, variates, stream, *parameters).reshape(node.shape)


_DRAW = _Draw("draw")


def _record(draw: Sampling, stream: Node, parameters: list[Node], shape: Shape) -> Any:
    paths.spend()
    path = paths.current()
    if path.outer:
        paths.refuse("a draw inside a scan cannot be traced")
    if 0 in shape or not all(node.size for node in parameters):
        paths.refuse("a draw of no values cannot be traced")
    kind = _kind(rng_calls.loaded(draw.kernel).compiled.signature.return_type)
    path.drawn = make(_DRAW, [stream, path.drawn or stream, path.fault, *parameters], shape, kind, draw)
    return wrap(path.drawn)


def each(kernel: Any, size: Any, stream: Node, *given: Any) -> Any:
    nodes = _parameters(kernel, given)
    shape = np.broadcast_shapes(*(node.shape for node in nodes)) if size is None else rng_calls.shape_of(unwrap(size))
    drawn = _record(Sampling(kernel, None), stream, [broadcast(node, shape) for node in nodes], shape)
    return drawn if shape else scalars.in_python(drawn.node)


def stacked(kernel: Any, size: Any, stream: Node, *given: Any) -> Any:
    nodes, shape = _parameters(kernel, given), rng_calls.shape_of(unwrap(size))
    wanted = rng_calls.loaded(kernel).parameters.values()
    if any(node.ndim != getattr(kind, "ndim", 0) for node, kind in zip(nodes, wanted, strict=False)):
        paths.refuse("`rng` is given a parameter of the wrong shape")
    variate = tuple(nodes[k].shape[0] for k in _AXES.get(kernel, ()))
    return _record(Sampling(kernel, math.prod(shape)), stream, nodes, shape + variate)


def by_row(kernel: Any, size: Any, stream: Node, logits: Any) -> Any:
    node = node_of(logits)
    shape, matrix = rng_calls.rows_of(unwrap(size), node.shape)
    return stacked(kernel, shape, stream, wrap(reshape(node, matrix)))


def length(items: Any) -> int:
    return len(items) if node_of(items).ndim else rng_calls.length(items)


def pick(items: Any, indices: Any) -> Any:
    return dispatch.call(np.array, items)[indices] if node_of(items).ndim else indices


def reorder(items: Any, order: Any) -> None:
    paths.refuse("`rng.shuffle` cannot be traced")


_CALLS = {function.__name__: function for function in (each, stacked, by_row, length, pick, reorder)}


class TracedRng:
    def __init__(self, generator: type, name: str) -> None:
        self._generator = generator
        self.stream = make(STREAM, (), (), "i", name)

    def __getattr__(self, name: str) -> Any:
        method = vars(self._generator).get(name)
        if not isinstance(method, FunctionType):
            paths.refuse(f"`rng.{name}` cannot be traced")
        return MethodType(FunctionType(method.__code__, method.__globals__ | _CALLS, name, method.__defaults__), self)
