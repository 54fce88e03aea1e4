"""The distribution functions of `scipy.stats`, far into their tails, against mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from tests.exact import assert_follows


def gamma(x, a):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)


def beta(x, a, b, rest=None):
    return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, rest or 1 - x, regularized=True)


def symmetric(x, tail):
    return (1 - tail(x), tail(x)) if x > 0 else (tail(-x), 1 - tail(-x))


def student(x, df):
    return symmetric(x, lambda t: mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2)


def truncated(x, a, b):
    def mass(low, high):
        return mp.ncdf(-low) - mp.ncdf(-high) if low > 0 else mp.ncdf(high) - mp.ncdf(low)

    return mass(a, x) / mass(a, b), mass(x, b) / mass(a, b)


def circular(x, kappa):
    def tail(angle):
        def relative(t):
            return mp.exp(kappa * (mp.cos(t) - mp.cos(angle)))

        mass = mp.quad(relative, [angle, angle + (mp.pi - angle) / 30, mp.pi], method="gauss-legendre")
        return mass * mp.exp(kappa * mp.cos(angle)) / (2 * mp.pi * mp.besseli(0, kappa))

    return symmetric(x, tail)


def skewed(x, a):
    """The textbook's formula, with as many more digits as it cancels."""
    with mp.extradps(int(x * x * (1 + a * a) / 4)):
        square = mp.mpf(x) ** 2 / 2
        twice_owens_t = mp.quad(lambda t: mp.exp(-square * (1 + t * t)) / (1 + t * t), [0, a]) / mp.pi
        return mp.ncdf(x) - twice_owens_t, mp.ncdf(-x) + twice_owens_t


def beta_binomial(k, n, a, b):
    masses = [mp.beta(a, n + b) / mp.beta(a, b)]
    for j in range(int(n)):
        masses.append(masses[-1] * (n - j) / (j + 1) * (a + j) / (b + n - j - 1))
    return mp.fsum(masses[: int(k) + 1]), mp.fsum(masses[int(k) + 1 :])


LINE, HALF_LINE = [-1e6, -45, -3, 0, 1e-9, 0.7, 9, 1e3], [1e-100, 1e-6, 0.7, 3, 45, 1e4]
# The two tails of the standard form, then values of the variate and of each shape.
FAMILIES = {
    "norm": (lambda x: (mp.ncdf(x), mp.ncdf(-x)), LINE),
    "halfnorm": (lambda x: (mp.erf(x / mp.sqrt(2)), 2 * mp.ncdf(-x)), HALF_LINE),
    "lognorm": (lambda x, s: (mp.ncdf(mp.log(x) / s), mp.ncdf(-mp.log(x) / s)), HALF_LINE, [0.1, 2]),
    "truncnorm": (truncated, [40.0001, 40.2, 40.9], [-3, 40], [41, 1e3]),
    "t": (student, [*LINE, -1e200, 1e100], [0.1, 4, 300]),
    "cauchy": (lambda x: student(x, mp.mpf(1)), [*LINE, -1e200]),
    "halfcauchy": (lambda x: (2 * mp.atan(x) / mp.pi, 2 * mp.acot(x) / mp.pi), [*HALF_LINE, 1e200]),
    "laplace": (lambda x: symmetric(x, lambda t: mp.exp(-t) / 2), LINE),
    "logistic": (lambda x: (1 / (1 + mp.exp(-x)), 1 / (1 + mp.exp(x))), LINE),
    "uniform": (lambda x: (x, 1 - x), [1e-100, 0.5, 1 - 1e-9]),
    "expon": (lambda x: (-mp.expm1(-x), mp.exp(-x)), HALF_LINE),
    "gamma": (gamma, [*HALF_LINE, 1e30], [1e-4, 1, 2.5, 44, 9900]),
    "chi2": (lambda x, df: gamma(x / 2, df / 2), HALF_LINE, [3]),
    "invgamma": (lambda x, a: gamma(1 / x, a)[::-1], [*HALF_LINE, 1e100], [0.3, 20]),
    "weibull_min": (lambda x, c: (-mp.expm1(-(x**c)), mp.exp(-(x**c))), HALF_LINE, [0.5, 6]),
    "beta": (beta, [1e-100, 0.01, 0.5, 1 - 1e-9], [1e-3, 2, 900], [0.5, 1, 800]),
    "vonmises": (circular, [-3.1, 0, 0.2], [1e-3, 18, 2000]),
    "gumbel_r": (lambda x: (mp.exp(-mp.exp(-x)), -mp.expm1(-mp.exp(-x))), LINE[1:]),
    "pareto": (lambda x, b: (-mp.expm1(-b * mp.log(x)), x**-b), [1 + 1e-12, 3, 1e200], [1e-9, 2.5]),
    "skewnorm": (skewed, [-3, 0, 0.4], [-2, 0, 4]),
    "geom": (lambda k, p: (-mp.expm1(k * mp.log1p(-p)), mp.exp(k * mp.log1p(-p))), [1, 2000], [1e-100, 0.3, 0.999]),
    "betabinom": (beta_binomial, [0, 7, 59], [60], [1e-20, 2.5, 1e9], [0.3, 1e13]),
    "bernoulli": (lambda k, p: (1 - p, p), [0], [1e-100, 0.4]),
    "binom": (lambda k, n, p: beta(1 - p, n - k, k + 1, p), [0, 7, 1999], [2000], [1e-20, 0.004, 0.99]),
    "poisson": (lambda k, mu: gamma(mu, k + 1)[::-1], [0, 3, 2000], [1e-50, 2.5, 1990, 1e5]),
    "nbinom": (lambda k, n, p: beta(p, n, k + 1), [0, 3, 2000], [0.2, 700], [1e-9, 0.3, 0.999]),
}
# How many leading arguments are whole numbers.
COUNTS = {"bernoulli": 1, "binom": 2, "poisson": 1, "nbinom": 1, "geom": 1, "betabinom": 2}


def exact_logs(tails, point):
    lower, upper = tails(*point)
    return (mp.log(lower), mp.log1p(-lower)) if lower < upper else (mp.log1p(-upper), mp.log(upper))


def exact_with_slopes(tails, point, varying):
    """For each side: the log of the tail, and its derivative in each varying argument."""
    with mp.workdps(50):
        at = [mp.mpf(float(item)) for item in point]
        rows = [exact_logs(tails, at)]
        for k in varying:
            step = mp.mpf(1e-18) * (abs(at[k]) or 1e3)
            ahead, behind = (exact_logs(tails, [*at[:k], at[k] + move, *at[k + 1 :]]) for move in (step, -step))
            rows.append([(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)])
        return np.array(rows, float).T


@pytest.mark.parametrize("name", FAMILIES)
def test_logs_and_their_gradients(subject, name):
    (tails, *columns), family = FAMILIES[name], getattr(stats, name)
    points = np.array(list(itertools.product(*columns)), float)
    first = COUNTS.get(name, 0)
    exact = np.array([exact_with_slopes(tails, point, range(first, len(point))) for point in points])

    def function(points, weights):
        return np.sum(weights[0] * family.logcdf(*points[0].T) + weights[1] * family.logsf(*points[1].T))

    both = np.stack([points, points])
    mildest = np.broadcast_to(points[np.argmax(exact[:, :, 0].min(axis=1))], both.shape)
    item = subject(function, {"points": mildest, "weights": np.ones(both.shape[:2])}, spread=0)
    assert item.traced, item.compiled.obstacles
    _, slopes, values = item.gradient(points=both)
    np.testing.assert_allclose(values.T, exact[:, :, 0], 1e-10, 1e-300)
    for found, expected, point in zip(slopes.swapaxes(0, 1)[:, :, first:], exact, points, strict=True):
        noise = 1e-14 * np.abs(expected[:, :1]) + 1e-300
        assert np.all(np.abs(found - expected[:, 1:]) <= 1e-8 * np.abs(expected[:, 1:]) + noise), (
            point,
            found,
            expected,
        )


def test_infinite_and_outlying_limits_in_data_leave_the_gradient_finite(subject):
    shapes = {name: [column[-1] for column in columns[2:]] for name, columns in FAMILIES.items()}
    shapes |= {"truncnorm": [-np.inf, 2], "gamma": [0.5], "beta": [0.5, 0.5], "vonmises": [2], "t": [3]}

    def function(s, edges):
        total = 0
        for name, own in shapes.items():
            family = getattr(stats, name)
            frozen = family(*own[:-1], 0.4 * s) if name in COUNTS else family(*(s * item for item in own), scale=s)
            total += np.sum(np.diff(frozen.cdf(edges)) ** 2) + frozen.logsf(edges[0]) + frozen.logcdf(edges[-1])
        return total

    subject(function, {"s": 1.2}, {"edges": [-np.inf, -1, 0, 0.5, 1, 5, np.inf]}).check()


def test_censored_times_whose_survival_underflows_in_scipy():
    """Near the origin SciPy's `logsf` is -inf. The posterior of an exponential's rate is gamma."""
    times, censored = np.linspace(500, 9000, 12), np.full(5, 10_000.0)

    def log_density(rate):
        frozen = stats.gamma(1, scale=1 / rate)
        return frozen.logpdf(times).sum() + frozen.logsf(censored).sum()

    trace = mc.sample(mc.Model(log_density, params={"rate": mc.Positive()}), seed=1)
    assert "diverging" in trace.sample_stats
    assert_follows(trace.posterior["rate"], stats.gamma(13, scale=1 / (times.sum() + censored.sum())))
