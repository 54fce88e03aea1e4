"""Checks all that the families in `nakagami.py` should give. It runs on a copy of the package that has that file."""

import numpy as np
from scipy import stats

from mcmc_engine import logpdf
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import NUMBA, TRACED, Policy
from mcmc_engine.direct.frozen import as_proposal
from mcmc_engine.model.rng import Rng
from tests.random.fit import assert_follows

X = np.array([-1.0, 0.1, 1.0, 2.5, 6.0])
EXACT = stats.nakagami(1.5, scale=2)


def on_route(function, route, seed=0):
    def arguments():
        return {"x": X, "m": np.array(1.5), "rng": Rng.seeded(seed)}

    compiled = Compiled(function, "f", [arguments()], policy=Policy((route,)))
    (found,) = compiled.new_outputs()
    compiled.bind(arguments(), [found])()
    assert compiled.route == route
    return found


def check_logpdf():
    np.testing.assert_allclose(logpdf.nakagami(X, 1.5, omega=4), EXACT.logpdf(X))
    for route in (TRACED, NUMBA):
        np.testing.assert_allclose(on_route(lambda x, m: logpdf.nakagami(x, m, omega=4), route), EXACT.logpdf(X))


def check_rng():
    assert_follows(Rng.seeded(1).nakagami(1.5, omega=4, size=10**6), EXACT)
    for route in (TRACED, NUMBA):
        found = on_route(lambda rng, m: rng.nakagami(m, omega=4, size=5), route, seed=1)
        np.testing.assert_array_equal(found, Rng.seeded(1).nakagami(1.5, 4, 5))


def check_scipys_name():
    for function in (
        lambda x, m: stats.nakagami.logpdf(x, m, scale=2),
        lambda x, m: stats.nakagami(m, 0, 2).logpdf(x),
        lambda x: EXACT.logpdf(x),
    ):
        np.testing.assert_allclose(on_route(function, TRACED), EXACT.logpdf(X))
    np.testing.assert_allclose(
        on_route(lambda x, m: stats.planck.logpmf(x, m, loc=1), TRACED), stats.planck.logpmf(X, 1.5, loc=1)
    )


def check_proposal(exact, method):
    proposal = as_proposal(exact)
    assert proposal._kernel is not None
    assert_follows(proposal.draw(10**6, seed=1), exact)
    for evaluations in (0, 10**7):  # In NumPy, and compiled.
        points, found = proposal.sampler(evaluations)(Rng.seeded(1), 1000)
        np.testing.assert_allclose(found, getattr(exact, method)(points), atol=1e-10)


if __name__ == "__main__":
    check_logpdf()
    check_rng()
    check_scipys_name()
    check_proposal(stats.nakagami(1.5, 1, 2), "logpdf")
    check_proposal(stats.planck(0.4, loc=3), "logpmf")
