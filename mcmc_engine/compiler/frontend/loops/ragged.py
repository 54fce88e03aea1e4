"""Arrays whose length varies, such as `x[:t]` or `y[start[g] : end[g]]`.

The graph has fixed shapes, so such an array is held as its length and a rule for its row at any position. Work on it is
put off until a sum or an assignment, which is then a loop over the rows.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from mcmc_engine.compiler.frontend import keys, paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, Value, as_key, call, node_of
from mcmc_engine.compiler.frontend.keys import Within
from mcmc_engine.compiler.frontend.loops.running import run_for
from mcmc_engine.compiler.frontend.loops.sequences import Steps
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.elementwise import not_equal
from mcmc_engine.compiler.graph.leaves import as_node, placeholder
from mcmc_engine.compiler.graph.node import Node

Row = Callable[[Within], Value]

_ANYWHERE = Within(placeholder((), "i"))


class Ragged(Traced):
    """`row` reads what is there when it is called. A view also has `put`, which writes a row, and `frozen`, which gives
    a `row` that later changes do not reach."""

    is_ragged = is_array = by_rows = varies = True
    value = origin = None

    def __init__(
        self,
        count: Node,
        row: Row,
        put: Callable[[Within, Value], None] | None = None,
        frozen: Callable[[], Row] | None = None,
    ) -> None:
        self.count, self._row, self._put, self._frozen = count, _Remembering(row), put, frozen
        self.length, self._made_in = scalars.integer(count, paths.EXACT - 1), paths.current()
        flags = self._made_in.fault, self._made_in.rejected
        example = self._row(_ANYWHERE)
        self._made_in.fault, self._made_in.rejected = flags  # There may be no row.
        self.row_shape = node_of(example).shape
        self.shape, self.ndim = (self.length, *self.row_shape), 1 + len(self.row_shape)
        self.size, self.writeable = self.length * math.prod(self.row_shape), True
        self.dtype = example.dtype if hasattr(example, "dtype") else np.asarray(example).dtype

    def _current(self) -> NoReturn:
        refuse("this use of an array whose length varies cannot be traced (use np.where over a fixed range)")

    def rearranged(self, *_: object, **__: object) -> NoReturn:
        self._current()

    def __len__(self) -> NoReturn:
        self._current()

    def rows(self) -> Row:
        """Its rows as they are now."""
        return _Remembering(self._frozen()) if self._frozen else self._row

    def copy(self, order: str = "C") -> "Ragged":
        return Ragged(self.count, self.rows())

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Value:
        if not copy and self.dtype == dtype:
            return self
        row = self.rows()
        return Ragged(self.count, lambda position: call(np.asarray, row(position), dtype)[()])

    def __getitem__(self, key: Any) -> Value:
        first, *rest = key if isinstance(key, tuple) else (key,)
        first = as_key(first)

        def within(row: Value) -> Value:
            return row[tuple(rest)] if rest else row

        if isinstance(first, Within):
            return within(self._row(first))
        if isinstance(first, Node | int | np.integer) and not as_node(first).ndim:
            return within(self._row(Within(paths.checked_index(as_node(first), self.count))))
        if not isinstance(first, slice):
            self._current()
        start, step, count = keys.extent(first, self.count)

        def moved(row: Callable[[], Row]) -> Row:
            return lambda position: within(
                row()(position if start is as_node(0) and step == 1 else Within(start + step * position.node))
            )

        def frozen() -> Row:
            row = self.rows()
            return moved(lambda: row)

        def put(position: Within, value: Value) -> None:
            if rest or not self._put:
                self._current()
            self._put(Within(start + step * position.node), value)

        return Ragged(count, moved(lambda: self._row), put, frozen)

    def __setitem__(self, key: Any, value: Value) -> None:
        if key is not ... and not (isinstance(key, slice) and key == slice(None)):
            target = self[key]
            if not isinstance(target, Ragged):
                self._current()
            target[...] = value
            return
        row = rows_of(value, self)
        if put := self._put:
            run_for(
                Steps(as_node(0), 1, self.count),
                lambda k: put(position := Within(node_of(k)), row(position)),
                unrolls=False,
            )
        elif self._made_in is paths.current() and isinstance(value, Ragged) and value.dtype == self.dtype:
            self._row = _Remembering(row)
        else:
            self._current()


class _Remembering:
    """A formula reads an operand many times over, which must not multiply the work at each level."""

    def __init__(self, row: Row) -> None:
        self._row = row
        self._position: Within | None = None

    def __call__(self, position: Within) -> Value:
        if position is not self._position:
            self._latest, self._position = self._row(position), position
        return self._latest


def rows_of(operand: Value, beside: Ragged) -> Row:
    """The rows of an operand that broadcasts against a ragged array."""
    if isinstance(operand, Ragged):
        if operand.ndim != beside.ndim:
            operand._current()
        if operand.count is not beside.count:
            paths.leave_to_python(not_equal(operand.count, beside.count))
            return _in_range(operand, beside.count)
        return operand.rows()
    if isinstance(operand, Traced | list | tuple | np.ndarray) and node_of(operand).ndim >= beside.ndim:
        beside._current()
    fixed = operand.snapshot() if isinstance(operand, Traced) and operand.is_array else operand
    return lambda position: fixed


def _in_range(operand: Ragged, count: Node) -> Row:
    """Where the lengths differ Python takes the call, but no row beyond the last may be read on the way there."""
    row, is_short = operand.rows(), paths.settled(operand.count < count)
    if is_short.is_constant and not is_short.value:
        return row
    return lambda position: row(Within(position.node * ~is_short))
