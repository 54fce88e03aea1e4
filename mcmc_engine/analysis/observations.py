"""The terms of a model's likelihood and prior, one for each observation or element, and what computes them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mcmc_engine.compiler.compiled import Compiled, freeze
from mcmc_engine.compiler.functions.probing import Select
from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import inputs_of
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph_function import as_function, every_item
from mcmc_engine.compiler.passes.factors import Factor, unguarded
from mcmc_engine.compiler.policy import IN_PYTHON, WITHOUT_NUMBA, Policy
from mcmc_engine.model import results
from mcmc_engine.model.binding import Function
from mcmc_engine.model.compilation import UNNAMED_OBSERVATIONS
from mcmc_engine.model.model import Model

OTHER_TERMS = "other_terms"


@dataclass(frozen=True, eq=False)
class Source:
    """A function that is compiled when it is first needed."""

    compiled: Callable[[], Compiled]
    parameters: frozenset[str]  # Those that it takes.


@dataclass(frozen=True)
class Terms:
    """One output of a source."""

    source: Source
    position: int
    shape: tuple[int, ...]
    present: np.ndarray | None = None  # Which of them are terms of the density, unless all are.
    likelihood: str | None = None  # The key of the function that returns them, if one does.
    of_elements: np.ndarray | None = None  # Or else, for each element of the data, the term that it is in, or -1.

    def holding_out(self, name: str, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What `Model.changed` takes to leave out the terms in this mask."""
        if self.of_elements is None:
            return {self.likelihood or name: rows}
        return {name: np.append(rows, False)[self.of_elements]}


def likelihood_terms(model: Model) -> dict[str, Terms]:
    """By the name of the outcome. They come from the likelihoods if there are any, and else from the factors."""
    if model.likelihoods:
        return {_outcome_of(model, key): _of_likelihood(model, key) for key in model.likelihoods}
    names = [name for name in model.division.outcomes if not model.division.doubt(name)]
    factors = {name: own for name in names if (own := model.structure.division.of(name))}
    laid_out = {name: _lay_out(own, model.data[name].shape) for name, own in factors.items()}
    source, found = _of_graph(model, [node for node, _ in laid_out.values()], "The pointwise likelihood"), {}
    for position, (name, (node, of_elements)) in enumerate(laid_out.items()):
        present = np.zeros(node.shape, bool)
        present.flat[of_elements[(of_elements >= 0) & ~np.isnan(model.data[name])]] = True
        found[name] = Terms(source, position, node.shape, None if present.all() else present, None, of_elements)
    return found


def prior_terms(model: Model) -> dict[str, Terms]:
    """By the name of the parameter. What a `log_prior` has besides factors is one more term."""
    division, base = model.structure.division, model.base
    nodes = {name: _lay_out(own, item.shape)[0] for name, item in model.params.items() if (own := division.of(name))}
    if model.has_prior and base and base.traced and division.parameters_in(unguarded(division.remainder(base.label))):
        nodes[OTHER_TERMS] = division.remainder(base.label)
    source = _of_graph(model, list(nodes.values()), "The prior's terms")
    found = {name: Terms(source, position, node.shape) for position, (name, node) in enumerate(nodes.items())}
    if model.has_prior and base and not base.traced:
        found[OTHER_TERMS] = Terms(_of_function(model, base, results.scalar, lambda: base), 0, ())
    return found


def why_no_likelihood(model: Model) -> str:
    doubts = [f"`{name}` is not shown, since {model.division.doubt(name)}" for name in model.division.outcomes]
    if model.base and not model.base.traced:
        doubts = [f"{model.base.label} is not traced, so its factors cannot be seen"]
    return (
        f"The model has no pointwise likelihood: {'; '.join(doubts) or 'no array in its data has a factor'}. Give it "
        'log_prior, and log_likelihood={"y": function} with a function that returns a term for each observation.'
    )


def _outcome_of(model: Model, key: str) -> str:
    """A lone likelihood has the name of its outcome, if its factors show one."""
    if key != UNNAMED_OBSERVATIONS or key in model.data:
        return key
    factors = model.division.in_term(model.likelihoods[key].label)
    names, shape = {item.variable for item in factors if item.is_observed}, model.observation_shapes()[key]
    fits = len(names) == 1 and model.data[min(names)].shape[: len(shape)] == shape
    return min(names) if fits and shape else key


def _of_likelihood(model: Model, key: str) -> Terms:
    source = _of_function(model, model.likelihoods[key], results.pointwise, partial(model.pointwise, key))
    absent = model.gaps.unobserved_rows(key)
    present = ~absent if absent is not None and absent.any() else None
    return Terms(source, 0, model.observation_shapes()[key], present, key)


def _of_function(model: Model, term: Compiled, select: Select, compiled: Callable[[], Compiled]) -> Source:
    if not term.compiled:  # It would see any later change to what it reads.
        compiled = partial(_compile, model, freeze(term.python_function), term.label, select, IN_PYTHON)
    return Source(cache(compiled), frozenset(term.names).intersection(model.params))


def _of_graph(model: Model, nodes: Sequence[Node], label: str) -> Source:
    def compiled() -> Compiled:
        return _compile(model, as_function(nodes), label, every_item, WITHOUT_NUMBA)

    return Source(cache(compiled), frozenset(inputs_of(nodes)))


def _compile(model: Model, function: Function, label: str, select: Select, policy: Policy) -> Compiled:
    return Compiled(function, label, model.examples(), select, constant=model.constant, dtype=float, policy=policy)


def _lay_out(factors: Sequence[Factor], shape: tuple[int, ...]) -> tuple[Node, np.ndarray]:
    """A variable's terms, and for each of its elements the flat index of the term that it is in.

    They have the variable's shape, without the axes of one variate. If the variates lie otherwise, they are a vector.
    """
    variate = factors[0].elements.shape[1:]
    size, by_row = math.prod(variate), [factor.elements.reshape(len(factor.rows), -1) for factor in factors]
    is_regular = shape[len(shape) - len(variate) :] == variate and all(
        rows.shape[1] == size and (size == 1 or (rows // size == rows[:, :1] // size).all()) for rows in by_row
    )
    if is_regular:
        own, places = shape[: len(shape) - len(variate)], [rows[:, 0] // size for rows in by_row]
    else:
        ends = np.cumsum([len(rows) for rows in by_row])
        own, places = (int(ends[-1]),), np.split(np.arange(ends[-1]), ends[:-1])
    of_elements = np.full(shape, -1)
    for rows, place in zip(by_row, places, strict=True):
        np.put(of_elements, rows, np.repeat(place, rows.shape[1]))
    pieces = [(take(factor.node, factor.rows), place) for factor, place in zip(factors, places, strict=True)]
    return scatter(own, pieces), of_elements


def all_terms(model: Model) -> Mapping[str, Mapping[str, Terms]]:
    """By ArviZ's name for the group. They are kept with the model, so that a second run compiles nothing."""
    structure, kept = model.structure, model.kept_for_analysis
    if kept.get("structure") is not structure or not all(term.compiled for term in model.terms):
        kept["structure"] = structure
        kept["terms"] = {"log_likelihood": likelihood_terms(model), "log_prior": prior_terms(model)}
    return kept["terms"]
