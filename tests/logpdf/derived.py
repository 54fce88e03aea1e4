"""What the tests of censoring, truncation and mixtures share."""

import numpy as np

from mcmc_engine import logcdf
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.passes.factors import find_factors
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.logpdf.test_families import EXAMPLES
from tests.tracing.conftest import Subject

ORDERED = [name for name in logcdf.__all__ if FAMILIES[name].support.kind != "circle"]


def points_of(name):
    """Three values in the bulk of the family's example."""
    draws = FAMILIES[name].draw_variate(Rng.seeded(1), (200,), EXAMPLES[name])
    return np.quantile(draws, [0.3, 0.6, 0.9], method="lower").astype(float)


def only_factor(subject: Subject):
    """The one factor of a traced function, and the values of its parameters at the subject's point."""
    (factor,) = find_factors(subject.compiled.traced.with_densities[0])
    values = evaluate(list(factor.parameters.values()), subject.point)
    return factor, dict(zip(factor.parameters, values, strict=True))
