"""Which of the function's data an array is a part of. The graph cannot tell, since it holds data by value alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.graph.indexing import rearrange, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.threads import cached_property

_MOST_MOVES = 100  # Each is one more level of recursion when the array is located.


class Origin:
    """`locate` gives the flat index in the data of each element. Few arrays are ever asked, so it is called late."""

    def __init__(self, name: str, locate: Callable[[], np.ndarray | Node], moves: int = 1) -> None:
        self.name, self._locate, self._moves = name, locate, moves

    @classmethod
    def whole(cls, name: str, shape: Shape) -> "Origin":
        return cls(name, lambda: positions(shape), moves=0)

    @property
    def is_whole(self) -> bool:
        return not self._moves

    @cached_property
    def _index(self) -> np.ndarray | Node:
        return self._locate()

    @property
    def elements(self) -> Node:
        return as_node(self._index)

    def shifted(self, key: tuple[Any, ...], offset: Node) -> "Origin":
        """The origin of `array[key]`, with this added to each flat index."""
        return Origin(
            self.name, lambda: take(self.elements, offset + positions(self.elements.shape)[key]), self._moves + 1
        )

    def moved(self, how: Callable[[np.ndarray], ArrayLike]) -> "Origin | None":
        """The origin after a NumPy function that only moves elements, unless it has been moved too often to follow."""

        def locate() -> np.ndarray | Node:
            return rearrange(self._index, how) if isinstance(self._index, Node) else np.asarray(how(self._index))

        return Origin(self.name, locate, self._moves + 1) if self._moves < _MOST_MOVES else None
