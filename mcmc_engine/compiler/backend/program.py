"""Builds a function of the loop IR: its statements, and the buffers and numbers that it takes.

Data and long lengths are never written into the statements, so that one compiled function serves other data too.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.memory import Array, by_rows, nesting, strides_in, strides_of
from mcmc_engine.compiler.graph.expressions import Expression, Kernel, Number
from mcmc_engine.compiler.graph.kinds import DTYPES, Kind, Shape
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.threads import cached_property
from mcmc_kernels.delegation import visit_python
from mcmc_kernels.tape import CAPACITY, IS_FULL

_LITERALS = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, math.inf, -math.inf}
_LARGEST_LOCAL, _STACK = 256, 8192  # Elements.
_PREFIXES = {
    ir.FromArgument: "x",
    ir.FromGenerator: "rng",
    ir.ToOutput: "out",
    ir.Data: "data",
    ir.WorkSpace: "work",
    ir.ToTask: "task",
}


class _Table:
    """Numbers that are passed at run time, in one buffer."""

    def __init__(self, name: str, kind: Kind, prefix: str) -> None:
        self.buffer, self.prefix = ir.Buffer(name, kind), prefix
        self.variables: dict[float, ir.Variable] = {}


class TapeAccess(NamedTuple):
    entries: ir.Buffer
    top: ir.Variable  # How many are in use.
    capacity: ir.Variable
    is_full: ir.Load


class Program:
    """`short` is the largest length that may appear in the statements."""

    def __init__(self, short: int) -> None:
        self.short = short
        self._parameters: list[ir.Parameter] = []
        self._counts: Counter[str] = Counter()
        self._head: list[ir.Statement] = []
        self._body: list[ir.Statement] = []
        self._block, self._stack = self._body, 0
        self._floats, self._integers = _Table("numbers", "f", "c"), _Table("sizes", "i", "n")
        self._data: dict[tuple[Node, Shape], Array] = {}

    def _name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def add(self, statement: ir.Statement) -> None:
        self._block.append(statement)

    @contextmanager
    def inside(self, statement: ir.For | ir.If | ir.While) -> Iterator[None]:
        """Add the statement, and then add others to its body."""
        self.add(statement)
        outer, self._block = self._block, statement.body
        yield
        self._block = outer

    def loop(self, counter: ir.Variable, length: int, literal: bool = False) -> AbstractContextManager[None]:
        return self.inside(ir.For(counter, Number(0), self.integer(length, literal)))

    def define(self, value: Expression) -> ir.Variable:
        self.add(ir.Store(variable := ir.Variable(self._name("v"), value.kind), value))
        return variable

    def accumulator(self, start: Expression) -> ir.Variable:
        """A variable that carries a value from one pass of a loop to the next."""
        self.add(ir.Store(variable := ir.Variable(self._name("acc"), start.kind, mutable=True), start))
        return variable

    def counter(self) -> ir.Variable:
        """For a loop that has others inside it."""
        return ir.Variable(self._name("pass"), "i")

    @contextmanager
    def writing_out(self, length: int) -> Iterator[None]:
        """Let lengths up to this appear in the statements, as those within one pass of a loop may."""
        outer, self.short = self.short, max(self.short, length)
        yield
        self.short = outer

    def parameter(self, kind: Kind, binding: ir.Binding) -> ir.Buffer:
        name = binding.value if isinstance(binding, ir.Service) else self._name(_PREFIXES[type(binding)])
        self._parameters.append(ir.Parameter(buffer := ir.Buffer(name, kind), binding))
        return buffer

    @cached_property
    def tape(self) -> TapeAccess:
        entries, status = self.parameter("f", ir.Service.TAPE), self.parameter("i", ir.Service.TAPE_STATUS)
        top, capacity = ir.Variable("top", "i", mutable=True), ir.Variable("capacity", "i")
        self._head += [ir.Store(top, Number(0)), ir.Store(capacity, ir.Load(status, Number(CAPACITY)))]
        return TapeAccess(entries, top, capacity, ir.Load(status, Number(IS_FULL)))

    def look_out(self, which: int) -> None:
        """Call one of the lookouts."""
        lookouts, failures = self._for_lookouts
        self.add(Kernel(visit_python, may_raise=True)(ir.Load(lookouts, Number(which)), failures))

    @cached_property
    def _for_lookouts(self) -> tuple[ir.Buffer, ir.Buffer]:
        return self.parameter("i", ir.Service.LOOKOUTS), self.parameter("i", ir.Service.FAILURES)

    def _looked_up(self, table: _Table, value: float) -> ir.Variable:
        if value not in table.variables:
            variable = ir.Variable(self._name(table.prefix), table.buffer.kind)
            self._head.append(ir.Store(variable, ir.Load(table.buffer, Number(len(table.variables)))))
            table.variables[value] = variable
        return table.variables[value]

    def integer(self, value: int, literal: bool = False) -> Expression:
        return Number(value) if literal or abs(value) <= self.short else self._looked_up(self._integers, value)

    def number(self, value: float) -> Expression:
        if isinstance(value, int):
            return self.integer(value, literal=abs(value) <= 1)
        return Number(value) if value in _LITERALS or math.isnan(value) else self._looked_up(self._floats, value)

    def is_short(self, shape: Shape) -> bool:
        return max(shape, default=0) <= self.short

    def scratch(self, shape: Shape, kind: Kind, dense: bool = False) -> Array:
        """Short arrays go on the stack, from where the compiler can move them into registers."""
        size = math.prod(shape)
        if self.is_short(shape) and size <= _LARGEST_LOCAL and self._stack + size <= _STACK:
            buffer = ir.Buffer(self._name("local"), kind)
            self._head.append(ir.Allocate(buffer, size))
            self._stack += size
        else:
            buffer = self.parameter(kind, ir.WorkSpace(size))
        return Array(buffer, shape, by_rows(shape) if dense else strides_of(shape, nesting(shape)))

    def data(self, constant: Node, dense: bool = False, in_place: bool = False) -> Array:
        """By rows if `dense`. Or else as loops read it best, unless it is large and is to be read `in_place`."""
        order = list(range(constant.ndim)) if dense else nesting(constant.shape)
        in_place = in_place and not dense and large.is_held(constant.value)
        strides = strides_in(constant.value) if in_place else strides_of(constant.shape, order)
        if (constant, strides) not in self._data:
            values = constant.value if in_place else np.ascontiguousarray(constant.value.transpose(order))
            buffer = self.parameter(constant.kind, ir.Data(values))
            self._data[constant, strides] = Array(buffer, constant.shape, strides)
        return self._data[constant, strides]

    def finish(self, name: str) -> ir.Function:
        tables = [
            ir.Parameter(table.buffer, ir.Data(np.array(list(table.variables), DTYPES[table.buffer.kind])))
            for table in (self._floats, self._integers)
            if table.variables
        ]
        return ir.Function(name, [*self._parameters, *tables], [*self._head, *self._body])
