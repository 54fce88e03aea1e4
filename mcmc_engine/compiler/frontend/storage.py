"""The memory behind traced arrays."""

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.assembly import assemble
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.kinds import DTYPES, kind_of
from mcmc_engine.compiler.graph.leaves import as_node, positions
from mcmc_engine.compiler.graph.node import Node


class Storage:
    """The elements that an array shares with its views. Assignment notes where each now comes from.

    `dtype` is NumPy's, which may be narrower than the content's. `by_rows` says that NumPy surely lays the elements
    out row by row, and so that a reshaping is a view here just when it is one there.
    """

    def __init__(self, content: Node | np.ndarray, dtype: np.dtype | None = None, by_rows: bool = True) -> None:
        self.content, self.version = content, 0
        if dtype is None:
            dtype = DTYPES[content.kind] if isinstance(content, Node) else content.dtype
        self.dtype = dtype
        self.by_rows = True
        if not by_rows:
            self.forget_layout()
        self.made_in = paths.current() if paths.is_tracing() else None
        self.stale = False  # Whether the elements may have been changed in a way that is not recorded here.
        self._overlapping = [self]

    def forget_layout(self) -> None:
        self.by_rows = sum(length > 1 for length in self.content.shape) < 2

    @property
    def is_shared(self) -> bool:
        return len(self._overlapping) > 1

    def may_overlap(self, other: "Storage") -> None:
        """Note that NumPy may hold both in the same memory. A write to either then ends the use of the other."""
        if other._overlapping is not self._overlapping:
            for member in other._overlapping:
                self._overlapping.append(member)
                member._overlapping = self._overlapping

    def require_fresh(self) -> None:
        if self.stale:
            refuse("an array is used after a change to another that may share its memory (work on a `.copy()`)")

    def read(self, index: np.ndarray) -> Node | np.ndarray:
        self.require_fresh()
        if self.version:
            return assemble(self._sources, self._starts, np.asarray(self._codes[index]))
        return take(self.content, index) if isinstance(self.content, Node) else self.content.flat[index]

    def write(self, index: np.ndarray, value: Node) -> None:
        if any(member.made_in is not paths.current() for member in self._overlapping):
            refuse("the function changes an array that outlives the call")
        if self.dtype not in DTYPES.values():
            refuse(f"assignment to an array of {self.dtype} cannot be traced")
        self.require_fresh()
        for member in self._overlapping:
            member.stale = member is not self
        if not self.version:
            self._sources, self._starts = [as_node(self.content)], [0]
            self._codes = np.arange(self.content.size)
        start = self._starts[-1] + self._sources[-1].size
        self._codes[index] = start + positions(value.shape)
        self._sources.append(paths.checked_cast(value, kind_of(self.dtype)))
        self._starts.append(start)
        self.version += 1
