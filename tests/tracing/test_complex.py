"""Complex arithmetic in traced functions, against NumPy's values and their finite differences."""

import cmath

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmc_engine as mc
from mcmc_engine.compiler.graph.evaluation import evaluate
from tests.exact import assert_mean

A, B = np.array([0.7, -1.3, -0.4, 1.6]), np.array([0.5, 0.8, -1.2, -0.3])  # One in each quadrant.
W = np.array([1 + 2j, -0.5 + 0.3j, 2 - 1j, -0.7j])
M = np.array([[2 + 1j, 0.3, -1j, 0.1], [0.5j, 3, 1, 0], [1, -1 + 1j, 4j, 0.2], [0, 1j, 0.4, -3]])
T = np.array([0.0, 0.5, 1.5, 4.0])
UNIT, SERIES = 2 + 1j, pd.Series(W)


def weighed(*results):
    """One real number that depends on each part of each element in its own way."""
    total = 0.0
    for result in results:
        flat = np.ravel(result)
        weights = np.cos(1.0 + np.arange(flat.size))
        total = total + np.sum(weights * flat.real) + np.sum(weights**3 * flat.imag) + 0.1 * flat.size
    return total


def assigned(z, a):
    out = np.zeros((2, 4), dtype=complex)
    row = out[0]
    row += z
    out[1, ::2] = a[:2]
    out[1, 1] = 2j
    out.imag[1, 3] = a[3]
    out *= z
    out[out.real > 1] = 1j
    np.fill_diagonal(out, z[0])
    np.add.at(row, [3, 3], z[1])
    return out, row


def results_share_no_memory(z, a):
    real = a.copy()
    results = [z + 1.0, z.conj(), +z, z**1, real + 0j, real.astype(complex), np.asarray(real, complex), z.copy()]
    for result in results:
        result[0] = 5 - 7j
    return z, real, *results


def data_that_are_written_to(z, a):
    fixed, phases = T.astype(complex), np.exp(1j * T)
    fixed[1], phases[2:][0] = z[0], a[1]
    np.reshape(phases, (2, 2))[0, 0] = z[3]
    return fixed, phases


def branches(z, a):
    if abs(z[0]) > 0.5 and z[1] != 0 and np.iscomplexobj(z) and isinstance(z[0], complex):
        return z**2, a.imag, a.conj(), np.angle(a)
    return z, a, a, a


UNARY = "exp expm1 exp2 log log1p log2 log10 sqrt square reciprocal conj abs angle real imag negative"
TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
ELEMENTWISE = [getattr(np, name) for name in [*UNARY.split(), *TRIGONOMETRIC, *(f"arc{n}" for n in TRIGONOMETRIC)]]
IN_CMATH = [getattr(cmath, name) for name in ["exp", "log", "log10", "sqrt", "phase", "sin", "tanh", "acos", "atanh"]]
CASES = {
    "operators": lambda z, a: (z * W - a / z, W / z + UNIT, 2 - z / a, z / 3, (a > 0) * z, z * [1, 2, 3, 4j]),
    "powers": lambda z, a: (z**3, z**-2, z**0, z**0.5, z**1.7, z**W, 2**z, a**UNIT, (1j * T) ** (a[0] + 1), z**a),
    "elementwise": lambda z, a: [function(z) for function in ELEMENTWISE],
    "cmath": lambda z, a: [f(z[1]) + f(a[0]) for f in IN_CMATH] + [cmath.sqrt(a[1]), cmath.log(z[0], 3)],
    "scalars": lambda z, a: (
        *(complex(a[0], a[1]), complex(z[0], 2), float(a[0]) * 1j, np.complex128(a[2]), z[0].conjugate()),
        *(cmath.rect(a[0], a[1]), *cmath.polar(z[2]), z.item(1), sum(z), np.angle(z, deg=True)),
    ),
    "on the cut": lambda z, a: (np.sqrt(a + 0j), np.log(a + 0j), np.sqrt(np.conj(a + 0j)), np.sqrt(1j * T * a[0])),
    "below the cut": lambda z, a: (np.sqrt(1 / (a + 0j)), np.log(-(a + 0j)), np.arcsin(2 * a + 0j), (a + 0j) ** 0.3),
    "held otherwise": lambda z, a: (np.asarray(a * SERIES), z * W.astype(np.complex64), np.asfortranarray(M).T @ z),
    "reductions": lambda z, a: (
        *(z.sum(), (M * z).mean(axis=0), np.cumsum(z), np.diff(z), np.trace(M * z), np.trapezoid(z, T), z.std()),
        *(z[:3].prod(), np.prod(M + z, axis=1, keepdims=True), np.cumprod(z), np.cumprod(M + z, 1), np.linalg.norm(z)),
    ),
    "products": lambda z, a: (
        *(M @ z, a @ M, z.dot(z), np.vdot(z, W), np.outer(z, a), np.kron(z, W), np.convolve(z, W)),
        *(np.einsum("i,ij,j", z.conj(), M, z), np.polyval(a, 1j * T), np.polyval(z, z[0]), np.subtract.outer(z, a)),
    ),
    "more products": lambda z, a: (np.linalg.multi_dot([M, M + z, z]), np.tensordot(M * z, M, 1), np.inner(z, W)),
    "linear algebra": lambda z, a: (
        *(np.linalg.solve(M + np.diag(z), a), np.linalg.solve(np.eye(4) + np.diag(a**2), M)),
        *(np.linalg.inv(M + z), np.linalg.matrix_power((M + z) / 4, 3), np.linalg.inv(np.stack([M * z, M + z]))),
    ),
    "moves": lambda z, a: (
        *(z[::-1], z[[0, 0, 2]], z.reshape(2, 2).T, np.roll(z, 1), *np.split(z, 2), np.tile(z, 2), np.pad(z, 1)),
        *(np.stack([z, a]), np.concatenate([a, z, [1j]]), np.array([[z[0], 1], [a[1], 2j]]), np.append(a, 1j)),
        np.r_[0, z, z[::-1].conj()],
        *(np.where(a > 0, z, 1), np.where(T > 1, 1j, a), np.full(2, z[0]), np.ones_like(z), z[np.argmax(a)]),
        *(np.zeros_like(z, dtype=float), np.zeros_like(a, dtype="complex"), np.interp(a, T - 2, W), np.isfinite(z)),
    ),
    "any function of data": lambda z, a: (
        z * np.sort(np.linalg.eig(M)[0]),
        a * np.round(W).tolist()[0],
        W.argmax() * z,
    ),
    "assignment": assigned,
    "memory": results_share_no_memory,
    "data that are written to": data_that_are_written_to,
    "branches": branches,
}


@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(subject, case):
    function = CASES[case]
    subject(lambda a, b: weighed(*function(a + 1j * b, a)), {"a": A, "b": B}).check()


@pytest.fixture(scope="module")
def graphs(subject):
    def parts(function):
        return lambda a, b: np.array([function(a + 1j * b).real, function(a + 1j * b).imag])

    return {f: subject(parts(f), {"a": 0.3, "b": 0.4}).compiled.traced.results for f in ELEMENTWISE}


SIGNED = st.builds(lambda sign, power: sign * 10.0**power, st.sampled_from([-1, 1]), st.floats(-12, 2.5))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SIGNED, SIGNED)
def test_formulas_keep_their_digits(graphs, a, b):
    for function, graph in graphs.items():
        with np.errstate(all="ignore"):
            found = complex(*evaluate(graph, {"a": np.array(a), "b": np.array(b)})[0])
        expected = function(complex(a, b))
        rounding = 1e-15 if "log" in function.__name__ else 0  # Of a size near 1, whose logarithm is small.
        assert abs(found - expected) <= 1e-12 * abs(expected) + rounding, function


@pytest.mark.parametrize("size", [1e-300, 1e-200, 1e-100, 1e100, 1e200, 1e300])
def test_huge_and_tiny_numbers_stay_in_range(subject, size):
    def function(a):
        z = a * (3 + 4j)
        results = np.array([z / z.conjugate(), 1 / z, np.sqrt(z), abs(z), np.log(z), np.tanh(z.real + 1j)])
        return np.concatenate([results.real, results.imag])

    item = subject(function, {"a": 1.0})
    assert item.traced
    np.testing.assert_allclose(item.value(a=size), item.python(a=size), rtol=1e-13)


def test_a_power_of_zero_has_a_finite_gradient(subject):
    item = subject(lambda a, b: np.sum(np.abs((a + 1j * b) * T) ** 2), {"a": 1.0, "b": 2.0})
    np.testing.assert_allclose(item.gradient(a=0.0, b=0.0), 0)
    item.check()


def test_a_phase_costs_no_exponential():
    model = mc.Model(lambda a: np.exp(1j * a * T).sum().imag, params={"a": mc.Real()})
    assert "sin" in model.source and "exp" not in model.source


def writes_to_a_global(a):
    W[0] = W[0] + 0 * a
    return -(a**2)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda a: np.linalg.eigvals(M * a).real.sum(), "`eigvals` of a complex value"),
        (lambda a: abs(np.sum((W * a).astype(np.complex64))), "complex64"),
        (writes_to_a_global, "outlives the call"),
    ],
)
def test_what_cannot_be_traced_says_why(subject, function, reason):
    item = subject(function, {"a": 1.0}, policy=mc.compiler.policy.WITHOUT_NUMBA)
    assert not item.traced and reason in str(item.compiled.obstacles[0])


def test_nuts_fits_complex_data():
    phases = np.exp(1j * np.linspace(0, 5, 30))
    y = (1 + 2j) * phases + np.random.default_rng(0).normal(size=(30, 2)) @ [1, 1j]

    def density(a, b, phases, y):
        return -0.5 * np.sum(np.abs(y - complex(a, b) * phases) ** 2)

    model = mc.Model(density, params={"a": mc.Real(), "b": mc.Real()}, data={"phases": phases, "y": list(y)})
    posterior, exact = mc.sample(model, seed=1).posterior, np.mean(y * phases.conj())
    assert posterior.attrs["method"] == "NUTS"
    assert_mean(posterior["a"].values, exact.real)
    assert_mean((posterior["b"].values - exact.imag) ** 2, 1 / 30)
