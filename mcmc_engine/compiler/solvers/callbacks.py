"""The function that a solver works on, as a graph of its own or as a function in Python, and its derivatives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcmc_engine.compiler.functions.probing import is_math_domain_error
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import INPUT, as_node, placeholder
from mcmc_engine.compiler.graph.node import Node, depending, make, ordered
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.passes.gradient import tangents
from mcmc_engine.compiler.passes.work import work
from mcmc_engine.threads import cached_property
from mcmc_kernels.calls import PythonCall
from mcmc_kernels.delegation import Delegate
from mcmc_kernels.struct import Routine, fixed, zeros

_RELATIVE_STEP = 1e-5
_CALL_WORK = 15.0


class Callback(ABC):
    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """Of all its variables, and of all its results."""

    @abstractmethod
    def routine(self, inputs: np.ndarray, outputs: np.ndarray, parameters: np.ndarray, alarm: Alarm) -> Routine:
        """Its variables, its results and whatever else it reads each lie end to end, from the start of a vector."""

    def bind(self, parameters: np.ndarray, alarm: Alarm) -> Delegate:
        inputs, outputs = map(zeros, self.sizes)
        return Delegate(routine=self.routine(inputs, outputs, parameters, alarm), inputs=inputs, outputs=outputs)

    @abstractmethod
    def jacobian(self, floor: np.ndarray) -> "Callback":
        """That of its result in its last variable. Below `floor`, an element's size says nothing of its scale."""


def views(vector: np.ndarray, shapes: Sequence[Shape]) -> Iterator[np.ndarray]:
    """Arrays of these shapes, which lie end to end in the vector."""
    start = 0
    for shape in shapes:
        yield vector[start : start + math.prod(shape)].reshape(shape)
        start += math.prod(shape)


def named_input(role: str, position: int, shape: Shape) -> Node:
    """Its name is the same in every callback, so that equal calls of a solver are one node."""
    return make(INPUT, (), shape, "f", f"{role} {position}")


@dataclass(frozen=True)
class GraphCallback(Callback):
    variables: tuple[Node, ...]
    parameters: tuple[Node, ...]
    results: tuple[Node, ...]
    fault: Node  # Whether the whole call is left to Python.

    @cached_property
    def _code(self) -> GraphCode:
        varying = sum(node.size for node in (*self.variables, *self.parameters))
        code = GraphCode("callback", self.results, varying, self.fault)
        code.load()
        return code

    @property
    def work(self) -> float:
        return _CALL_WORK + work(self.results)

    @property
    def sizes(self) -> tuple[int, int]:
        return sum(node.size for node in self.variables), sum(node.size for node in self.results)

    def routine(self, inputs: np.ndarray, outputs: np.ndarray, parameters: np.ndarray, alarm: Alarm) -> Routine:
        arguments: dict[str, np.ndarray] = {}
        for nodes, vector in ((self.variables, inputs), (self.parameters, parameters)):
            arguments |= zip([node.attr for node in nodes], views(vector, [node.shape for node in nodes]), strict=True)
        return self._code.bind(arguments, list(views(outputs, [node.shape for node in self.results])), alarm)

    def jacobian(self, floor: np.ndarray) -> "GraphCallback":
        return self._with_jacobian

    @cached_property
    def _with_jacobian(self) -> "GraphCallback":
        return replace(self, results=(self.jacobian_in([self.variables[-1]]),))

    def jacobian_in(self, sources: Sequence[Node]) -> Node:
        """A column for each element of each of these inputs."""
        return self.tangents(unit_directions(sources, sum(node.size for node in sources)))

    def tangents(self, directions: dict[Node, Node]) -> Node:
        """The derivatives of the first result, with a column for each direction in which some inputs move."""
        result, count = self.results[0], next(iter(directions.values())).shape[-1]
        moves = [placeholder(source.shape) for source in directions]
        (tangent,) = tangents([result], dict(zip(directions, moves, strict=True)))
        (columns,) = batched([tangent], dict(zip(moves, directions.values(), strict=True)), count)
        return reshape(columns, (result.size, count))

    def at(self, nodes: Sequence[Node], variables: Sequence[Node], parameters: Sequence[Node]) -> list[Node]:
        """Expressions in its inputs, as nodes of the graph that calls it."""
        pairs = zip((*self.variables, *self.parameters), (*variables, *parameters), strict=True)
        return substitute(nodes, {slot: reshape(value, slot.shape) for slot, value in pairs})


def unit_directions(sources: Sequence[Node], count: int) -> dict[Node, Node]:
    """For each input, its moves along `count` directions, of which the last each move one element."""
    directions, start = {}, count - sum(node.size for node in sources)
    for source in sources:
        directions[source] = as_node(np.eye(source.size, count, start).reshape(*source.shape, count))
        start += source.size
    return directions


def side_by_side(matrices: Sequence[Node]) -> Node:
    return combine(matrices, np.hstack)


def closed(results: Sequence[Node], fault: Node, variables: Sequence[Node]) -> tuple[GraphCallback, list[Node]]:
    """The callback that gives these expressions in some placeholders, and the values of its parameters.

    What does not depend on the variables is computed once, outside. But each number that crosses costs a derivative, so
    an array that is made from fewer numbers is made inside.
    """
    roots = with_formulas([*results, fault])
    nodes = ordered(roots)
    inside = depending(nodes, variables)
    widths: dict[Node, int] = {}  # How many numbers must cross for each.
    for node in nodes:
        from_arguments = sum(widths[argument] for argument in set(node.args))
        is_made_inside = bool(node.args) and from_arguments < node.size and not node.primitive.is_costly
        widths[node] = 0 if node.is_constant else from_arguments if is_made_inside else node.size
        if is_made_inside or node.is_constant:
            inside.add(node)
    operands = [node for node in ordered(roots, lambda node: node.args if node in inside else ()) if node not in inside]
    inputs = tuple(named_input("variable", k, node.shape) for k, node in enumerate(variables))
    parameters = tuple(named_input("parameter", k, node.shape) for k, node in enumerate(operands))
    pairs = zip((*variables, *operands), (*inputs, *parameters), strict=True)
    *results, fault = substitute(roots, {node: cast(slot, node.kind) for node, slot in pairs})
    return GraphCallback(inputs, parameters, tuple(results), fault), operands


def python_routine(call: Callable[[], None]) -> PythonCall:
    return PythonCall(identity=fixed([id(call)], np.int64)).holding(call)


@dataclass(frozen=True)
class PythonCallback(Callback):
    """`function` takes one vector and gives another. As in compiled code, a domain error gives NaN."""

    function: Callable[[np.ndarray], np.ndarray]
    input_size: int
    output_size: int

    def _values(self, point: np.ndarray) -> np.ndarray:
        try:
            return self.function(point.copy())
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, ArithmeticError | np.linalg.LinAlgError) or is_math_domain_error(error):
                return np.full(self.output_size, np.nan)
            raise

    @property
    def sizes(self) -> tuple[int, int]:
        return self.input_size, self.output_size

    def routine(self, inputs: np.ndarray, outputs: np.ndarray, parameters: np.ndarray, alarm: Alarm) -> Routine:
        def call() -> None:
            outputs[: self.output_size] = self._values(inputs[: self.input_size])

        return python_routine(call)

    def jacobian(self, floor: np.ndarray) -> "PythonCallback":
        def differences(point: np.ndarray) -> np.ndarray:
            steps = _RELATIVE_STEP * np.maximum(np.abs(point[-floor.size :]), floor)
            moves = np.eye(floor.size, point.size, point.size - floor.size) * steps[:, None]
            rises = np.array([self._values(point + move) - self._values(point - move) for move in moves])
            return (rises.T / (2 * steps)).ravel()

        return PythonCallback(differences, self.input_size, self.output_size * floor.size)
