"""Catches a model that summarises a column itself, as `x - x.mean()` does. New rows would get another summary."""

from collections.abc import Collection, Sequence

from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.ordering import SortingOrder
from mcmc_engine.compiler.graph.reductions import Reduction
from mcmc_engine.compiler.passes.dependence import inputs_read
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model
from mcmc_engine.model.retracing import retraced
from mcmc_engine.model.structure import Structure


def _summarised_column(roots: Sequence[Node], columns: Collection[str], rows: int) -> str | None:
    """One of which a value is made, from data alone, by reducing or sorting all its rows."""
    nodes, in_order = ordered(roots), set[Node]()
    for node, names in zip(nodes, inputs_read(nodes), strict=True):
        if not names or not names.issubset(columns):
            continue
        if isinstance(node.primitive, SortingOrder) or not in_order.isdisjoint(node.args):
            in_order.add(node)
        if node in in_order and rows not in node.shape:
            return min(names)
        if isinstance(node.primitive, Reduction) and node.args[0].size >= rows:
            is_down_the_rows = 0 in node.attr and node.args[0].shape[0] == rows
            if is_down_the_rows or rows not in node.shape:
                return min(names)
    return None


def refuse_summaries_of(model: Model, changed: Collection[str]) -> None:
    """`changed` names the data that are not as they were fitted."""
    coded = model.labels.coding.axis_of
    for label in model.division.terms:
        outcomes = {factor.variable for factor in model.division.in_term(label) if factor.is_observed}
        for rows in {length for name in outcomes for length in model.data[name].shape[:1] if length > 1}:
            names = [name for name in model.written[label].names if name in changed and name not in coded]
            columns = [name for name in names if name not in outcomes and model.data[name].shape[:1] == (rows,)]
            if not columns:
                continue
            term = retraced(model, model.term_for(label), label, {}, columns)
            factors = Structure(model.space, [term], model.data).factors
            roots = [node for factor in factors if factor.variable in outcomes for node in factor.parameters.values()]
            if name := _summarised_column(roots, columns, rows):
                raise ModelError(
                    f"{label} uses a summary of all the rows of `{name}`, such as their mean. The new rows have "
                    "another, so the parameters would not mean what they did in the fit. Work it out beforehand and "
                    f'pass it as data, as in data={{..., "centre": {name}.mean()}}, or put the scaled column there.'
                )
