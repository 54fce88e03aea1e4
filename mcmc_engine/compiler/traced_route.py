"""Traces a request into a graph, checks that against Python, and compiles its value or gradient when first bound."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_engine.compiler.backend import machine, source
from mcmc_engine.compiler.backend.fallback import Fallback
from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import node_of, wrap
from mcmc_engine.compiler.frontend.sandbox import sandboxed
from mcmc_engine.compiler.frontend.scalars import Scalar
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.probing import Probe, with_fresh_rng
from mcmc_engine.compiler.functions.request import (
    Arguments,
    Obstacle,
    Output,
    Request,
    as_passed,
    disagreement,
    first_line,
    line_that_raised,
    part,
)
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.node import DTYPES, KERNELS, Node, is_number, kind_of, make, ordered
from mcmc_engine.compiler.passes.folding import fold
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.errors import ModelError
from mcmc_kernels.calls import CompiledCall
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.struct import Routine, fixed, own, zeros

MOST_NODES = 8_000
_SMALL_MATRIX = 16  # Rows, up to which our own loops keep pace with BLAS and LAPACK.


class BetterUntraced(Obstacle):
    """A function that can perhaps be traced, but that Numba compiles sooner or runs faster."""


def _has_large_matrices(node: Node) -> bool:
    if node.op in KERNELS:
        return node.op != "sum_log" and node.args[0].shape[-1] > _SMALL_MATRIX
    return node.op == "sum" and sum(length > _SMALL_MATRIX for length in node.args[0].shape) > 2


def _result_node(value: Any, output: Output) -> Node:
    if isinstance(value, Scalar) and output.dtype == float:
        return value.as_kind("f")
    return node_of(value)


def _record(request: Request, inputs: dict[str, Node], brief: bool) -> tuple[list[Node], Node]:
    """The results followed by the last draw, and the condition under which a call is left to Python."""
    streams = {name: value.traced(name) for name, value in request.example.items() if isinstance(value, Generator)}
    last_draws: set[Node | None] = set()
    data = {name: wrap(as_passed(request.example[name])) for name in request.constant}

    def run() -> list[Node]:
        passed = {name: wrap(node) for name, node in inputs.items()}
        for array in passed.values():
            array.writeable = False
        result = recorded(**data, **passed, **streams)
        if result is None:
            raise Obstacle("a branch returns None")
        nodes = [_result_node(part(result, output.path), output) for output in request.outputs]
        last_draws.add(drawn := paths.current().drawn)
        if len(last_draws) > 1:
            raise Obstacle("what is drawn depends on a branch")
        return [*(map(build.total, nodes) if request.total else nodes), drawn or build.as_node(0.0)]

    try:
        recorded = sandboxed(request.function)
        with np.errstate(all="ignore"):
            return paths.explore(run, brief)
    except paths.Lengthy:
        raise BetterUntraced(f"it has long loops, in {first_line(request.function)}") from None
    except paths.Untraceable as refusal:
        raise Obstacle(str(refusal).replace("an unknown line", first_line(request.function))) from None
    except Exception as error:
        reason = str(error) if isinstance(error, Obstacle) else f"the function can raise {type(error).__name__}"
        raise Obstacle(
            f"{reason}, at {line_that_raised(error)}".replace("an unknown line", first_line(request.function))
        ) from None


class Trace:
    """A function as a graph. Raises `Obstacle` unless that gives what Python gave at every probe.

    If `brief`, it raises `BetterUntraced` for Python loops of more than a few passes, and for large matrices.
    """

    def __init__(self, request: Request, probes: Sequence[Probe], folding: bool = True, brief: bool = False) -> None:
        self.request, self.probes = request, probes
        self.inputs = {
            name: make("input", (), value.shape, kind_of(value.dtype), name)
            for name, value in request.example.items()
            if name not in request.constant and not isinstance(value, Generator)
        }
        if any(request.example[name].dtype != DTYPES[node.kind] for name, node in self.inputs.items()):
            raise Obstacle("only arguments of float64, int64 and bool can be traced")
        place = first_line(request.function)
        (*results, drawn), fault = _record(request, self.inputs, brief)
        nodes = ordered([*results, drawn, fault])
        if brief and any(map(_has_large_matrices, nodes)):
            raise BetterUntraced(f"it has large matrices, in {place}")
        if any(node.op == "slot" for node in nodes):
            raise Obstacle(f"the step of a scan keeps a value other than by returning it, in {place}")
        if len(nodes) > MOST_NODES:
            raise Obstacle(f"its loops are too long to unroll (use array operations, or mc.scan), in {place}")
        if [node.shape for node in results] != [output.shape for output in request.outputs]:
            raise Obstacle(f"the shape of the result varies, in {place}")
        kinds = (
            max(node.kind, out.dtype.kind, key="bif".index) for node, out in zip(results, request.outputs, strict=True)
        )
        results = [build.cast(node, kind) for node, kind in zip(results, kinds, strict=True)]
        self.unfolded = results
        self.results, self.drawn, self.fault = results, drawn, fault
        if folding and drawn.op == "draw":  # Together, or the fault would hold copies of the draws.
            *self.results, self.drawn, self.fault = fold([*results, drawn, fault])
        elif folding:
            self.results = fold(results)
        # A function that loses its digits to cancellation may disagree once folded, though it was traced faithfully.
        if self._disagreement():
            self.results, self.drawn, self.fault = results, drawn, fault
            if wrong := self._disagreement():
                raise Obstacle(f"traced, {wrong}, in {place}")
        self.value = TracedCode(self, ())
        self._gradients: dict[tuple[str, ...], TracedCode] = {}

    def expected(self, probe: Probe) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.asarray(value.sum() if self.request.total else value) for value in probe.parts.values()]

    def _disagreement(self) -> str | None:
        compared = 0
        for item in self.probes:
            try:
                *found, _, fault = evaluate([*self.results, self.drawn, self.fault], with_fresh_rng(item.arguments))
            except ValueError as error:  # From a draw.
                return f"it raises ValueError: {error}"
            if not fault:
                compared += 1
                if wrong := disagreement(found, self.expected(item)):
                    return wrong
        return None if compared else "its integers are too large for compiled code"

    def gradient_obstacle(self, names: Sequence[str]) -> Obstacle | None:
        if self.drawn.op == "draw":
            return Obstacle("a function that draws has no gradient")
        if [node.shape for node in self.results] != [()]:
            return Obstacle("only a function that returns one number has a gradient")
        for name in names:
            if name not in self.inputs or self.inputs[name].kind != "f":
                return Obstacle(f"`{name}` is not a continuous parameter of the function")
        return None

    def gradient(self, names: Sequence[str]) -> "TracedCode":
        if (key := tuple(names)) not in self._gradients:
            if obstacle := self.gradient_obstacle(names):
                raise obstacle
            self._gradients.setdefault(key, TracedCode(self, key, differentiated=True))
        return self._gradients[key]

    @property
    def seconds(self) -> float:
        """The time spent so far on compiling and loading."""
        return sum(code.seconds for code in (self.value, *self._gradients.values()))

    @property
    def source(self) -> str:
        continuous = [name for name, node in self.inputs.items() if node.kind == "f"]
        if continuous and not self._gradients and not self.gradient_obstacle(continuous):
            self.gradient(continuous)
        return "\n\n".join(code.text for code in (self.value, *self._gradients.values()))


class TracedCode:
    """A trace's results, or its scalar result and the gradient in some arguments."""

    def __init__(self, trace: Trace, names: tuple[str, ...], differentiated: bool = False) -> None:
        self._trace, self._names, self._differentiated = trace, names, differentiated
        self.seconds = 0.0
        self._fallback = Fallback(trace.request, first_line(trace.request.function), names)
        pairs = zip(trace.request.outputs, trace.results, strict=True)
        self.outputs = (
            *(output._replace(dtype=DTYPES["f" if differentiated else node.kind]) for output, node in pairs),
            *(Output((name,), trace.inputs[name].shape, DTYPES["f"]) for name in names),
        )

    @cached_property
    def _results(self) -> list[Node]:
        if not self._differentiated:
            return self._trace.results
        value = build.cast(self._trace.results[0], "f")
        return [value, *gradient(value, [self._trace.inputs[name] for name in self._names])]

    @cached_property
    def _source(self) -> source.Source:
        varying = sum(node.size for node in self._trace.inputs.values())
        name = "gradient" if self._differentiated else "value"
        return source.write(name, self._results, self._trace.fault, self._trace.drawn, varying)

    @property
    def text(self) -> str:
        """The source, under a comment that names its arguments. The comment is no part of what is compiled."""
        names = [f"# {name}: {item.value!a}\n" for name, item in self._source.parameters.items() if item.role == "x"]
        first = len(self.outputs) - len(self._names)
        names += [f"# out{first + k}: the gradient in {name!a}\n" for k, name in enumerate(self._names)]
        return "".join(names) + self._source.text

    @cached_property
    def _data(self) -> dict[str, np.ndarray]:
        """Aligned for vector loads, and shared by every routine."""
        parameters = self._source.parameters.items()
        return {name: own(item.value, item.value.dtype) for name, item in parameters if item.role == "data"}

    @cached_property
    def _address(self) -> int:
        start = time.perf_counter()
        address, new = machine.load(self._source.text)
        self._check(address, thoroughly=new)
        self.seconds += time.perf_counter() - start
        return address

    def _check(self, address: int, thoroughly: bool) -> None:
        """The graph agreed with Python everywhere, so one probe suffices here. Others may be ill-conditioned."""
        wrong = None
        for probe in self._trace.probes:
            outputs = [np.zeros(output.shape, output.dtype) for output in self.outputs]
            inputs = {name: np.array(probe.arguments[name], order="C") for name in self._trace.inputs}
            try:
                self._bind(address, {**with_fresh_rng(probe.arguments), **inputs}, outputs)()
            except Undecided:
                continue
            except ValueError as error:
                wrong = f"it raises {type(error).__name__}: {error}"
                continue
            expected = self._trace.expected(probe)
            if thoroughly and self._names and np.isfinite(expected[0]):
                expected += evaluate(self._results[1:], probe.arguments)
            if not (wrong := disagreement(outputs[: len(expected)], expected, tolerance=1e-5)):
                return
        where = first_line(self._trace.request.function)
        if self._differentiated:  # No other route can stand in.
            raise ModelError(
                f"The function in {where} has a compiled gradient that failed its check: {wrong}.\n"
                "Sample with mc.Metropolis() or mc.Slice(), which need no gradient."
            )
        raise Obstacle(f"compiled, {wrong}, in {where}")

    def _bind(self, address: int, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        arrays = []
        for name, (role, kind, value) in self._source.parameters.items():
            if role in ("x", "out"):
                arrays.append(arguments[value] if role == "x" else outputs[value])
            elif role == "rng":  # The field is read at each call, since a generator may be given another stream.
                arrays.append(arguments[value].cell("stream"))
            else:
                arrays.append(self._data[name] if role == "data" else zeros(value, DTYPES[kind]))
        table = fixed([item.ctypes.data for item in arrays], np.int64)
        return CompiledCall(code=address, table=table).holding([*arrays, *arguments.values()])

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        inputs = [arguments[name] for name in self._trace.inputs]
        wanted = [(node.shape, DTYPES[node.kind]) for node in self._trace.inputs.values()]
        wanted += [(output.shape, output.dtype) for output in self.outputs]
        for array, (shape, dtype) in zip([*inputs, *outputs], wanted, strict=True):
            if (array.shape, array.dtype) != (shape, dtype) or not array.flags.c_contiguous:
                raise TypeError(f"compiled for contiguous {dtype} {shape}, but bound to {array.dtype} {array.shape}")
        if any(np.may_share_memory(out, other) for k, out in enumerate(outputs) for other in [*inputs, *outputs[:k]]):
            raise TypeError("an output of traced code may not overlap an argument or another output")
        routine = self._bind(self._address, arguments, outputs)
        if is_number(self._trace.fault, False):
            return routine
        return self._fallback.behind(routine, arguments, outputs)
