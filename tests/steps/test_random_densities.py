"""Whatever the graph is taken to prove, differences of the density must confirm."""

import pytest

from mcmc_engine.model.steps.derivation import Derivation
from mcmc_engine.model.steps.subject import Heat
from tests.steps.random_densities import random_model


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_no_derived_step_is_refuted(first):
    names = set()
    for seed in range(first, first + 10):
        model, source = random_model(seed)
        derivation = Derivation.of(model, list(Heat)[seed % len(Heat)])
        names |= {step.name for step in derivation.steps(tuple(model.params))}
        assert not derivation.refuted, source
    assert len(names) >= 4
