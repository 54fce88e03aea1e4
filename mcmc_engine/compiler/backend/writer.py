"""Writes a graph as fused loops over flat buffers, which allocate nothing."""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce, singledispatch

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.memory import Array, as_strides, nesting, strides_of
from mcmc_engine.compiler.backend.program import Program
from mcmc_engine.compiler.backend.schedule import Fused, domain, schedule
from mcmc_engine.compiler.graph.assembly import SCATTER
from mcmc_engine.compiler.graph.elementwise import Elementwise
from mcmc_engine.compiler.graph.expressions import Expression, Number
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.kinds import DTYPES, Kind, Shape
from mcmc_engine.compiler.graph.leaves import core, stored
from mcmc_engine.compiler.graph.node import MissingRule, Node, Primitive, make, ordered
from mcmc_engine.compiler.graph.offsets import shifted
from mcmc_engine.compiler.graph.reductions import Reduction
from mcmc_engine.compiler.graph.rewriting import rewrite
from mcmc_engine.compiler.graph.updates import UPDATE
from mcmc_engine.compiler.passes.expansion import expand

# The counter of each axis, aligned from the last as in broadcasting. An axis of length 1 has none.
Counters = tuple[ir.Variable | None, ...]


def counter(depth: int) -> ir.Variable:
    return ir.Variable(f"i{depth}", "i")


def counters_of(shape: Shape) -> Counters:
    depths = iter(range(len(shape)))
    return tuple(None if length == 1 else counter(next(depths)) for length in shape)


def number_of_kind(value: float, kind: Kind) -> Number:
    return Number(DTYPES[kind].type(value).item())


@singledispatch
def emit(primitive: Primitive, node: Node, writer: "Writer") -> None:
    """Write a node that is in no fused loop. Each class of primitive registers its rule, in `emission`."""
    raise MissingRule(primitive, "emission")


def prepared(roots: Sequence[Node]) -> list[Node]:
    """A graph as it is written: expanded, and with no array for an index that is a pattern at an offset."""

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.primitive not in (TAKE, UPDATE, SCATTER):
            return None
        args[1::2] = map(shifted, args[1::2])
        return make(node.primitive, args, node.shape, node.kind, node.attr)

    roots = expand(roots)
    indices = (node.args[1] for node in ordered(roots) if node.primitive in (TAKE, UPDATE, SCATTER))
    return roots if all(index.is_constant for index in indices) else rewrite(roots, rule)


class Writer:
    """Writes one graph: a whole function, the body of a scan or a `when`, or a statement in a loop."""

    def __init__(self, program: Program, vectorised: bool = True) -> None:
        self.program = program
        self.vectorised = vectorised  # Code that seldom runs is better quick to compile.
        self.values: dict[Node, Expression] = {}  # Scalars, and the members of the loop that is open.
        self.arrays: dict[Node, Array] = {}
        self.destinations: dict[Node, Array] = {}  # Where some nodes are wanted in the end.
        self.nodes: list[Node] = []  # Those in no fused loop.
        self.unfinished: dict[Node, object] = {}  # What the rule for one node has prepared for that of a later one.

    def compute(self, roots: Sequence[Node]) -> None:
        steps, kept = schedule(roots)
        self.nodes = [step for step in steps if isinstance(step, Node)]
        for step in steps:
            if isinstance(step, Fused):
                _LoopNest(self, step, kept).write()
            else:
                emit(step.primitive, step, self)

    def store(self, target: ir.Variable | ir.Load, value: Expression) -> None:
        self.program.add(ir.Store(target, value))

    def element(self, array: Array, counters: Counters, strides: Shape | None = None, start: int = 0) -> ir.Load:
        """With `strides` and `start`, it is an element of a view of the array."""
        short = self.program.is_short(array.shape)
        terms = [self.program.integer(start, short)] if start else []
        strides = array.strides if strides is None else strides
        shared_axes = min(len(counters), len(strides))
        for axis in range(-shared_axes, 0):
            if (index := counters[axis]) and (stride := strides[axis]):
                terms.append(index if stride == 1 else self.program.integer(stride, short) * index)
        return ir.Load(array.buffer, reduce(operator.add, terms) if terms else Number(0))

    def indexed(self, array: Array, index: Node, counters: Counters) -> ir.Load:
        """The element of `array.flat[index]`. A fixed index that is regular needs no table."""
        if index.primitive is shifted:
            offset, pattern = index.args
            return ir.Load(array.buffer, self.read(offset) + self.indexed(array, pattern, counters).index)
        if index.is_constant:
            places = array.places(index.value)
            if (strides := as_strides(places)) is not None:
                return self.element(array, counters, strides, int(places.flat[0]))
            index = stored(places)
        return ir.Load(array.buffer, self.read(index, counters))

    def read(self, node: Node, counters: Counters = ()) -> Expression:
        node = core(node)
        if node in self.values:
            return self.values[node]
        if node.is_constant and node.size == 1:
            return self.program.number(node.value.item())
        if node.is_constant:
            in_place = not self.vectorised or node.size == max(node.shape)
            return self.element(self.program.data(node, in_place=in_place), counters)
        if node in self.arrays:
            return self.element(self.arrays[node], counters)
        source, index = node.args  # A `take` is read through, and never copied.
        return self.indexed(self.arrays[source], index, counters)

    @contextmanager
    def loops(self, shape: Shape, in_order: bool = False) -> Iterator[Counters]:
        counters = counters_of(shape)
        with ExitStack() as stack:
            for axis in range(len(shape)) if in_order else nesting(shape):
                if index := counters[axis]:
                    stack.enter_context(self.program.loop(index, shape[axis]))
            yield counters

    def copy(self, node: Node, array: Array) -> Array:
        with self.loops(node.shape) as counters:
            self.store(self.element(array, counters), self.read(node, counters))
        return array

    def fill(self, array: Array, value: float) -> None:
        with self.program.loop(counter(0), math.prod(array.shape), literal=self.program.is_short(array.shape)):
            self.store(ir.Load(array.buffer, counter(0)), number_of_kind(value, array.buffer.kind))

    def dense(self, node: Node) -> Array:
        """The node in memory, row by row."""
        if node.is_constant:
            return self.program.data(node, dense=True)
        if node not in self.arrays or not self.arrays[node].is_dense:
            self.arrays[node] = self.copy(node, self.program.scratch(node.shape, node.kind, dense=True))
        return self.arrays[node]

    def allocate(self, node: Node, dense: bool = False) -> Array:
        """Memory for a node: its destination if that is laid out as needed, or else scratch."""
        array = self.destinations.get(node)
        if not array or not (dense or array.strides == strides_of(node.shape, nesting(node.shape))):
            array = self.program.scratch(node.shape, node.kind, dense)
        self.arrays[node] = array
        return array

    def elementwise(self, primitive: Elementwise, node: Node) -> None:
        """Compute one element, in the loops that are open."""
        in_loop = self.vectorised and node.size > 2
        rule = primitive.emit_in_loop if in_loop and primitive.emit_in_loop else primitive.emit
        if rule is None:
            raise MissingRule(primitive, "emission")
        counters = counters_of(node.shape)
        self.values[node] = self.program.define(rule(*(self.read(argument, counters) for argument in node.args)))

    def decline_if(self, fault: Node) -> None:
        if not fault.is_constant or fault.value:
            with self.program.inside(ir.If(self.read(fault))):
                self.program.add(ir.Return(ir.Status.DECLINED))


class _LoopNest:
    """The loops of elementwise operations and reductions that are fused.

    A reduction runs in a register over the inner loops on which the place of its result does not depend.
    """

    def __init__(self, writer: Writer, fused: Fused, kept: set[Node]) -> None:
        self._writer, self._kept = writer, kept
        self._shape, self._members = fused
        self._order = nesting(self._shape)
        self._reductions = {node: node.primitive for node in self._members if isinstance(node.primitive, Reduction)}
        self._depths: dict[Node, int] = {}  # How many loops lie outside each reduction's register.
        self._in_parts: set[Node] = set()  # The reductions that reach each place more than once.
        self._registers: dict[Node, ir.Variable] = {}

    def write(self) -> None:
        for node in self._members:
            if node in self._reductions:
                self._prepare_reduction(node)
            elif node in self._kept:
                self._writer.allocate(node)
        self._nest(0)
        for node in self._members:
            self._writer.values.pop(node, None)
        self._writer.values |= {node: self._registers[node] for node, depth in self._depths.items() if not depth}

    def _prepare_reduction(self, node: Node) -> None:
        nested = [counter(axis) for axis in self._order]
        counters = counters_of(domain(node))
        surviving = [index for axis, index in enumerate(counters) if index and axis not in node.attr]
        self._depths[node] = max((nested.index(index) + 1 for index in surviving), default=0)
        if surviving:
            self._writer.allocate(node)
        if self._depths[node] != len(surviving):
            self._in_parts.add(node)
            self._writer.fill(self._writer.arrays[node], self._reductions[node].neutral)

    def _nest(self, depth: int) -> None:
        if depth == len(self._order):
            self._innermost()
            return
        program, axis = self._writer.program, self._order[depth]
        starting = [node for node, own in self._depths.items() if own == depth]
        for node in starting:
            self._registers[node] = program.accumulator(number_of_kind(self._reductions[node].neutral, node.kind))
        with program.loop(counter(axis), self._shape[axis]):
            self._nest(depth + 1)
        for node in starting if depth else ():
            if node in self._in_parts:
                self._join(node, self._place(node), self._registers[node])
            else:
                self._writer.store(self._place(node), self._registers[node])

    def _innermost(self) -> None:
        writer = self._writer
        for node in self._members:
            if isinstance(node.primitive, Elementwise):
                writer.elementwise(node.primitive, node)
                if node in self._kept:
                    writer.store(self._place(node), writer.values[node])
            else:
                term = writer.read(node.args[0], counters_of(domain(node)))
                self._join(node, self._registers.get(node) or self._place(node), term)

    def _place(self, node: Node) -> ir.Load:
        return self._writer.element(self._writer.arrays[node], counters_of(domain(node)))

    def _join(self, node: Node, running: ir.Variable | ir.Load, term: Expression) -> None:
        reduction = self._reductions[node]
        if reduction.operator:
            self._writer.program.add(ir.Accumulate(running, reduction.operator, term))
        else:
            self._writer.store(running, reduction.emit(running, term))
