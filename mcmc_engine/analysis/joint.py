"""The density as a graph in which the outcomes are inputs too, so that it shows which of them read which."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.graph.leaves import known
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.censoring import Censored
from mcmc_engine.errors import ModelError
from mcmc_engine.model.division import Division, family_of
from mcmc_engine.model.gaps import with_stand_ins
from mcmc_engine.model.model import Model
from mcmc_engine.model.retracing import retraced
from mcmc_engine.model.structure import Structure


def is_discrete(factors: Sequence[Factor]) -> bool:
    return all(family_of(factor).support.kind == "integer" for factor in factors)


def exact_elements(factors: Sequence[Factor], shape: tuple[int, ...]) -> np.ndarray:
    """False where other data, and not its own value, say that an element is censored."""
    is_exact = np.ones(shape, bool)
    for factor in factors:
        if factor.density.is_tail:
            np.put(is_exact, factor.elements, False)
        elif isinstance(factor.density, Censored) and "event" in factor.parameters:
            event = known(factor.parameters["event"])
            if event is not None:
                np.put(is_exact, factor.elements, np.broadcast_to(event, factor.node.shape).flat[factor.rows])
    return is_exact


def advice_to_draw(model: Model, outcome: str, reason: str, call: str) -> ModelError:
    """`call` shows how the function is passed."""
    terms = [term for term in model.written.values() if outcome in term.names and term.label != "derived"]
    names = dict.fromkeys(name for term in terms or model.terms for name in term.names if name != outcome)
    taken = ", ".join(["rng", *(name for name in names if name.isidentifier())])
    return ModelError(
        f"`{outcome}` cannot be drawn from the density, since {reason}. Write its density as one call of `logpdf` on "
        "the data, with `logpdf.censored` or `logpdf.truncated` for any limits, or pass a function that draws it:\n\n"
        f"    def draw({taken}):\n"
        f"        return {{{outcome!r}: rng.normal(...)}}\n\n    {call}"
    )


def drawable_outcomes(model: Model, call: str) -> list[str]:
    """All of them, or else an error that names the first that has no factor."""
    division = model.division
    for key, term in model.likelihoods.items():
        if key not in model.data and not any(item.is_observed for item in division.in_term(term.label)):
            raise advice_to_draw(model, likely_outcome(model, term), why_no_factor(term), call)
    for name in model.outcomes:
        if doubt := division.doubt(name):
            own = model.likelihoods.get(name)
            raise advice_to_draw(model, name, why_no_factor(own) if own and not own.traced else doubt, call)
    return model.outcomes


def likely_outcome(model: Model, term: Compiled | None) -> str:
    """For a message, where no factor shows it: `y`, or else the last of the longest arrays that the term takes."""
    names = [name for name in reversed(term.names if term else []) if name in model.data]
    return max(names, key=lambda name: (name == "y", model.data[name].shape[:1], -model.data[name].ndim), default="y")


def why_no_factor(term: Compiled) -> str:
    return "it has no factor" if term.traced else f"{term.label} is not traced, so its factors cannot be seen"


def traced_terms(
    model: Model, labels: Collection[str], data: Mapping[str, np.ndarray], varying: Collection[str]
) -> list[Compiled]:
    """These terms of a model that need not be compiled, with these arrays in place of its own."""

    functions = {label: model.term_for(label) for label in labels}
    for label, function in functions.items():
        model.check_codes(function, label, next(model.examples()))
    return [retraced(model, function, label, data, varying) for label, function in functions.items()]


def stand_ins(fitted: Model, model: Model, outcomes: Sequence[str]) -> dict[str, np.ndarray]:
    """The model's outcomes with a harmless value in each gap, in the type in which functions will get their draws."""
    arrays = {}
    for name in outcomes:
        own, known = model.data[name], fitted.data[name]
        filling = with_stand_ins(np.append(known, np.nan))[-1]
        dtype = known.dtype if is_discrete(fitted.division.of(name)) else float
        arrays[name] = np.where(np.isnan(own), filling, own).astype(dtype)
    return arrays


def joint_division(
    fitted: Model, model: Model, outcomes: Mapping[str, np.ndarray], labels: Collection[str]
) -> Division:
    """That of `model`, which is `fitted` with perhaps other data, in those of these terms that are traced."""
    labels = [label for label in labels if fitted.written[label].traced]

    def division_of(terms: list[Compiled]) -> Division:
        return Structure(model.space, terms, model.data, fitted.division.base).division

    terms = traced_terms(model, labels, outcomes, outcomes)
    if all(term.traced for term in terms):
        return division_of(terms)
    # A term needs an outcome's values, as `y.max() + 1` does for a length. That will do if no factor reads them.
    rolled = {name: np.roll(array, 1) for name, array in outcomes.items()}
    first, second = (division_of(traced_terms(model, labels, arrays, ())) for arrays in (outcomes, rolled))
    if _laws(first) != _laws(second):
        obstacle = next(term.obstacles[0] for term in terms if not term.traced)
        raise ModelError(
            f"The density cannot be traced while its outcomes vary, since {obstacle}. Rewrite that line, or pass a "
            "function that draws the outcomes."
        )
    return first


def require_factors(fitted: Model, joint: Division, outcomes: Collection[str], call: str) -> None:
    for name in outcomes:
        if not joint.of(name):
            raise advice_to_draw(fitted, name, "its own values decide which terms it has", call)


def _laws(division: Division) -> list[object]:
    return [(item.density, item.parameters, item.elements.tobytes()) for item in division.factors]
