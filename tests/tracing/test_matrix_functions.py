"""The matrix exponential, QR factors and banded matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

import mcmc_engine as mc

RNG = np.random.default_rng(0)
BAND = RNG.normal(size=(4, 12)) / 2


def weighed(*arrays):
    return sum(np.sum(np.cos(np.arange(np.size(item))).reshape(np.shape(item)) * item) for item in arrays)


def definite(band, lower):
    return band + 5 * (np.arange(len(band)) == (0 if lower else len(band) - 1))[:, None]


def banded(band, v):
    many, results = np.outer(v, [1.0, -2.0]) + BAND[:2].T, []
    for below in (0, 1, 3):
        results.append(linalg.solve_banded((below, 3 - below), band + 3 * (np.arange(4) == 3 - below)[:, None], many))
    results.append(linalg.solve_banded((1, 1), band[:3] + np.array([[3], [0], [3]]), v))  # It must pivot.
    for lower in (True, False):
        factor = linalg.cholesky_banded(definite(band, lower), lower=lower)
        solved = linalg.solveh_banded(definite(band[:2], lower), v, lower=lower)
        results += [factor, solved, linalg.cho_solve_banded((factor, lower), many)]
    return weighed(*results)


def in_a_scan(m, band, v):
    def step(state, time):
        moved = linalg.expm(time * m[:3, :3] * state[0]) @ state[:3]
        q, r = np.linalg.qr(m[:, :3] + moved)
        varying = linalg.solveh_banded(definite(band * state, False), state)
        fixed = linalg.solve_banded((2, 1), band + 3 * (np.arange(4) == 1)[:, None], state)
        return np.tanh(varying + fixed + q[0, 1] + r[1, 2]), moved

    return weighed(*mc.scan(step, v, np.linspace(0.1, 1, 5)))


CASES = {
    "expm": lambda m, big: weighed(
        *map(linalg.expm, (m[:1, :1], m[:2, :2], 3 * m, 0 * m + np.eye(5), np.stack([m, m.T]), big / 3))
    ),
    "qr": lambda m, big: weighed(
        *np.linalg.qr(m),
        *np.linalg.qr(big[:, :18]),
        *np.linalg.qr(m[:3]),
        *np.linalg.qr(np.stack([m, m.T])[..., :3], "complete"),
        np.linalg.qr(m[:, :2], mode="r"),
    ),
    "scipy's qr": lambda m: weighed(
        *linalg.qr(m[:, :3]), *linalg.qr(m[:, :2], mode="economic"), *linalg.qr(m[:, 1:], mode="r")
    ),
    "banded": banded,
    "scan": in_a_scan,
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(subject, name):
    rng = np.random.default_rng(1)
    point = {"m": rng.normal(size=(5, 5)) / 2, "big": rng.normal(size=(20, 20)), "band": BAND, "v": rng.normal(size=12)}
    subject(CASES[name], point).check()


@pytest.fixture(scope="module")
def exponential(subject):
    return subject(lambda m: linalg.expm(m), {"m": np.eye(4)})


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(-8, 4))
def test_expm_of_a_generator_at_any_scale(exponential, seed, exponent):
    rates = np.random.default_rng(seed).exponential(size=(4, 4)) * 10**exponent
    generator = rates - np.diag(rates.sum(axis=1))
    assert exponential.traced
    np.testing.assert_allclose(exponential.value(m=generator), linalg.expm(generator), rtol=1e-10)


def test_expm_keeps_its_digits_beside_a_huge_entry(exponential):
    matrix = np.diag([1.0, -1.0, 0.0, 0.0])
    matrix[0, 1] = 1e15
    found = exponential.value(m=matrix)
    np.testing.assert_allclose([found[0, 0], found[0, 1], found[1, 1]], [np.e, 1e15 * np.sinh(1), 1 / np.e], rtol=1e-12)


def test_a_failure_gives_nan(subject, exponential):
    def results(band):
        solved = linalg.solve_banded((1, 0), band, np.ones(4)), linalg.solveh_banded(band, np.ones(4), lower=True)
        return np.array([*solved, linalg.cholesky_banded(band, lower=True)[0]])

    item, qr = (
        subject(results, {"band": [[3.0] * 4, [1.0] * 4]}),
        subject(lambda m: np.linalg.qr(m).Q, {"m": np.eye(4)}),
    )
    assert item.traced and qr.traced
    assert np.isnan(item.value(band=-np.ones((2, 4)))).all(axis=1).tolist() == [False, True, True]
    for entry in (0.0, np.nan, np.inf):
        assert np.isnan(item.value(band=np.full((2, 4), entry))).all()
    for entry in (np.nan, np.inf):
        assert np.isnan([other.value(m=np.full((4, 4), entry)) for other in (exponential, qr)]).all()
    assert not np.isfinite(exponential.value(m=np.full((4, 4), 1e308))).any()


def test_a_long_band_needs_no_square_array():
    length = 100_000
    band = np.array([[-1.0], [2.0]]) * np.ones(length)
    model = mc.Model(
        lambda s: np.sum(linalg.solveh_banded(band + [[0], [1]] * s[None], np.ones(length))),
        params={"s": mc.Positive()},
    )
    assert np.isclose(model.gradient(s=2.0)["s"], -length / 4, rtol=1e-4)
