"""Decides what becomes of the NaNs in a model's data.

A missing outcome that nothing else reads is left out, which integrates it away exactly. One that is read, as a
covariate is, becomes a parameter. Any other NaN is left where it is, so the density is NaN and a run refuses to start.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.probing import probe
from mcmc_engine.compiler.functions.request import Arguments, as_passed
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.censoring import Censored
from mcmc_engine.errors import ModelError
from mcmc_engine.model import results
from mcmc_engine.model.composition import Imputation
from mcmc_engine.model.division import Division, family_of
from mcmc_engine.model.gaps import Gaps, imputed_name, with_stand_ins
from mcmc_engine.model.omission import without_elements
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.retracing import retraced
from mcmc_engine.model.structure import Structure, total_with_outer_names
from mcmc_engine.model.supports import Integer, Interval, Periodic, Support


def find_gaps(model: ModelParts) -> Gaps:
    """For a model whose functions are as the user wrote them."""
    taken = {name for term in model.terms for name in term.names}
    names = [name for name, array in model.data.items() if name in taken and large.has_nan(array)]
    if not names or any(term.undefined for term in model.terms):
        return Gaps()
    masks = {name: np.isnan(model.data[name]) for name in names}
    complete = {name: with_stand_ins(model.data[name]) for name in names}
    division = _fullest_division(model, complete)
    search = _Search(model, division, complete)
    shown = [name for name in names if not division.doubt(name)]
    imputed = [name for name in shown if search.is_nan([name])] if search.is_nan(names) else []
    handled = {*imputed, *(name for rows in search.rows.values() for name in rows)}
    handled |= {name for name in shown if any(item.rows_meeting(masks[name]).size for item in division.of(name))}
    imputations = {name: Imputation(imputed_name(name), np.flatnonzero(masks[name])) for name in imputed}
    return Gaps(
        {name: masks[name] for name in names if name in handled},
        search.rows,
        imputations,
        {item.parameter: _support(model, division, name, item) for name, item in imputations.items()},
        division,
    )


def _fullest_division(model: ModelParts, complete: Mapping[str, np.ndarray]) -> Division:
    """A density that reads no parameter is a constant in the graph. It shows once the incomplete arrays vary."""
    terms = [
        retraced(model, term.frozen, term.label, complete, complete) if complete.keys() & term.names else term
        for term in model.terms
        if term.traced
    ]
    fixed = model.structure.division
    varying = Structure(model.space, terms, model.data, fixed.base).division
    return varying if varying.terms.keys() == fixed.terms.keys() and {*varying.outcomes} > {*fixed.outcomes} else fixed


class _Search:
    def __init__(self, model: ModelParts, division: Division, complete: Mapping[str, np.ndarray]) -> None:
        self._model, self._division, self._complete = model, division, {**model.data, **complete}
        self._points = {term: self._point_for(term) for term in model.terms}
        self.rows = {
            key: {name: rows for name in complete if (rows := self._rows_of(name, key, term)).any()}
            for key, term in model.likelihoods.items()
        }

    def _examples(self, data: Mapping[str, np.ndarray]) -> Iterator[Arguments]:
        return (self._model.space.views(values) | dict(data) for values in self._model.points())

    def _point_for(self, term: Compiled) -> Arguments:
        """Parameters at which it is finite on complete data."""
        examples = ({term.own_name(name): item[name] for name in term.names} for item in self._examples(self._complete))
        first = probe(term.frozen, term.label, examples, results.pointwise).probes[0]
        return {name: first.arguments[term.own_name(name)] for name in term.names if name in self._model.params}

    def _result(self, term: Compiled, replaced: Mapping[str, np.ndarray]) -> np.ndarray:
        arguments = {**self._complete, **self._points[term], **replaced}
        with np.errstate(all="ignore"):
            return np.asarray(term.frozen(**{term.own_name(name): as_passed(arguments[name]) for name in term.names}))

    def _rows_of(self, name: str, key: str, term: Compiled) -> np.ndarray:
        """The rows of a likelihood's result that are those of the missing values of an outcome."""
        array, shape = self._model.data[name], term.probes[0].parts[()].shape
        factors, rows = self._division.in_term(term.label), np.zeros(shape, bool)
        if name not in term.names or any(factor.variable != name for factor in factors if factor.is_observed):
            return rows
        if name == key and shape == array.shape[: len(shape)]:
            rows = np.isnan(array).reshape(*shape, -1).all(axis=-1)
            found = self._result(term, {name: array})
            least, most = (self._result(term, {name: with_stand_ins(array, end)}) for end in (0, 1))
            # A comparison takes NaN for some value. A function that has a term of its own for a gap keeps that term.
            return rows & (np.isnan(found) | ((least != most) & ((found == least) | (found == most))))
        for factor in factors:
            if factor.variable == name and factor.node.shape == shape:
                np.put(rows, factor.rows[factor.rows_within(np.isnan(array))], True)
        return rows

    def is_nan(self, names: Sequence[str]) -> bool:
        """Whether the density is NaN with the gaps of these arrays, though their own rows are left out."""
        incomplete = {name: self._model.data[name] for name in names}
        for key, term in self._model.likelihoods.items():
            left_out = np.logical_or.reduce([rows for name, rows in self.rows[key].items() if name in names])
            if (np.isnan(self._result(term, incomplete)) & ~left_out).any():
                return True
        base = self._model.terms[0]
        if not np.isnan(self._result(base, incomplete)):
            return False
        if not base.traced:
            return True
        base = base.variant(self._examples(self._complete | incomplete))
        factors = Structure(self._model.space, [base], self._model.data).factors
        kept = without_elements(total_with_outer_names(base), factors, {n: np.isnan(a) for n, a in incomplete.items()})
        return bool(np.isnan(evaluate(with_formulas([kept]), self._points[self._model.terms[0]])[0]))


def _support(model: ModelParts, division: Division, name: str, imputation: Imputation) -> Support:
    """As much of the family's support as no parameter moves."""
    if imputation.parameter in (*model.params, *model.data_names):
        raise ModelError(f"The missing values of `{name}` are sampled as `{imputation.parameter}`. Rename yours.")
    is_gap = np.isnan(model.data[name])
    low, high, kinds = np.full(is_gap.size, np.nan), np.full(is_gap.size, np.nan), set()
    for factor in division.of(name):
        if factor.rows_meeting(is_gap).size:
            family = family_of(factor)
            kinds.add("censored" if isinstance(family, Censored) or family.is_tail else family.support.kind)
            low[factor.elements], high[factor.elements] = fixed_bounds(model, factor)
    low, high = low[imputation.places], high[imputation.places]
    if np.isnan(low).any():
        place = np.unravel_index(imputation.places[np.isnan(low)][0], is_gap.shape)
        raise ModelError(
            f"data[{name!r}] is missing at {list(map(int, place))}, which has no factor but which other terms read. "
            "Give that element a density too, or drop it."
        )
    if kinds == {"circle"}:
        return Periodic(-np.pi, np.pi, len(low))
    if kinds == {"integer"}:
        return Integer(low, high, len(low))
    if kinds == {"real"}:
        return Interval(low, high, len(low))
    raise ModelError(f"The missing values of `{name}` cannot be sampled under its family. Drop or fill those rows.")


def fixed_bounds(model: ModelParts, factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """For each of its elements. A bound that differs between two points is taken to be infinite."""
    own, nodes, found = factor.elements.shape[1:], with_formulas(list(factor.parameters.values())), []
    for values, _ in zip(model.space.scatter(np.random.default_rng(0)), range(2), strict=False):
        parameters = dict(zip(factor.parameters, evaluate(nodes, model.data | model.space.views(values)), strict=True))
        bounds = family_of(factor).variate_bounds(parameters)
        found.append([np.broadcast_to(end, factor.node.shape + own).reshape(-1, *own)[factor.rows] for end in bounds])
    (low, high), (other_low, other_high) = found
    return np.where(low == other_low, low, -np.inf), np.where(high == other_high, high, np.inf)
