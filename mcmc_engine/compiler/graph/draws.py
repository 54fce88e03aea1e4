"""Draws from a generator."""

from collections.abc import Callable
from typing import NamedTuple

from mcmc_engine.compiler.graph.leaves import Opaque
from mcmc_engine.compiler.graph.node import Node


class Sampling(NamedTuple):
    """The attribute of a draw."""

    kernel: Callable[..., object]  # Takes a stream and the parameters.
    variates: int | None  # How many the kernel is asked for at once, or None if it is called for each element.


class Draw(Opaque):
    """Its arguments are a stream, the draw before it, whether the call is already left to Python, and the parameters.

    The last draw is a root of the graph, so none is merged, dropped or moved past another. Whoever defines a generator
    gives the rule for evaluation, in a subclass.
    """

    is_discontinuous = True  # It compares its parameters with their limits.


def is_draw(node: Node) -> bool:
    return isinstance(node.primitive, Draw)
