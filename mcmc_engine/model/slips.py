"""Common slips that show in a model's factors, each put in a sentence."""

from collections.abc import Iterator

import numpy as np

from mcmc_engine.compiler.passes.factors import repeated_priors
from mcmc_engine.distributions.family import Family
from mcmc_engine.model.columns import listed
from mcmc_engine.model.missing import fixed_bounds
from mcmc_engine.model.parts import ModelParts


def repeated_prior_notices(model: ModelParts) -> Iterator[str]:
    """A prior that is added to each row before the sum is as much narrower, and the chains converge on that."""
    structure = model.structure
    without_factor = model.params.keys() - {factor.variable for factor in structure.factors}
    row_counts = {factor.node.size for factor in structure.factors if factor.is_observed} - {1}
    if without_factor and row_counts:
        for label, total in structure.totals.items():
            for name, count in repeated_priors(total, without_factor, row_counts).items():
                yield (
                    f"{label} counts the prior of `{name}` {count:,} times, once for each row of the data. Sum the "
                    "rows first and then add the prior, as in `prior + logpdf.normal(y, mu, sigma).sum()`."
                )


@np.errstate(all="ignore")
def impossible_outcome(model: ModelParts) -> str:
    """A sentence about an observed value that its family never gives, whatever the parameters, if there is one."""
    for factor in model.structure.factors:
        if not (factor.is_observed and isinstance(factor.density, Family)):
            continue
        name, places = factor.variable, factor.elements.ravel()
        values = model.data[name].ravel()[places].astype(float)
        low, high = map(np.ravel, fixed_bounds(model, factor))
        is_fraction = (values % 1 > 0) & (factor.density.support.kind == "integer")
        is_impossible = is_fraction | (values < low) | (values > high)
        if is_impossible.any():
            first, coding = is_impossible.argmax(), model.labels.coding
            place = list(map(int, np.unravel_index(places[first], model.data[name].shape)))
            remedy = "Count categories from 0, and mark a missing value with NaN."
            if name in coding.axis_of:
                remedy = f"That is a code, from 0, for its labels {listed(coding.labels[coding.axis_of[name]])}."
            family = factor.density.family
            return f"data[{name!r}] holds {values[first]:g} at {place}, which its {family} never gives. {remedy}"
    return ""
