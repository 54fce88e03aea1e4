"""The prior as a density of its own, for when it cannot be drawn in order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mcmc_engine.analysis.joint import traced_terms
from mcmc_engine.chains.options import Options
from mcmc_engine.chains.run import Run
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.graph.densities import is_density, parts_of
from mcmc_engine.compiler.graph.elementwise import add_up
from mcmc_engine.compiler.graph.indexing import TAKE, take
from mcmc_engine.compiler.graph.leaves import INPUT, as_node, core, inputs_of
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph_function import results_of
from mcmc_engine.errors import ConvergenceWarning, ModelError, warn
from mcmc_engine.model.division import Division
from mcmc_engine.model.model import Model, rebuilt
from mcmc_engine.model.omission import without_elements
from mcmc_engine.model.propriety import improper_prior
from mcmc_engine.model.structure import Structure

_SPACING = 3  # Effective draws of the chain for each one that is kept, so that those are as good as independent.
_LEAST_ESS = 1000
_LEAST_DROP = 1e-3  # A vague prior is proper all the same.


def _how_to_pass(name: str, call: str) -> str:
    return f"pass a function that draws it:\n\n    {call}prior=lambda rng: {{{name!r}: rng.normal(...)}})"


def improper(name: str, call: str) -> ModelError:
    return ModelError(
        f"The prior of `{name}` is improper, so it has no draws. Add a density for it, such as "
        f"`logpdf.normal({name}, 0, 10)`, or {_how_to_pass(name, call)}"
    )


def require_prior_alone(model: Model, call: str) -> None:
    """In a single log-density, terms that are no factor are taken for a prior only if they show no sign of data."""
    base, division = model.written.get("log_density") or model.written.get("log_prior"), model.division
    if base and model.has_prior:
        return
    if base is None:
        reason = "the model has no density"
    elif not base.traced:
        reason = "log_density is not traced"
    elif not (names := division.parameters_in(division.remainder(base.label))):
        return
    elif data := next(_data_in_plain_terms(model, base.label), None):
        reason = f"log_density has terms in {', '.join(names)} that read {data} and are no factor"
    else:
        return
    raise ModelError(
        f"The prior cannot be told from the likelihood, since {reason}. Give the model log_prior and log_likelihood, "
        f"or for every parameter {_how_to_pass(next(iter(model.params)), call)}"
    )


def _but_indices(node: Node) -> Sequence[Node]:
    return node.args[:1] if node.primitive is TAKE else node.args


def _data_in_plain_terms(model: Model, label: str) -> Iterator[str]:
    """The graph holds data by value, so each array is traced as an input to see where it goes."""
    plain, division = model.with_other_data({}), model.division
    yield from (f"`{name}`" for name in division.outcomes if division.doubt(name))
    for name in (name for name in model.written[label].names if name in model.data):
        with suppress(ModelError):  # It is needed as a plain number, such as a length.
            (term,) = traced_terms(plain, [label], {}, [name])
            if term.traced:
                rest = Structure(plain.space, [term], plain.data).division.remainder(label)
                nodes = ordered([rest], _but_indices)
                if any(node.primitive is INPUT and node.attr == name for node in nodes):
                    yield f"`{name}`"
    for node in ordered([division.remainder(label)], _but_indices):
        is_array = node.is_constant and node.kind == "f" and node.size > 1
        if is_array or (is_density(node) and core(parts_of(node).variate).is_constant):
            yield "fixed values"


def _prior_graph(model: Model, division: Division) -> Node:
    outcomes = {name: np.ones(model.data[name].shape, bool) for name in division.outcomes}
    base = without_elements(division.terms[division.base], division.in_term(division.base), outcomes)
    others = [
        total(take(factor.node, factor.rows))
        for label in division.terms
        if label != division.base
        for factor in division.in_term(label)
        if factor.variable in model.params
    ]
    return add_up([base, *others])


def by_chain(
    model: Model, division: Division, count: int, seed: int, call: str
) -> tuple[dict[str, np.ndarray], set[str]]:
    """Draws of the parameters, and the outcomes that the prior reads. It takes those as they were observed."""
    if division.base in division.terms:
        graph = _prior_graph(model, division)
        inputs = inputs_of([graph])
        read = inputs.keys() & model.data.keys()
        (graph,) = substitute([graph], {inputs[name]: as_node(model.data[name]) for name in read})
        results = results_of([graph])

        def log_prior(**values: Any) -> Any:
            return results(**values)[0]

        spelling = {name: name for name in inputs_of([graph])}
        alone = rebuilt({"log_prior": Bound(log_prior, spelling, {}), "params": model.declared})
    else:
        arguments = model.arguments() | {"log_likelihood": None, "gradient": None}
        alone, read = rebuilt(arguments), set(model.outcomes).intersection(model.terms[0].names)
    if name := improper_prior(alone, _LEAST_DROP):
        raise improper(name, call)
    options = Options(ess=max(_SPACING * count, _LEAST_ESS), seed=seed, keep=list(model.declared), progress=False)
    finished = Run(alone, None, options).complete()
    for message in finished.warnings:
        warn(f"A chain sampled the prior. {message}", ConvergenceWarning)
    posterior, draws = finished.sink.result()[POSTERIOR], {}
    rows = np.linspace(0, posterior.sizes["chain"] * posterior.sizes["draw"] - 1, count).astype(int)
    rows = np.random.default_rng(seed).permutation(rows)
    for name, support in model.declared.items():
        table = posterior[name].values.reshape(-1, *support.shape)[rows]
        draws[name] = table.astype(np.int64) if name in model.space.integers else table
    return draws, read
