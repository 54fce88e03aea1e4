"""The parameters of some rows of a factor, at many draws."""

import math
from collections.abc import Mapping

import numpy as np

from mcmc_engine.analysis.replay import Draws, replay
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import run_nodes
from mcmc_engine.compiler.graph.indexing import TAKE, reshape
from mcmc_engine.compiler.graph.leaves import INPUT, broadcast, core, inputs_of, known, placeholder, positions
from mcmc_engine.compiler.graph.node import Node, make, ordered
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph_function import as_function, every_item
from mcmc_engine.compiler.passes.batching import Unbatchable, batched
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.compiler.passes.rows import pick
from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from mcmc_engine.threads import cached_property

Values = Mapping[str, np.ndarray]  # Each has an axis of draws before its own.

_FEW_ELEMENTS = 500  # In a whole graph. NumPy has then done every draw before the compiler would have begun.


def _is_read_in_place(node: Node) -> bool:
    is_part = node.primitive is TAKE and node.args[0].primitive is INPUT and node.args[1].is_constant
    return is_part or node.primitive is INPUT


def _in_numpy(roots: list[Node], values: Values, count: int) -> list[np.ndarray] | None:
    """None unless the graph is small, and can be run for all the draws at once."""
    nodes = ordered(roots, lambda node: () if _is_read_in_place(node) else node.args)
    if sum(node.size for node in nodes) > _FEW_ELEMENTS or any(node.primitive.is_costly for node in nodes):
        return None
    slots, given = {}, {}
    for node in filter(_is_read_in_place, nodes):
        source, index = (node, positions(node.shape)) if node.primitive is INPUT else (node.args[0], node.args[1].value)
        slots[node] = placeholder((*node.shape, count), node.kind)
        given[slots[node]] = np.moveaxis(values[source.attr].reshape(count, -1)[:, index], 0, -1)
    try:
        results = batched(roots, slots, count)
    except Unbatchable:
        return None
    with np.errstate(all="ignore"):
        found = run_nodes(ordered(results), given)
    return [np.moveaxis(found[node], -1, 0) for node in results]


class RowParameters:
    """Each parameter has the axes (draw, row) before its own, with length 1 where it does not vary."""

    def __init__(self, factor: Factor) -> None:
        self._factor = factor
        nodes = with_formulas(list(factor.parameters.values()))
        truths = [node for node in inputs_of(nodes).values() if node.kind == "b"]  # Their draws are integers.
        nodes = substitute(nodes, {node: make(INPUT, (), node.shape, "i", node.attr) > 0 for node in truths})
        self._nodes = {
            name: self._by_row(name, cast(node, "f")) for name, node in zip(factor.parameters, nodes, strict=True)
        }
        self._compiled: Compiled | None = None

    def _by_row(self, name: str, node: Node) -> Node:
        """With an axis for all the rows of the density, or of length 1 if they share it."""
        density, rows = self._factor.density, self._factor.node.shape
        axes = density.parameter_axes.get(name, 0)
        own = ((1,) * axes + node.shape)[node.ndim :]
        if axes == 1 and density.variate_axes:
            own = self._factor.elements.shape[-1:]
        compact = core(node)
        leading = max(compact.ndim - axes, 0)
        if math.prod(compact.shape[:leading]) == 1:
            return reshape(broadcast(reshape(compact, compact.shape[leading:]), own), (1, *own))
        return reshape(broadcast(node, rows + own), (math.prod(rows), *own))

    @cached_property
    def _varying(self) -> dict[str, Node]:
        return {name: node for name, node in self._nodes.items() if known(node) is None}

    def size_for(self, rows: int) -> int:
        """The most values that one draw of so many rows can take."""
        return rows * self._factor.elements[0].size + sum(node.size for node in self._varying.values())

    def at(self, rows: np.ndarray, values: Values, count: int) -> dict[str, np.ndarray]:
        """`rows` are places in the factor's own list of rows."""
        chosen = self._factor.rows[rows]

        def of_rows(array: np.ndarray) -> np.ndarray:
            is_all = array.shape[1] == 1 or np.array_equal(chosen, np.arange(array.shape[1]))
            return array if is_all else array[:, chosen]

        found = {name: of_rows(value[None]) for name, node in self._nodes.items() if (value := known(node)) is not None}
        if not self._varying:
            return found
        arrays = None
        if len(rows) <= _FEW_ELEMENTS:
            picked = [node if node.shape[0] == 1 else pick(node, chosen) for node in self._varying.values()]
            arrays = _in_numpy(picked, values, count)
        if arrays is None:
            arrays = list(map(of_rows, self._by_compiled_code(values, count)))
        return found | dict(zip(self._varying, arrays, strict=True))

    def _by_compiled_code(self, values: Values, count: int) -> list[np.ndarray]:
        if self._compiled is None:
            function = as_function(list(self._varying.values()))
            examples = ({name: np.array(values[name][k]) for name in function.spelling} for k in range(min(count, 3)))
            label = f"The factor of `{self._factor.variable}`"
            self._compiled = Compiled(function, label, examples, every_item, dtype=float, policy=WITHOUT_NUMBA)
        draws = Draws({name: values[name][None] for name in self._compiled.names}, 1, count)
        return [table[0] for table in replay(draws, {}, self._compiled, audit=False)]
