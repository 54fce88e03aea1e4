"""Every form of NumPy that is traced: its value is NumPy's, and its gradient the finite difference."""

import dataclasses
import functools
import math
from collections import namedtuple

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy import array, zeros
from scipy import linalg, special, stats

from mcmc_engine.distributions import logpdf
from tests.tracing.forms import weighted

RNG = np.random.default_rng(1)
POINT = {
    "s": 0.6,
    "v": [0.3, -1.2, 0.8],
    "u": [0.25, 0.5, 0.75],
    "m": RNG.normal(size=(3, 3)) + 2 * np.eye(3),
    "w": RNG.normal(size=40),
    "k": 1,
    "z": [2, 0, -1, 1],
}
DATA = {"y": RNG.normal(size=40), "X": RNG.normal(size=(40, 3)), "g": RNG.integers(3, size=40), "n": 3}
TABLE = np.array([0.5, 1.5, 4.0])
COLUMN = pd.Series([1.0, 2.0, 4.0])
SETTINGS = {"scale": 2.0, "knots": [1.0, 2.0]}
PAIR = namedtuple("Pair", "a b")(TABLE, 3.0)
CONFIG = dataclasses.make_dataclass("Config", ["scale"], frozen=True)(TABLE)


@numba.njit
def jitted(x, power=2):
    out = np.empty(len(x))
    for i in numba.prange(len(x)):
        out[i] = math.sin(x[i]) ** power
    return out


def spd(m):
    return m @ m.T + np.eye(3)


def assigned(s, v, y):
    out = zeros((3, 4))
    row = out[1]
    out[0, :3] = v
    out[1][2] = s
    out[:, -1] += v * s
    row *= 2
    before = out.copy()
    out[2, [0, 1]] = y[:2]
    out.T[0] -= 1
    return [out, before, row]


def aliased(v):
    a = v * 2
    b, c = a, a[::-1]
    b += v**2
    np.exp(c, out=c)
    total = 0
    total += a.sum()
    return [a, total]


def masked(s, v, k):
    a = v.copy()
    a[a < 0] = s
    b = np.ones(3)
    b[k] = s**2
    counts = np.zeros(3, dtype=int)
    counts[0] = 7.9 * 1
    np.add.at(b, [0, 0, 2], v)
    square = np.eye(3)
    np.fill_diagonal(square, v)
    return [a, b, counts * s, square]


def imports(s):
    import math as m

    from scipy.special import expit

    return [m.exp(s), expit(s)]


def unpacked(v, m):
    a, b, c = v
    first, *_ = m
    return [a * b - c, first, sum(x**2 for x in v), sum(m), [p * q for p, q in zip(v, first, strict=True)]]


def elementwise(*functions):
    return lambda u: [function(u) for function in functions]


CASES = {
    "arithmetic": lambda s, v, u: [s + v, 1 - v, v * u, 2 / u, v / s, -v, +v, abs(v), v % 0.7, s // 0.25, v % -u],
    "powers": lambda s, v, u: [v**2, v**3, v**4, v**5, u**0.5, u**-0.5, v**-1, v**-2, u**s, 2**v, TABLE**s, v**0],
    "exponentials": elementwise(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt),
    "angles": elementwise(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.deg2rad, np.degrees),
    "hyperbolic": elementwise(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arctanh, lambda u: np.arccosh(1 + u)),
    "steps": lambda v: [v * f(v * 3) for f in (np.floor, np.ceil, np.trunc, np.rint, np.round, np.sign)],
    "binary": lambda v, u: [f(v, u) for f in (np.maximum, np.minimum, np.fmax, np.hypot, np.arctan2, np.logaddexp)],
    "special": elementwise(special.expit, special.log_expit, special.logit, special.erf, special.erfc, special.ndtr),
    "gamma": lambda v, u: [special.gammaln(v), special.gamma(v), special.digamma(v), special.betaln(u, 2 * u)],
    "more special": lambda v, u: [special.log_ndtr(30 * v), special.xlogy(v, u), special.xlog1py([0, 1, 2], u)],
    "bessel": lambda v: [special.i0e(30 * v), special.i1e(v), special.i0(v), special.i1(v), np.i0(v)],
    "math": lambda s: [math.exp(s), math.log(s, 3), math.lgamma(s), math.pow(s, 3), math.atan2(s, 2), math.pi * s],
    "builtins": lambda s, v: [max(s, v[0]), min(v), max(0, *v), float(s), int(3 * s) * s, pow(s, 2), math.floor(s)],
    "logic": lambda v, u: [v * ((v > 0) & (u <= 0.6)), v * ~(v == u), v * ((v < 0) ^ (u > 0.4)), v * np.isfinite(v)],
    "selection": lambda s, v, u: [np.where(v > 0, u, s), np.clip(v, -s, s), v.clip(min=0), np.heaviside(v, 0) * u],
    "sums": lambda m: [m.sum(), m.sum(0), np.sum(m, axis=-1, keepdims=True), m.mean(1), (m > 0).sum() * m[0, 0]],
    "extremes": lambda m: [m.max(), m.min(0), np.max(m, axis=1), m.prod(0), np.prod(m), m * np.all(m > -1, axis=0)],
    "moments": lambda m, u: [m.var(), m.std(0, ddof=1), np.average(m, 1, u), np.trace(m), np.linalg.norm(m, axis=1)],
    "running": lambda m, w: [m.cumsum(1), np.cumsum(w), np.cumprod(w[:7]), w.reshape(8, 5).cumsum(0), np.diff(w, 2)],
    "softmax": lambda m, u: [special.softmax(m, 1), special.log_softmax(u), special.logsumexp(m, 0, u[:, None])],
    "mixture": lambda v, u, y: [special.logsumexp(np.log(u) - (y[:, None] - v) ** 2, axis=1).sum()],
    "reduce": lambda m, v: [
        np.logaddexp.reduce(m, axis=1),
        np.subtract.outer(v, m[0]),
        special.logsumexp([v, m[1]], 0),
    ],
    "slices": lambda m, w, y, g, v: [w[3:20:2], w[::-1], m[..., 1], m[:, None], w[y > 0], v[g], m[g, g[::-1]], w[:0]],
    "shapes": lambda m, w: [m.T, m.ravel("F"), w.reshape(2, -1, 4).transpose(1, 0, 2), np.roll(w, 3), np.tile(m, 2)],
    "joins": lambda s, v, m: [np.concatenate([[0], v]), np.stack([v, v**2], 1), np.append(v, s), np.vstack([m, v])],
    "arrays": lambda s, v: [array([[s, 1], [v[0], s * s]]), np.full(2, s), np.r_[s, v], np.asarray(v), np.log([s, 2])],
    "triangles": lambda v, m: [np.diag(v), np.diag(m), np.tril(m, -1), np.triu(m), np.zeros_like(m) + np.ones_like(v)],
    "products": lambda v, m, X, w: [X @ v, w @ X, m @ m, v @ v, np.dot(X, m), v.dot(m), np.outer(v, w), X.T @ (X @ v)],
    "tensors": lambda v, m, X: [np.einsum("ni,ij,nj->n", X, m, X), np.einsum("ii", m), np.tensordot(m, m, ([0], [1]))],
    "groups": lambda w, g, v: [np.bincount(g, w, 4), np.take(v, g), np.repeat(v, [1, 2, 0]), np.polyval(v, w)],
    "eigh": lambda m, v: [
        *np.linalg.eigh(m),
        *np.linalg.eigh(m * v, UPLO="U"),
        np.linalg.eigh(np.stack([m, m @ m])).eigenvectors,
        np.linalg.eigvalsh(m.T),
        linalg.eigh(m, lower=False)[1] ** 2,
        linalg.eigvalsh(2 * m),
    ],
    "cholesky": lambda m, v: [np.linalg.cholesky(spd(m) + np.triu(m, 1)), linalg.cholesky(spd(m) + np.tril(m, -1))],
    "solve": lambda m, v: [
        np.linalg.solve(m[::-1], v),
        np.linalg.inv(m),
        np.linalg.det(m[::-1]),
        *np.linalg.slogdet(m),
    ],
    "triangular": lambda m, v: [
        linalg.solve_triangular(m, v, lower=True),
        scipy.linalg.solve_triangular(m, m.T, trans="T"),
        linalg.cho_solve(linalg.cho_factor(spd(m)), v),
        linalg.cho_solve((np.linalg.cholesky(spd(m)), True), m),
    ],
    "stacks": lambda m, v: [np.linalg.solve(np.stack([m, m.T]), v), np.stack([m, m**2]) @ m],
    "integers": lambda k, z, v, m, X: [v[k], m[z], m[1:, z], m[k, z], X[k] * v, TABLE[z] * v[0], v * (z[:3] // 2 + k)],
    "change point": lambda k, v, y, n: [np.where(np.arange(len(y)) < 9 * k, v[0], v[1]) * y, v[(k + 4) % n]],
    "work on data": lambda s, y, n: [s * np.sort(y)[:n], s * stats.norm.cdf(y), s * np.median(y), s * y.argmax()],
    "surroundings": lambda v: [COLUMN * v, v * SETTINGS["scale"] * SETTINGS["knots"][1], PAIR.a * v, CONFIG.scale / v],
    "helpers": lambda v: [jitted(v), functools.partial(jitted, power=3)(v), v * isinstance(v, np.ndarray) * v.ndim],
    "odds and ends": lambda s, v, m, w: [
        *(np.pad(v, 1), np.insert(v, 1, s), np.block([[m, m]]), np.kron(m, m[:2]), np.convolve(w, v, "same")),
        *(np.linspace(s, 2, 4), np.select([v < 0, v < 0.5], [v**2, s], 1), np.trapezoid(w, dx=s), np.nansum(v)),
        *(np.interp([-1, 0.5, 1.7, 5], [0, 1, 2], v), np.interp(v, [0, 0.5, 2], [1, 3, 2]), v[np.argmax(v)]),
        *(np.linalg.matrix_power(m, 3), np.vdot(v, v), special.beta(s, 2), s * np.allclose(v, v), np.sort(v)),
    ],
    "matrices": lambda v, m: [linalg.block_diag(m, v), linalg.toeplitz(v), np.linalg.multi_dot([v, m, m]), np.sinc(v)],
    "open ends": lambda s, v: [special.expit((np.concatenate([[-np.inf], v, [np.inf]]) - s) / s).sum(dtype=float)],
    "assigned": assigned,
    "aliased": aliased,
    "masked": masked,
    "imports": imports,
    "unpacked": unpacked,
    "continuous": lambda s, v, u: [
        *(f(v, s, u) for f in (logpdf.normal, logpdf.cauchy, logpdf.laplace, logpdf.logistic, logpdf.von_mises)),
        *(f(u, s, v**2) for f in (logpdf.lognormal, logpdf.gamma, logpdf.inverse_gamma, logpdf.weibull, logpdf.beta)),
    ],
    "bounded": lambda s, v, u: [
        logpdf.truncated_normal(v, s, u, -2 - s, np.inf),
        logpdf.truncated_normal(38.5, s - 0.6, 1, 38, 39 + s),
        logpdf.student_t(v, 40 * u, s, u),
        logpdf.uniform(u, -s, 1 + s),
        logpdf.exponential(u, rate=s),
    ],
    "counts": lambda s, v, u, z: [
        logpdf.bernoulli([0, 1, 1], u) + logpdf.bernoulli_logit([0, 1, 1], v),
        logpdf.binomial([0, 2, 5], 5, u) + logpdf.binomial_logit([0, 2, 5], 5, v),
        logpdf.poisson([0, 2, 5], u) + logpdf.poisson_log(z[[0, 1, 3]], s),
        logpdf.negative_binomial([0, 2, 50], u, 30 * s),
    ],
    "multivariate": lambda s, v, u, m, g, X: [
        logpdf.categorical_logit(g, X @ m) + logpdf.categorical_logit(g, v),
        logpdf.dirichlet(u / u.sum(), v**2),
        logpdf.multivariate_normal(X, v, spd(m)),
        logpdf.multivariate_normal_cholesky(u, [s, 0, 1], m),
        logpdf.lkj_cholesky(np.tril(m) / np.linalg.norm(np.tril(m), axis=1, keepdims=True), s),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(subject, name):
    subject(*weighted(CASES[name], POINT), DATA, spread=0.01).check()


def test_parts_keep_their_shapes_and_types(subject):
    def derived(s, v, k, X):
        return {"wide": (X * v).T, "same": v, "again": v, "count": k + 1, "flag": v > s, "data": X[0], "none": v[:0]}

    item = subject(derived, POINT, DATA, select=lambda result: [(key,) for key in result])
    assert item.traced
    for found, expected in zip(item.outputs(s=0.5, k=4), item.python(s=0.5, k=4).values(), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_gradient_in_a_subset(subject):
    item = subject(lambda s, v, u, k: s * v.sum() + k + 0 * len(u), POINT)
    item.names = ["u", "s"]
    _, in_u, in_s = item.gradient()
    assert in_u.tolist() == [0, 0, 0]
    assert in_s == pytest.approx(-0.1)
    assert item.compiled.gradient(["u", "s"]) is item.compiled.gradient(("u", "s"))
    assert "`k`" in str(item.compiled.gradient_obstacle(["k"]))


def test_arithmetic_before_a_comparison_rounds_as_in_numpy(subject):
    x = np.arange(100.0)
    item = subject(lambda x: np.sum(x / 10 <= x * 0.1 - 0.0) + np.sum(x * 0.1 - x / 10 > 0), {"x": x})
    assert item.value() == item.python()
    item = subject(lambda x: np.sum(np.floor(x / 49)), {"x": 49 * x})
    assert item.value() == x.sum()
