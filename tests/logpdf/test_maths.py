import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special as reference

from mcmc_kernels.maths import special, vectorised

EDGES = [
    0.0,
    -0.0,
    1,
    -1,
    5e-324,
    2e-308,
    1e-17,
    709.78,
    709.79,
    -708.5,
    -745.1,
    -745.2,
    1e308,
    np.inf,
    -np.inf,
    np.nan,
]
ELEMENTARY = {
    "vector_exp": np.exp,
    "vector_log": np.log,
    "vector_log1p": np.log1p,
    "decay": lambda x: np.exp(-np.abs(x)),
}


def assert_within_two_ulp(found, expected):
    with np.errstate(all="ignore"):
        close = np.abs(found - expected) <= 2 * np.spacing(np.abs(expected))
    assert (close | (found == expected) | (np.isnan(found) & np.isnan(expected))).all()


@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions_in_a_loop(name):
    function, rng = getattr(vectorised, name), np.random.default_rng(0)

    @numba.njit
    def mapped(x):
        for k in range(len(x)):
            x[k] = function(x[k])
        return x

    any_bits = rng.integers(-(2**63), 2**63 - 1, 10**5).view(float)
    x = np.concatenate([EDGES, any_bits, rng.uniform(-750, 750, 10**5), rng.uniform(-2, 2, 10**5)])
    with np.errstate(all="ignore"):
        assert_within_two_ulp(mapped(x.copy()), ELEMENTARY[name](x))


@given(st.floats(), st.sampled_from(list(ELEMENTARY)))
def test_elementary_functions_of_any_float(x, name):
    with np.errstate(all="ignore"):
        assert_within_two_ulp(getattr(vectorised, name)(x), ELEMENTARY[name](np.float64(x)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, getattr(reference, name)) for name in ("gammaln", "digamma", "log_ndtr", "i0e", "i1e")),
        ("trigamma", lambda x: reference.polygamma(1, x)),
        ("log_ndtr_slope", lambda x: np.sqrt(2 / np.pi) / reference.erfcx(-x / np.sqrt(2))),
    ],
)
def test_special_functions(name, expected):
    x = np.concatenate([np.geomspace(1e-150, 1e150, 301), np.arange(-60, 60, 0.37) + 0.003, [np.nan]])
    found = [getattr(special, name)(value) for value in x]
    np.testing.assert_allclose(found, expected(x), rtol=1e-12, atol=2e-14)
