"""A user's annotations change nothing, though from Python 3.14 they are code that runs when they are read."""

import sys

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import direct
from mcmc_engine.compiler.functions.fingerprint import bytecode, digest, syntax

lazy = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")


@lazy
@pytest.mark.parametrize("jit", [True, False])
def test_annotations_may_name_what_only_a_type_checker_imports(jit):
    class Prior:
        scale: Array = 2.0  # noqa: F821

        def at(self, x: Array):  # noqa: F821
            return -0.5 * (x / self.scale) ** 2

    def half(x: Array, by=2.0):  # noqa: F821
        return x / by

    halved = mc.with_pullback(half, lambda adjoint, result, x, by: adjoint / 2)

    def density(x: Array, prior):  # noqa: F821
        return prior.at(x) + halved(x, by=2.0)

    model = mc.Model(density, params={"x": mc.Real()}, data={"prior": Prior()}, jit=jit)
    assert model.log_density(x=4.0) == 0


@lazy
def test_so_may_those_of_a_function_that_is_called_by_position():
    def density(x: Array):  # noqa: F821
        return -0.5 * x**2

    drawn, expected = (direct.rejection(f, stats.t(3), 50, seed=1) for f in (density, lambda x: -0.5 * x**2))
    np.testing.assert_array_equal(drawn.draws, expected.draws)


@pytest.mark.parametrize("spell", [bytecode, syntax])
def test_the_digest_of_a_class_leaves_them_out(spell):
    class Annotated:
        scale: float = 2.0

    class Bare:
        scale = 2.0

    assert digest(Annotated(), spell) == digest(Bare(), spell)
