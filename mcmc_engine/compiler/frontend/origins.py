"""Which of the function's data an array is a part of. The graph cannot tell, since it holds data by value alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.graph.indexing import rearrange
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, positions
from mcmc_engine.compiler.graph.node import Node


class Origin:
    """`locate` gives the flat index in the data of each element. Few arrays are ever asked, so it is called late."""

    def __init__(self, name: str, locate: Callable[[], np.ndarray | Node], is_whole: bool = False) -> None:
        self.name, self.is_whole, self._locate = name, is_whole, locate

    @classmethod
    def whole(cls, name: str, shape: Shape) -> "Origin":
        return cls(name, lambda: positions(shape), is_whole=True)

    @cached_property
    def _index(self) -> np.ndarray | Node:
        return self._locate()

    @property
    def elements(self) -> Node:
        return as_node(self._index)

    def moved(self, how: Callable[[np.ndarray], ArrayLike]) -> "Origin":
        """The origin after a NumPy function that only moves elements."""

        def locate() -> np.ndarray | Node:
            return rearrange(self._index, how) if isinstance(self._index, Node) else np.asarray(how(self._index))

        return Origin(self.name, locate)
