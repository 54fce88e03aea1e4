"""Discrete Fourier transforms along one axis, with no scaling.

A complex argument is two nodes. A complex result is one, with the real and the imaginary part along a new first axis.
Each transform is linear, so its pullback is its transpose, which is another of them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import rearrange
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import Opaque, broadcast, finish
from mcmc_engine.compiler.graph.node import Node, ReversePass, Share
from mcmc_engine.compiler.graph.uses import UNUSED, Use

_WORK_OF_A_CALL, _WORK_OF_A_STAGE = 500.0, 0.4  # The second is for each element.


class Along(NamedTuple):
    axis: int  # Of the arguments, counted from the first.
    length: int  # Of the signal. The spectrum of a real one holds `length // 2 + 1` terms.

    def resized(self, shape: Shape, length: int) -> Shape:
        return (*shape[: self.axis], length, *shape[self.axis + 1 :])


class Fourier(Opaque):
    """A subclass gives the shape, the values and the transpose. Its name is that of its kernel."""

    def __call__(self, along: Along, *parts: Node) -> Node:
        shape = np.broadcast_shapes(*(part.shape for part in parts))
        args = [broadcast(cast(part, "f"), shape) for part in parts]
        return finish(self, args, self.result_shape(along, shape), "f", along)

    def result_shape(self, along: Along, shape: Shape) -> Shape:
        raise NotImplementedError

    def transposed(self, along: Along, adjoint: Node) -> Sequence[Node]:
        """The adjoint of each argument."""
        raise NotImplementedError

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        shares = self.transposed(node.attr, broadcast(adjoint, node.shape))
        return [Share(argument, share, UNUSED) for argument, share in zip(node.args, shares, strict=True)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return self(node.attr, *(broadcast(part, (*node.args[0].shape, length)) for part in args))

    def work(self, node: Node) -> float:
        return _WORK_OF_A_CALL + _WORK_OF_A_STAGE * node.size * math.log2(2 * node.attr.length)


def _parts(stacked: Node) -> tuple[Node, Node]:
    return rearrange(stacked, lambda index: index[0]), rearrange(stacked, lambda index: index[1])


def _stacked(spectrum: np.ndarray) -> np.ndarray:
    return np.stack([spectrum.real, spectrum.imag])


def _occurrences(along: Along, ndim: int) -> np.ndarray:
    """How many terms of a whole spectrum each term of its half stands for: itself, and perhaps its conjugate."""
    terms = np.arange(along.length // 2 + 1)
    return np.where(2 * terms % along.length, 2.0, 1.0).reshape(along.resized((1,) * ndim, -1))


class _ComplexTransform(Fourier):
    """The forward transform. To swap the parts before and after it gives the backward one."""

    def result_shape(self, along: Along, shape: Shape) -> Shape:
        return (2, *shape)

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return _stacked(np.fft.fft(values[0] + 1j * values[1], axis=node.attr.axis))

    def transposed(self, along: Along, adjoint: Node) -> Sequence[Node]:
        real, imag = _parts(adjoint)
        imag, real = _parts(self(along, imag, real))
        return real, imag


class _RealTransform(Fourier):
    def result_shape(self, along: Along, shape: Shape) -> Shape:
        return (2, *along.resized(shape, along.length // 2 + 1))

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return _stacked(np.fft.rfft(values[0], axis=node.attr.axis))

    def transposed(self, along: Along, adjoint: Node) -> Sequence[Node]:
        weights = 1 / _occurrences(along, adjoint.ndim - 1)
        return [real_inverse(along, *(part * weights for part in _parts(adjoint)))]


class _RealInverse(Fourier):
    def result_shape(self, along: Along, shape: Shape) -> Shape:
        return along.resized(shape, along.length)

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return np.fft.irfft(values[0] + 1j * values[1], node.attr.length, node.attr.axis, norm="forward")

    def transposed(self, along: Along, adjoint: Node) -> Sequence[Node]:
        return [part * _occurrences(along, adjoint.ndim) for part in _parts(real_transform(along, adjoint))]


complex_transform = _ComplexTransform("complex_transform")
real_transform = _RealTransform("real_transform")
real_inverse = _RealInverse("real_inverse")
