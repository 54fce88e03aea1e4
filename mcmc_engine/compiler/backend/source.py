"""Writes a graph as a Python function of loops over flat buffers, which allocates nothing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.backend.lowering import RUNNING
from mcmc_engine.compiler.backend.memory import Buffer, Parameter, Program, as_strides, by_rows, nesting, strides_of
from mcmc_engine.compiler.backend.schedule import domain, extents, schedule
from mcmc_engine.compiler.graph.build import core
from mcmc_engine.compiler.graph.node import KERNELS, REDUCTIONS, Node, Shape, ordered, stored
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.compiler.passes.expansion import expand
from mcmc_engine.compiler.passes.folding import LONG_RUN

_LONGEST_LITERAL = 128
_VECTORISED = ("exp", "log", "log1p")  # Outside a loop the C library's are quicker, to run and to compile.
_ZERO = {"f": "0.0", "i": "0", "b": "False"}
_UPDATES = {"sum": "{0} += {1}", "prod": "{0} *= {1}", "max": "{0} = {1} if ({1} > {0}) | ({1} != {1}) else {0}"}

Counters = tuple[str, ...]  # The loop variable of each axis, aligned from the last as in broadcasting.


class Source(NamedTuple):
    text: str
    parameters: dict[str, Parameter]


def _counters(shape: Shape) -> Counters:
    names = iter(f"i{k}" for k in range(len(shape)))
    return tuple("" if length == 1 else next(names) for length in shape)


def _neutral(node: Node) -> str:
    return {"sum": _ZERO[node.kind], "prod": "1.0" if node.kind == "f" else "1", "max": "-inf"}[node.op]


class Writer:
    """Writes one graph: a whole function, or the body of a scan or a `when`."""

    def __init__(self, program: Program, vectorised: bool = True) -> None:
        self.program, self.write = program, program.write
        self.vectorised = vectorised  # Code that seldom runs is better quick to compile.
        self.values: dict[Node, str] = {}  # Scalars, and the members of the loop that is open.
        self.buffers: dict[Node, Buffer] = {}
        self.targets: dict[Node, Buffer] = {}  # Where some nodes are wanted in the end.

    def element(self, buffer: Buffer, counters: Counters, strides: Shape | None = None, start: int = 0) -> str:
        short = self.program.is_short(buffer.shape)
        terms = [self.program.integer(start, short)] if start else []
        strides = buffer.strides if strides is None else strides
        for counter, stride in reversed(list(zip(reversed(counters), reversed(strides), strict=False))):
            if stride:
                terms.append(counter if stride == 1 else f"{self.program.integer(stride, short)} * {counter}")
        return f"{buffer.name}[{' + '.join(terms) or 0}]"

    def indexed(self, buffer: Buffer, index: Node, counters: Counters) -> str:
        if index.op == "constant":
            places = buffer.places(index.value)
            if (strides := as_strides(places)) is not None:
                return self.element(buffer, counters, strides, int(places.flat[0]))
            index = stored(places)
        return f"{buffer.name}[{self.read(index, counters)}]"

    def read(self, node: Node, counters: Counters) -> str:
        node = core(node)
        if node in self.values:
            return self.values[node]
        if node.op == "constant":
            if node.size == 1:
                return self.program.number(node.value.item())
            return self.element(self.program.data(node), counters)
        if node in self.buffers:
            return self.element(self.buffers[node], counters)
        return self.indexed(self.buffers[node.args[0]], node.args[1], counters)

    def assign(self, expression: str, prefix: str = "v") -> str:
        name = self.program.name(prefix)
        self.write(f"{name} = {expression}")
        return name

    def header(self, counter: str, length: int) -> str:
        return f"for {counter} in range({self.program.integer(length)}):"

    @contextmanager
    def loops(self, shape: Shape, in_order: bool = False) -> Iterator[Counters]:
        counters = _counters(shape)
        with ExitStack() as stack:
            for axis in range(len(shape)) if in_order else nesting(shape):
                if counters[axis]:
                    stack.enter_context(self.program.under(self.header(counters[axis], shape[axis])))
            yield counters

    def copy(self, node: Node, buffer: Buffer) -> Buffer:
        with self.loops(node.shape) as counters:
            self.write(f"{self.element(buffer, counters)} = {self.read(node, counters)}")
        return buffer

    def fill(self, buffer: Buffer, value: str) -> None:
        size = self.program.integer(math.prod(buffer.shape), self.program.is_short(buffer.shape))
        with self.program.under(f"for i0 in range({size}):"):
            self.write(f"{buffer.name}[i0] = {value}")

    def dense(self, node: Node) -> Buffer:
        """The node in memory, row by row."""
        if node.op == "constant":
            return self.program.data(node, dense=True)
        if node not in self.buffers or not self.buffers[node].dense:
            self.buffers[node] = self.copy(node, self.program.scratch(node.shape, node.kind, dense=True))
        return self.buffers[node]

    def room(self, node: Node, dense: bool = False) -> Buffer:
        target = self.targets.get(node)
        if not target or not (dense or target.strides == strides_of(node.shape, nesting(node.shape))):
            target = self.program.scratch(node.shape, node.kind, dense)
        self.buffers[node] = target
        return target

    def compute(self, roots: Sequence[Node]) -> None:
        steps, kept = schedule(roots)
        for step in steps:
            if isinstance(step, list):
                self._loop(step, kept)
            elif step.op in OPERATIONS:
                self._elementwise(step, _counters(step.shape))
            elif step.op == "take":
                if step.args[0] not in self.buffers or step.args[1].op != "constant":
                    self.buffers[step.args[0]] = self.dense(step.args[0])
                if step.size == 1:
                    self.values[step] = self.assign(self.read(step, ()))
            elif step.op == "scatter":
                self._scatter(step)
            elif step.op == "scan":
                self._scan(step)
            elif step.op == "when":
                self._when(step)
            elif step.op == "stream":
                self.values[step] = self.program.parameter("rng", step.kind, step.attr)
            elif step.op == "draw":
                self._draw(step)
            elif step.op in KERNELS:
                self._kernel(step)

    def _elementwise(self, node: Node, counters: Counters) -> None:
        prefix = "vector_" if self.vectorised and node.op in _VECTORISED and node.size > 2 else ""
        operands = (self.read(argument, counters) for argument in node.args)
        self.values[node] = self.assign(prefix + OPERATIONS[node.op].source.format(*operands))

    def _loop(self, members: list[Node], kept: set[Node]) -> None:
        shape = extents(domain(members[0]) or ())
        order = nesting(shape)
        names = [f"i{axis}" for axis in order]
        # A reduction runs in a register over the inner loops on which its place does not depend.
        depths, direct = {}, set()
        for node in members:
            if node.op in REDUCTIONS:
                own = [
                    name for axis, name in enumerate(_counters(node.args[0].shape)) if name and axis not in node.attr
                ]
                depths[node] = max((names.index(name) + 1 for name in own), default=0)
                if depths[node] == len(own):
                    direct.add(node)
                if own:
                    self.room(node)
                if node not in direct:
                    self.fill(self.buffers[node], _neutral(node))
            elif node in kept:
                self.room(node)
        running: dict[Node, str] = {}

        def place(node: Node) -> str:
            return self.element(self.buffers[node], _counters(domain(node) or ()))

        def nest(depth: int) -> None:
            if depth == len(order):
                for node in members:
                    counters = _counters(domain(node) or ())
                    if node.op in REDUCTIONS:
                        term = self.read(node.args[0], counters)
                        self.write(_UPDATES[node.op].format(running.get(node) or place(node), term))
                    else:
                        self._elementwise(node, counters)
                        if node in kept:
                            self.write(f"{place(node)} = {self.values[node]}")
                return
            here = [node for node in depths if depths[node] == depth]
            running.update({node: self.assign(_neutral(node), RUNNING) for node in here})
            with self.program.under(self.header(names[depth], shape[order[depth]])):
                nest(depth + 1)
            for node in here if depth else ():
                self.write(("{0} = {1}" if node in direct else _UPDATES[node.op]).format(place(node), running[node]))

        nest(0)
        for node in members:
            self.values.pop(node, None)
        self.values.update({node: running[node] for node in depths if not depths[node]})

    def _scatter(self, node: Node) -> None:
        buffer, indices = self.room(node, dense=True), node.args[1::2]
        fixed = [index.value.ravel() for index in indices if index.op == "constant"]
        once = len(fixed) == len(indices) and np.array_equal(np.sort(np.concatenate(fixed)), np.arange(node.size))
        if not once:
            self.fill(buffer, _ZERO[node.kind])
        for value, index in zip(node.args[::2], indices, strict=True):
            if index.op == "constant" and index.ndim == 1 and index.size > self.program.short:
                starts = np.flatnonzero(np.diff(index.value, prepend=-1, append=-1))
                if (len(starts) - 1) * LONG_RUN <= index.size:
                    self._runs(buffer, value, index.value, starts)
                    continue
            with self.loops(index.shape) as counters:
                self.write(
                    f"{self.indexed(buffer, index, counters)} {'=' if once else '+='} {self.read(value, counters)}"
                )

    def _runs(self, buffer: Buffer, value: Node, index: np.ndarray, starts: np.ndarray) -> None:
        """A scatter whose index repeats in long runs, as a contiguous sum for each."""
        bounds, places = (self.program.data(stored(array)).name for array in (starts, index[starts[:-1]]))
        with self.program.under(self.header("run", len(starts) - 1)):
            running = self.assign(_ZERO[value.kind], RUNNING)
            with self.program.under(f"for i0 in range({bounds}[run], {bounds}[run + 1]):"):
                self.write(f"{running} += {self.read(value, ('i0',))}")
            self.write(f"{buffer.name}[{places}[run]] += {running}")

    def _kernel(self, node: Node) -> None:
        passed, first = [self.dense(argument).name for argument in node.args], node.args[0]
        if node.op == "sum_log":
            self.values[node] = self.assign(f"sum_log({passed[0]}, {self.program.integer(first.size)})")
            return
        n, columns = first.shape[-1], [argument.shape[-1] for argument in node.args[1:]]
        passed.append(self.room(node, dense=True).name)
        if node.op in ("solve", "slogdet"):
            passed.append(self.program.scratch((n, n), "f").name)
        sizes = map(self.program.integer, (first.size // (n * n), n, *columns))
        self.write(f"{node.op}({', '.join([*passed, *sizes])})")

    def raise_if(self, fault: Node) -> None:
        if fault.op != "constant" or fault.value:
            with self.program.under(f"if {self.read(fault, ())}:"):
                self.write("raise Undecided")

    def _draw(self, node: Node) -> None:
        (kernel, variates), (stream, _, fault, *parameters) = node.attr, node.args
        self.raise_if(fault)

        def call(arguments: Iterable[str]) -> str:
            return f"{kernel.__name__}({', '.join([self.values[stream], *arguments])})"

        if variates is not None:
            passed = []
            for item in parameters:
                passed.append(self.dense(item).name if item.ndim else self.read(item, ()))
                passed += map(self.program.integer, item.shape)
            self.write(call([*passed, self.program.integer(variates), self.room(node, dense=True).name]))
        elif node.size == 1:
            self.values[node] = self.assign(call(self.read(item, ()) for item in parameters))
        else:
            buffer = self.room(node, dense=True)
            with self.loops(node.shape, in_order=True) as counters:
                drawn = call(self.read(item, counters) for item in parameters)
                self.write(f"{self.element(buffer, counters)} = {drawn}")

    def _when(self, node: Node) -> None:
        (test, *operands), (body,) = node.args, expand([node.attr.body])
        inner, result = Writer(self.program, vectorised=False), self.room(node, dense=True)
        self.fill(result, "0.0")
        with self.program.under(f"if {self.read(test, ())}:"):
            for slot, operand in zip(node.attr.slots, operands, strict=True):
                if slot.size == 1:
                    inner.values[slot] = self.read(operand, ())
                else:
                    inner.buffers[slot] = self.copy(operand, self.program.scratch(slot.shape, slot.kind, dense=True))
            inner.compute([body])
            inner.copy(body, result)

    def _scan(self, node: Node) -> None:
        loop, program, steps = node.attr, self.program, node.shape[1] - 1
        inner, states = Writer(program), self.room(node, dense=True)
        timed = list(zip(loop.slots, node.args, strict=True))[1 : 1 + loop.sequences]
        for slot, argument in list(zip(loop.slots, node.args, strict=True))[1 + loop.sequences :]:
            if slot.size == 1:
                inner.values[slot] = self.read(argument, ())
            else:
                inner.buffers[slot] = self.dense(argument)
        state = loop.slots[0]
        (body,) = expand([loop.body])
        short, length = program.short, program.integer(steps)
        program.short = max(short, min(max(item.size for item in ordered([body])), _LONGEST_LITERAL))
        now, following = (program.scratch(state.shape, "f", dense=True) for _ in range(2))
        inner.buffers[state] = self.copy(node.args[0], now)

        def record(column: str) -> None:
            with self.loops(state.shape) as counters:
                row = f" + ({length} + 1) * {counters[0]}" if counters[0] else ""
                self.write(f"{states.name}[{column}{row}] = {self.element(now, counters)}")

        record(length if loop.reverse else "0")
        with program.under(f"for {'step' if loop.reverse else 't'} in range({length}):"):
            if loop.reverse:
                self.write(f"t = {length} - 1 - step")
            for slot, argument in timed:
                inner.buffers[slot] = program.scratch(slot.shape, slot.kind, dense=True)
                with self.loops(slot.shape) as counters:
                    self.write(
                        f"{self.element(inner.buffers[slot], counters)} = {self.read(argument, (*counters, 't'))}"
                    )
            inner.compute([body])
            inner.copy(body, following)
            with self.loops(state.shape) as counters:
                self.write(f"{self.element(now, counters)} = {self.element(following, counters)}")
            record("t" if loop.reverse else "t + 1")
        program.short = short


def write(name: str, results: Sequence[Node], fault: Node, drawn: Node, varying: int) -> Source:
    """The function that computes the results and the last draw, and leaves the call to Python if `fault` holds.

    `varying` counts the parameters.
    """
    *results, fault, _ = roots = expand([*results, fault, drawn])
    # Lengths that come from the parameters are written out. Any that is longer must come from the data.
    writer = Writer(program := Program(min(varying + 1, _LONGEST_LITERAL)))
    for node in ordered(roots):
        if node.op == "input":
            writer.buffers[node] = Buffer(program.parameter("x", node.kind, node.attr), node.shape, by_rows(node.shape))
            if node.size == 1:
                writer.values[node] = writer.assign(f"{writer.buffers[node].name}[0]")
    outputs = [
        Buffer(program.parameter("out", node.kind, k), node.shape, by_rows(node.shape))
        for k, node in enumerate(results)
    ]
    writer.targets = dict(zip(results, outputs, strict=True))
    writer.compute([node for node in roots if node.size])
    writer.raise_if(fault)
    for node, output in zip(results, outputs, strict=True):
        if node.size and writer.buffers.get(node) != output:
            writer.copy(node, output)
    return Source(program.finish(name), program.parameters)
