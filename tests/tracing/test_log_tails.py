"""The tails of each family of one number are the sums or integrals of its density."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from mcmc_engine.distributions.families import FAMILIES
from tests.logpdf.test_families import INTEGERS, MEAN, REALS, SHARES

COUNTS = np.arange(3000.0)
FAR = [
    ("bernoulli_logit", {"eta": -900.0}),
    *(("binomial_logit", {"n": 40, "eta": eta}) for eta in (-900.0, 50.0, 900.0)),
    *(("poisson_log", {"eta": eta}) for eta in (-900.0, 7.0)),
    ("negative_binomial", {"mu": 3.0, "phi": np.inf}),
    ("categorical", {"p": np.array([1e-200, 0.0, 1.0, 1e-30])}),
    ("categorical_logit", {"eta": np.array([-900.0, -np.inf, 900.0, 850.0])}),
    *((name, {"eta": eta, "cutpoints": np.sort(MEAN)}) for name in INTEGERS if "ordered" in name for eta in (-45, 45)),
    *(("beta_binomial", {"n": 2000, "a": a, "b": b}) for a, b in [(1e-100, 1e-90), (900.0, 1e12), (4e3, 2e3)]),
    *(("zero_inflated_poisson", {"rate": 1000.0, "p_extra_zero": p}) for p in (0.0, 1e-200, 1 - 1e-12)),
    *(("hurdle_poisson", {"rate": rate, "p_zero": p}) for rate in (1e-100, 0.5, 1000.0) for p in (0.0, 1e-9)),
    *(("hurdle_negative_binomial", {"mu": mu, "phi": phi, "p_zero": 0.0}) for mu, phi in [(1e-9, 1e-9), (900, 1e4)]),
]


@pytest.mark.parametrize(("name", "parameters"), [*INTEGERS.items(), *FAR])
def test_tails_of_counts_are_sums(name, parameters):
    family = FAMILIES[name]
    masses, places = family.logpdf(COUNTS, **parameters), [0, 1, 2, 5, 39, 300, 1400]
    sums = np.array([[special.logsumexp(masses[: k + 1]), special.logsumexp(masses[k + 1 :])] for k in places]).T
    with np.errstate(all="ignore"):
        exact = np.where(sums > sums[::-1], np.log1p(-np.exp(sums[::-1])), sums)
    np.testing.assert_allclose(family.log_tails(np.array(places) + 0.5, parameters), exact, rtol=1e-9, atol=1e-250)
    found = np.transpose(family.log_tails(np.array([-np.inf, -1, np.inf, np.nan]), parameters))
    np.testing.assert_array_equal(found, [[-np.inf, 0], [-np.inf, 0], [0, -np.inf], [np.nan, np.nan]])


def test_gradients_at_the_ends_of_the_support(subject):
    names = [name for name in INTEGERS if name not in ("bernoulli", "binomial", "poisson", "geometric")]
    examples = {name: (REALS | INTEGERS)[name] for name in [*names, "normal_mixture"]}
    slots = [(name, key) for name, example in examples.items() for key in example if key != "n"]
    edges = np.array([-np.inf, 0, 1, 4, np.inf])

    def function(shifts, edges):
        total = 0
        for name, example in examples.items():
            moved = {
                key: example[key] * np.exp(shifts[i] * (1 + example[key]))
                for i, (owner, key) in enumerate(slots)
                if owner == name
            }
            moved |= {key: moved[key] / moved[key].sum() for key in ("p", "weights") if example.get(key) is SHARES}
            lower, upper = FAMILIES[name].log_tails(edges, example | moved)
            total += lower[1:].sum() + np.exp(upper).sum()
        return total

    function.__module__ = "mcmc_engine"  # As the engine's own code, which runs outside the sandbox.
    subject(function, {"shifts": np.zeros(len(slots))}, {"edges": edges}).check()


def test_tails_of_a_mixture():
    parameters = {"weights": SHARES, "mu": MEAN, "sigma": 0.5}
    for x in (-300.0, -1.0, 9.0):
        with mp.workdps(150):
            sides = [
                sum(mp.mpf(str(w)) * mp.ncdf(sign * (x - m) / 0.5) for w, m in zip(SHARES, MEAN, strict=True))
                for sign in (1, -1)
            ]
            exact = [float(mp.log(side)) for side in sides]
        np.testing.assert_allclose(FAMILIES["normal_mixture"].log_tails(x, parameters), exact, 1e-12, 1e-140)


SIGNED = st.builds(lambda sign, power: sign * 10**power, st.sampled_from([-1, 1]), st.floats(-9, 3))


@given(x=SIGNED, alpha=SIGNED.map(lambda value: 30 * value))
def test_the_smaller_tail_of_a_skew_normal_is_the_integral_of_its_density(x, alpha):
    family, parameters = FAMILIES["skew_normal"], {"loc": 0.0, "scale": 1.0, "alpha": alpha}
    tails = family.log_tails(x, parameters)
    side = int(tails[1] < tails[0])
    sign = 2 * side - 1
    steps = np.geomspace(1e-13, 100, 31)
    edges = np.unique(np.concatenate([[0], steps, np.maximum(-sign * x + np.append(steps, -steps), 0)]))
    parts = integrate.tanhsinh(lambda t: family.logpdf(x + sign * t, **parameters), edges[:-1], edges[1:], log=True)
    assert tails[side] == pytest.approx(special.logsumexp(parts.integral.real), rel=1e-10)
