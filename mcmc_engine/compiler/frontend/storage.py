"""The memory behind traced arrays."""

import itertools
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.assembly import assemble
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.kinds import DTYPES, kind_of
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, known, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.updates import SMALL, read, update

_VERSIONS = itertools.count(1)


class _Patches:
    """Where each element comes from, after assignments to fixed places."""

    def __init__(self, content: Node) -> None:
        self._sources, self._starts, self._codes = [content], [0], np.arange(content.size)

    def write(self, index: np.ndarray, value: Node) -> None:
        start = self._starts[-1] + self._sources[-1].size
        self._codes[index] = start + positions(value.shape)
        self._sources.append(value)
        self._starts.append(start)

    def read(self, index: np.ndarray) -> Node:
        return assemble(self._sources, self._starts, np.asarray(self._codes[index]))


class _State(NamedTuple):
    content: Node | np.ndarray
    version: int
    stale: bool


class Storage:
    """The elements that an array shares with its views. `version` is 0 until one is changed.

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
        self.is_listed = False  # Whether a list holds a copy of them, which must stand for the array itself.
        self._overlapping = [self]
        self._patches: _Patches | None = None
        self._constant: Node | None = None  # The first content, if that is an array.

    def forget_layout(self) -> None:
        self.by_rows = sum(length > 1 for length in self.content.shape) < 2

    @property
    def is_shared(self) -> bool:
        return len(self._overlapping) > 1

    def overlaps(self, other: "Storage") -> bool:
        return self._overlapping is other._overlapping

    def may_overlap(self, other: "Storage") -> None:
        """Note that NumPy may hold both in the same memory. A write to either then ends the use of the other."""
        if other._overlapping is not self._overlapping:
            for member in other._overlapping:
                self._overlapping.append(member)
                member._overlapping = self._overlapping

    def require_fresh(self) -> None:
        if self.stale:
            refuse("an array is used after a change to another that may share its memory (work on a `.copy()`)")

    @property
    def node(self) -> Node:
        """All the elements."""
        if self._patches:
            self.content, self._patches = self._patches.read(positions(self.content.shape)), None
        if isinstance(self.content, Node):
            return self.content
        self._constant = self._constant or as_node(self.content)
        return self._constant

    def read(self, index: np.ndarray | Node) -> Node | np.ndarray:
        self.require_fresh()
        if isinstance(index, Node):
            return read(self.node, index)
        if self._patches:
            return self._patches.read(index)
        return read(self.content, as_node(index)) if isinstance(self.content, Node) else self.content.flat[index]

    def write(self, index: np.ndarray | Node, value: Node) -> None:
        if self.dtype not in DTYPES.values():
            refuse(f"assignment to an array of {self.dtype} cannot be traced")
        self.require_fresh()
        self._prepare_change()
        value = paths.checked_cast(value, kind_of(self.dtype))
        places = known(index) if isinstance(index, Node) else np.asarray(index)
        # A loop changes a large array in place, which takes a chain of updates.
        if places is None or (self.made_in is not paths.current() and self.content.size > max(SMALL, 2 * places.size)):
            index = as_node(index)
            value = reshape(value, value.shape[max(value.ndim - index.ndim, 0) :])
            self.content = update(self.node, index, broadcast(value, index.shape))
        else:
            self._patches = self._patches or _Patches(self.node)
            self._patches.write(places, value)

    def replace(self, content: Node) -> None:
        """Change all the elements."""
        self._prepare_change()
        self.content, self._patches = content, None

    def spoil(self) -> None:
        self._note_state()
        self.stale = True

    def restore(self, state: _State) -> None:
        self.content, self.version, self.stale = state
        self._patches = None

    def _prepare_change(self) -> None:
        members = [member for member in self._overlapping if not (member.made_in and member.made_in.is_over)]
        if not all(paths.may_change(member.made_in) for member in (self, *members)):
            refuse("the function changes an array that outlives the call")
        if self.is_listed:
            refuse("an array is changed after a loop has put it in a list (append a `.copy()`)")
        for member in self._overlapping:
            if member is not self:
                member.spoil()
        self._note_state()
        self.version = next(_VERSIONS)

    def _note_state(self) -> None:
        """A pass of a loop is run once for each of its paths, each time from the same state."""
        path = paths.current()
        if self.made_in is not path and self not in path.journal and paths.may_change(self.made_in):
            path.journal[self] = _State(self.node if self._patches else self.content, self.version, self.stale)
