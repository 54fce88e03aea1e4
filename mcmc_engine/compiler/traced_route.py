"""Traces a request into a graph, checks that against Python, and compiles its value or gradient when first bound."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.fallback import Fallback
from mcmc_engine.compiler.frontend import dispatch, paths, rules  # noqa: F401 (the rules register themselves)
from mcmc_engine.compiler.frontend.array import node_of, note_origin, wrap
from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.frontend.sandbox import sandboxed
from mcmc_engine.compiler.frontend.scalars import Scalar
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.judge import Judge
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
    users_line,
)
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.draws import is_draw
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.kinds import DTYPES, kind_of, widest_kind
from mcmc_engine.compiler.graph.leaves import INPUT, SLOT, as_node
from mcmc_engine.compiler.graph.node import MissingRule, Node, make, ordered
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph_code import GraphCode, StagedCode
from mcmc_engine.compiler.passes.folding import Fold, fold
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.compiler.passes.hoisting import hoisted
from mcmc_engine.compiler.passes.loops.primitive import without_unused_states
from mcmc_engine.compiler.passes.work import has_long_loops, work
from mcmc_engine.compiler.shards import ShardedSums, sharded
from mcmc_engine.errors import ModelError
from mcmc_engine.threads import cached_property
from mcmc_kernels.fallback import Undecided
from mcmc_kernels.native.layout import data_address
from mcmc_kernels.struct import Routine

MOST_NODES = 8_000
_NODES_FOR_EACH_ARGUMENT = 40  # No loop can stand for the work on parameters that each have a name.


class BetterUntraced(Obstacle):
    """A function that can perhaps be traced, but that Numba compiles sooner or runs faster."""


class Roots(NamedTuple):
    """All that a function computes."""

    results: list[Node]
    drawn: Node  # The last draw, or a constant if there is none.
    fault: Node  # Whether the call is left to Python.

    def all(self) -> list[Node]:
        return [*self.results, self.drawn, self.fault]

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Roots":
        """Undo `all`."""
        *results, drawn, fault = nodes
        return cls(results, drawn, fault)


def _result_node(value: object, output: Output) -> Node:
    if isinstance(value, Scalar) and output.dtype == float:
        return value.as_kind("f")
    return node_of(value)


def _record(request: Request, inputs: dict[str, Node], recording: paths.Recording) -> Roots:
    example, place = request.example, first_line(request.function)
    generators = {name: value.traced(name) for name, value in example.items() if isinstance(value, Generator)}
    data = {name: wrap(as_passed(example[name])) for name in request.constant}
    origins = {name: Origin.whole(name, example[name].shape) for name in data}
    last_draws: set[Node | None] = set()

    def run() -> list[Node]:
        passed = {name: wrap(node) for name, node in inputs.items()}
        for array in passed.values():
            array.writeable = False
        for name, value in data.items():
            note_origin(value, origins[name])
        result = recorded(**data, **passed, **generators)
        if result is None:
            raise Obstacle("a branch returns None")
        nodes = [_result_node(part(result, output.path), output) for output in request.outputs]
        last_draws.add(drawn := paths.current().drawn)
        if len(last_draws) > 1:
            raise Obstacle("what is drawn depends on a branch")
        return [*(map(total, nodes) if request.total else nodes), drawn or as_node(0.0)]

    try:
        recorded = sandboxed(request.function, recording)
        with np.errstate(all="ignore"):
            nodes, fault = paths.explore(run, recording)
    except paths.Retrace:
        recording.steps = 0
        return _record(request, inputs, recording)
    except paths.Lengthy as refusal:
        raise BetterUntraced(f"{refusal.reason}, in {place}") from None
    except paths.Untraceable as refusal:
        raise Obstacle(f"{refusal.reason}, at {users_line(refusal.places, otherwise=place)}") from None
    except MissingRule:  # A fault of ours, which no other route should hide.
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, Obstacle) else f"the function can raise {type(error).__name__}"
        raise Obstacle(f"{reason}, at {line_that_raised(error, otherwise=place)}") from None
    return Roots.of(without_unused_states([*nodes, fault]))


def _require_compilable(roots: Roots, request: Request) -> None:
    nodes, place = ordered(roots.all()), first_line(request.function)
    if any(node.primitive is SLOT for node in nodes):
        raise Obstacle(f"a loop keeps a value where the trace cannot follow it, in {place}")
    if len(nodes) > MOST_NODES + _NODES_FOR_EACH_ARGUMENT * len(request.example):
        raise Obstacle(f"its loops are too long to unroll, in {place}")
    if [node.shape for node in roots.results] != [output.shape for output in request.outputs]:
        raise Obstacle(f"the shape of the result varies, in {place}")


def _folded(roots: Roots) -> tuple[Roots, list[Fold]]:
    if is_draw(roots.drawn):  # Together, or the fault would hold copies of the draws.
        nodes, folds = fold(roots.all())
        return Roots.of(nodes), folds
    results, folds = fold(roots.results)
    return roots._replace(results=results), folds


class TracedFunction:
    """A function as a graph. Raises `Obstacle` unless that gives what Python gave at every probe.

    `with_densities` holds its results as they were recorded, `unfolded` holds them with a formula for each density,
    and `results` holds what is compiled.

    If `brief`, it raises `BetterUntraced` for Python loops of more than a few passes.
    """

    def __init__(self, request: Request, probes: Sequence[Probe], folding: bool = True, brief: bool = False) -> None:
        self.request, self.probes = request, probes
        self.inputs = {
            name: make(INPUT, (), value.shape, kind_of(value.dtype), name)
            for name, value in request.example.items()
            if name not in request.constant and not isinstance(value, Generator)
        }
        if any(request.example[name].dtype != DTYPES[node.kind] for name, node in self.inputs.items()):
            raise Obstacle("only arguments of float64, int64 and bool can be traced")
        new_recording = partial(
            paths.Recording, dispatch.call, brief, keeps_densities=folding, range_error=request.range_error
        )
        recording = new_recording(rewrites_loops=not brief)
        try:
            self._trace(recording)
        except Obstacle as obstacle:
            if not recording.has_rewritten:
                raise
            try:  # What comes of a captured loop may be needed as a plain number, such as a length.
                self._trace(new_recording())
            except Obstacle:
                raise obstacle from None
        self.value = TracedCode(self, ())
        self._gradients: dict[tuple[str, ...], TracedCode] = {}

    def _trace(self, recording: paths.Recording) -> None:
        request, folding = self.request, recording.keeps_densities
        recorded = _record(request, self.inputs, recording)
        self.with_densities = recorded.results
        unfolded = Roots.of(with_formulas(recorded.all()))
        _require_compilable(unfolded, request)
        self.unfolded = [
            cast(node, widest_kind([node.kind, kind_of(output.dtype)]))
            for node, output in zip(unfolded.results, request.outputs, strict=True)
        ]
        unfolded = unfolded._replace(results=self.unfolded)
        roots, self.folds = _folded(unfolded) if folding else (unfolded, [])
        # A function that loses its digits to cancellation may disagree once folded, though it was traced faithfully.
        if self._disagreement(roots):
            roots, self.folds = unfolded, []
            if wrong := self._disagreement(roots, allows_scatter=True):
                raise Obstacle(f"traced, {wrong}, in {first_line(request.function)}")
        self.results, self.drawn, self.fault = roots

    def expected(self, probe: Probe) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.asarray(value.sum() if self.request.total else value) for value in probe.parts.values()]

    def _disagreement(self, roots: Roots, allows_scatter: bool = False) -> str | None:
        compared, run = 0, self._evaluator(roots)
        for item in self.probes:
            try:
                found = run(with_fresh_rng(item.arguments))
            except ValueError as error:  # From a draw.
                return f"it raises ValueError: {error}"
            if found is not None:
                compared += 1
                wrong = disagreement(found, self.expected(item))
                if wrong and not (allows_scatter and self._is_within_scatter(item, found)):
                    return wrong
        return None if compared else "it leaves every call to Python, as when its integers are too large"

    def _is_within_scatter(self, probe: Probe, found: Sequence[np.ndarray]) -> bool:
        """Whether rounding moves Python's own results as far, as it does with an ill-conditioned matrix."""

        def in_python(arguments: Arguments) -> list[np.ndarray]:
            passed = {name: as_passed(value) for name, value in with_fresh_rng(arguments).items()}
            result = self.request.function(**passed)
            parts = (np.asarray(part(result, output.path)) for output in self.request.outputs)
            return [np.asarray(value.sum()) if self.request.total else value for value in parts]

        return Judge(in_python, self.inputs, log_density=False).is_rounding(
            probe.arguments, found, self.expected(probe)
        )

    def _evaluator(self, roots: Roots) -> Callable[[Arguments], list[np.ndarray] | None]:
        """What gives the results, unless the call is left to Python. Long loops are quicker compiled than in NumPy."""

        def in_numpy(arguments: Arguments) -> list[np.ndarray] | None:
            *found, _, fault = evaluate(roots.all(), arguments)
            return None if fault else found

        def compiled(arguments: Arguments) -> list[np.ndarray] | None:
            outputs = [np.zeros(node.shape, DTYPES[node.kind]) for node in roots.results]
            inputs = {name: np.array(arguments[name], order="C") for name in self.inputs}
            try:
                code.bind({**arguments, **inputs}, outputs)()
            except Undecided:
                return None
            return outputs

        if not has_long_loops(roots.all()):
            return in_numpy
        code = GraphCode("value", roots.results, self.varying, roots.fault, roots.drawn)
        code.load()
        return compiled

    @property
    def varying(self) -> int:
        return sum(node.size for node in self.changing)

    @property
    def changing(self) -> list[Node]:
        """The inputs that may differ at each call."""
        return [node for name, node in self.inputs.items() if name not in self.request.settled]

    @cached_property
    def work(self) -> float:
        """That of one call for its value."""
        return work(hoisted(self.results, self.changing).roots if self.request.settled else self.results)

    def gradient_obstacle(self, names: Sequence[str]) -> Obstacle | None:
        if is_draw(self.drawn):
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
    def has_shards(self) -> bool:
        """Whether any of its code that has been bound can use more than one thread."""
        return any(code.seconds and code.sharded_sums for code in (self.value, *self._gradients.values()))

    @property
    def source(self) -> str:
        continuous = [name for name, node in self.inputs.items() if node.kind == "f"]
        if continuous and not self._gradients and not self.gradient_obstacle(continuous):
            self.gradient(continuous)
        return "\n\n".join(code.text for code in (self.value, *self._gradients.values()))


def _overlap(outputs: Sequence[np.ndarray], inputs: Sequence[np.ndarray]) -> bool:
    """Whether an output shares memory with another of these contiguous arrays."""
    extents = [(data_address(array), array.nbytes, True) for array in outputs]
    extents += [(data_address(array), array.nbytes, False) for array in inputs]
    end_of_any = end_of_outputs = 0
    for start, size, is_output in sorted(extents):
        if size and start < (end_of_any if is_output else end_of_outputs):
            return True
        end_of_any = max(end_of_any, start + size)
        end_of_outputs = start + size if is_output and size else end_of_outputs
    return False


class TracedCode:
    """A trace's results, or its scalar result and the gradient in some arguments."""

    def __init__(self, trace: TracedFunction, names: tuple[str, ...], differentiated: bool = False) -> None:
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
        value = cast(self._trace.results[0], "f")
        return [value, *gradient(value, [self._trace.inputs[name] for name in self._names])]

    @cached_property
    def _code(self) -> GraphCode:
        name = "gradient" if self._differentiated else "value"
        roots = Roots(self._results, self._trace.drawn, self._trace.fault)
        if self._trace.request.settled:
            return StagedCode(name, roots.results, self._trace.varying, roots.fault, self._trace.changing)
        if not is_draw(roots.drawn):
            roots = Roots.of(sharded(roots.all(), self._trace.varying))
        return GraphCode(name, roots.results, self._trace.varying, roots.fault, roots.drawn)

    @property
    def sharded_sums(self) -> list[ShardedSums]:
        return [task for task in self._code.tasks if isinstance(task, ShardedSums)]

    @property
    def text(self) -> str:
        """The listing, under a comment that names its arguments. The comment is no part of what is compiled."""
        comments, first_gradient = [], len(self._trace.results)
        for buffer, binding in self._code.listing.function.parameters:
            if isinstance(binding, ir.FromArgument):
                comments.append(f"# {buffer.name}: {binding.name!a}\n")
            elif isinstance(binding, ir.ToOutput) and binding.position >= first_gradient:
                comments.append(
                    f"# {buffer.name}: the gradient in {self._names[binding.position - first_gradient]!a}\n"
                )
        blocks = [task.text for task in self.sharded_sums]
        return "\n\n".join(["".join(comments) + self._code.listing.text, *blocks])

    @cached_property
    def _checked_code(self) -> GraphCode:
        start = time.perf_counter()
        are_new = [self._code.load(), *(task.load() for task in self.sharded_sums)]
        self._check(thoroughly=any(are_new))
        self.seconds += time.perf_counter() - start
        return self._code

    def _check(self, thoroughly: bool) -> None:
        """The graph agreed with Python everywhere, so one probe suffices here. Others may be ill-conditioned."""
        wrong: str | None = "it leaves every call to Python"
        for probe in self._trace.probes:
            outputs = [np.zeros(output.shape, output.dtype) for output in self.outputs]
            inputs = {name: np.array(probe.arguments[name], order="C") for name in self._trace.inputs}
            try:
                self._code.bind({**with_fresh_rng(probe.arguments), **inputs}, outputs)()
            except Undecided:
                continue
            except ValueError as error:  # From a draw.
                wrong = f"it raises ValueError: {error}"
                continue
            expected = self._trace.expected(probe)
            if thoroughly and self._names and np.isfinite(expected[0]) and not has_long_loops(self._trace.results):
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

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        inputs = [arguments[name] for name in self._trace.inputs]
        wanted = [(node.shape, DTYPES[node.kind]) for node in self._trace.inputs.values()]
        wanted += [(output.shape, output.dtype) for output in self.outputs]
        for array, (shape, dtype) in zip([*inputs, *outputs], wanted, strict=True):
            if (array.shape, array.dtype) != (shape, dtype) or not array.flags.c_contiguous:
                raise TypeError(f"compiled for contiguous {dtype} {shape}, but bound to {array.dtype} {array.shape}")
        if _overlap(outputs, inputs):
            raise TypeError("an output of traced code may not overlap an argument or another output")
        alarm = Alarm()
        routine = self._checked_code.bind(arguments, outputs, alarm)
        return self._fallback.behind(routine, arguments, outputs, alarm) if self._code.may_give_up else routine
