"""Gradients where a factor of the chain rule is 0, infinite or out of range, though the function is smooth."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.passes.gradient import gradient

INF = np.inf

# In NumPy, in mpmath, and the derivative in mpmath.
LINKS = {
    "exp": (np.exp, mpmath.exp, mpmath.exp),
    "decay": (lambda x: np.exp(-x), lambda x: mpmath.exp(-x), lambda x: -mpmath.exp(-x)),
    "log": (np.log, mpmath.log, lambda x: 1 / x),
    "log1p": (np.log1p, mpmath.log1p, lambda x: 1 / (1 + x)),
    "hyperbola": (lambda x: 1 / (1 + x), lambda x: 1 / (1 + x), lambda x: -1 / (1 + x) ** 2),
    "reciprocal": (lambda x: 3 / x, lambda x: 3 / x, lambda x: -3 / x**2),
    "square": (np.square, lambda x: x**2, lambda x: 2 * x),
    "power": (lambda x: x**-2.5, lambda x: x**-2.5, lambda x: -2.5 * x**-3.5),
    "sqrt": (np.sqrt, mpmath.sqrt, lambda x: 0.5 / mpmath.sqrt(x)),
    "cosh": (np.cosh, mpmath.cosh, mpmath.sinh),
    "tanh": (np.tanh, mpmath.tanh, lambda x: mpmath.sech(x) ** 2),
    "arctan": (np.arctan, mpmath.atan, lambda x: 1 / (1 + x**2)),
    "arcsinh": (np.arcsinh, mpmath.asinh, lambda x: 1 / mpmath.sqrt(1 + x**2)),
    "arccosh": (np.arccosh, mpmath.acosh, lambda x: 1 / mpmath.sqrt(x**2 - 1)),
    "angle": (lambda x: np.arctan2(2.0, x), lambda x: mpmath.atan2(2, x), lambda x: -2 / (4 + x**2)),
}
FAR = np.array([-2000, -800, -700, -400, -200, -40, -3, 0.5, 3, 40, 200, 400, 700, 800, 2000.0])


def exact_chain(names, x):
    """The value, and the derivative in each step's argument from the last back. None where floats lose a value."""
    value, derivatives = mpmath.mpf(x), []
    for name in names:
        _, function, derivative = LINKS[name]
        if (abs(value) > 1e5 and name in ("exp", "decay", "cosh", "tanh")) or (value == 1 and name == "arccosh"):
            return None
        derivatives.append(derivative(value))
        value = function(value)
        if mpmath.im(value) or not 1e-307 < abs(value) < 1e307:
            return None
    return value, np.cumprod(derivatives[::-1])


@pytest.mark.parametrize("first", ["exp", "cosh"])
@pytest.mark.parametrize("second", LINKS)
def test_chains_that_overflow_and_underflow(subject, first, second):
    compared = 0
    for third in LINKS:

        def chain(x, a=LINKS[first][0], b=LINKS[second][0], c=LINKS[third][0]):
            return c(b(a(x)))

        trace = subject(chain, {"x": np.full(len(FAR), 0.5)}, total=True).compiled._trace
        (slopes,) = evaluate(gradient(trace.unfolded[0], [trace.inputs["x"]]), {"x": FAR})
        with np.errstate(all="ignore"):
            values, below, above = chain(FAR), chain(FAR - 0.01), chain(FAR + 0.01)
        for k in np.flatnonzero(np.abs(values) < 1e100):
            noise = 1e-12 * max(abs(values[k]), 1)
            with mpmath.workdps(400):
                exact = exact_chain([first, second, third], FAR[k])
            if below[k] == values[k] == above[k]:
                assert abs(slopes[k]) <= noise, (third, FAR[k])
            elif exact and max(abs(exact[1])) < 1e307 and abs(values[k] - exact[0]) < 1e-12 * abs(values[k]):
                assert slopes[k] == pytest.approx(float(exact[1][-1]), rel=1e-9, abs=1e-3 * noise), (third, FAR[k])
                compared += 1
    assert compared > 10


SMOOTH = {
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), -800, 0),
    "its log": (lambda x: np.log(1 / (1 + np.exp(-x))), -400, 1),
    "log of the odds' share": (lambda x: np.log(np.exp(x) / (1 + np.exp(x))), -700, 1),
    "Gumbel": (lambda x: np.exp(-np.exp(x)), 800, 0),
    "sech": (lambda x: 1 / np.cosh(x), 800, 0),
    "flat at a pole": (lambda x: np.exp(-1 / x**2), 0, 0),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2 + np.sum(x), 0, 1),
    "squared hypotenuse": (lambda x: np.hypot(x, 2 * x) ** 2, 0, 0),
    "power of a magnitude": (lambda x: (np.abs(x) ** 0.5) ** 4, 0, 0),
    "root of a weighted square": (lambda x: np.cos(np.sqrt((x + 2) * x**2)), 0, 0),
    "root of an underflow": (lambda x: np.sqrt(np.exp(x)), -800, 0),
    "arc at its end": (lambda x: np.arccos(np.cos(x)) ** 2, 0, 0),
    "no weight": (lambda x: 0 * np.sqrt(x) + x, 0, 1),
    "first power": (lambda x: x ** (1 + 0 * x), 0, 1),
    "subnormal mixture": (lambda x: np.log(0.3 * np.exp(x) + np.exp(2 * x) / 5), -712, 1),
    "subnormal sum": (lambda x: np.log(np.sum(np.exp(x[..., None] * np.arange(1, 4)), axis=-1)), -712, 1),
    "subnormal probit": (lambda x: np.log(special.ndtr(x)), -37.6, np.sqrt(2 / np.pi) / special.erfcx(37.6 / 2**0.5)),
    "log of a product": (lambda x: np.log(np.prod(np.array([x, 1e200 * x, 1e200 * x]), axis=0)), 1e-200, 3e200),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_slopes_at_the_edge(subject, name):
    function, x, slope = SMOOTH[name]
    for shape in [(), (20,)]:
        item = subject(function, {"x": np.full(shape, 0.5)}, total=True)
        np.testing.assert_allclose(item.gradient(x=np.full(shape, x))[1], slope, rtol=1e-12)


STEEP = {
    "root": (lambda x: np.sqrt(x), 0),
    "semicircle": (lambda x: np.sqrt(1 - x**2), 1),
    "power": (lambda x: x**0.3, 0),
    "arcsine": (lambda x: np.arcsin(x), 1),
    "square of a root": (lambda x: np.exp(np.sqrt(x) ** 2), 0),
    "cube root of a cube": (lambda x: np.cbrt(x**3), 0),
    "through a pole": (lambda x: 1 / (1 + 1 / x), 0),
    "through a log": (lambda x: np.exp(np.log(x)), 0),
    "beside a zero in the data": (lambda x: np.sum(np.sqrt(x * np.arange(50))), 0),
}


@pytest.mark.parametrize("name", STEEP)
def test_a_slope_that_is_not_zero_is_never_passed_off_as_zero(subject, name):
    function, x = STEEP[name]
    value, slope = subject(function, {"x": 0.5}).gradient(x=x)
    assert np.isfinite(value)
    assert not np.isfinite(slope)


DATA = {
    "dose": np.array([0, 0.1, 0.3, 1, 3, 10] * 2),
    "limit": np.array([-INF, -1, 0.5, 2, 3, INF] * 2),
    "places": np.array([[0, 0], [1, 0.5], [1, 0.5], [2, 3.0]]),
}


def hill(a, b, dose):
    ratio = (dose / a) ** b
    return logpdf.normal(0.4, ratio / (1 + ratio), 0.08)


def matern(a, b, places):
    distance = np.sqrt(3 * np.sum(((places[:, None] - places) / a) ** 2, axis=-1))
    return logpdf.multivariate_normal(np.arange(4.0), 0, b * (1 + distance) * np.exp(-distance) + np.eye(4))


def expanded_distances(a, b, places):
    scaled = places * np.array([a, b])
    products = scaled @ scaled.T
    lengths = np.diagonal(products)
    return np.exp(-np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * products, 0)))


def in_a_scan(a, b, dose, limit):
    def step(level, row):
        level = 0.5 * level + (level * row[0]) ** b + special.expit((row[1] - level) / a)
        return level, np.sqrt(level * row[0])

    return mc.scan(step, a, (dose, limit))[1]


WITH_DATA = {
    "Hill": hill,
    "Hill, inverted": lambda a, b, dose: 1 / (1 + (a / dose) ** b),
    "Hill, by logs": lambda a, b, dose: special.expit(b * (np.log(dose) - np.log(a))),
    "log of a scaled dose": lambda a, b, dose: np.exp(b * np.log(dose / a)),
    "Michaelis and Menten": lambda a, b, dose: b / (1 + a / dose),
    "stretched exponential": lambda a, b, dose: np.exp(-(np.abs(dose * a) ** b)),
    "roots": lambda a, b, dose: np.sqrt(a * dose) + np.cbrt(np.exp(b) * dose),
    "polar": lambda a, b, dose: np.hypot(a * dose, b * dose) + np.arctan2(a * dose, b * dose),
    "entropy": lambda a, b, dose: special.xlogy(a * dose, b * dose),
    "Weibull survival": lambda a, b, limit: np.exp(-((np.maximum(limit, 0) / a) ** b)),
    "censoring": lambda a, b, limit: np.log(np.diff(special.ndtr((limit[:6] - a) / b))),
    "cut points": lambda a, b, limit: np.log(np.diff(1 / (1 + np.exp(a - b * limit[:6])))),
    "infinite powers": lambda a, b, limit: b ** np.abs(limit) + np.abs(a * limit) ** -b,
    "one limit": lambda a, b: special.log_ndtr((INF - a) / b) + np.arctan2(a * INF, b) + a * b,
    "product": lambda a, b, dose, limit: np.sqrt(np.prod(a * dose)) + b / np.prod(a + np.abs(limit)) + a * b,
    "Matern": matern,
    "expanded distances": expanded_distances,
    "latent places": lambda a, b, dose: np.exp(-(np.abs((a * dose + b)[:, None] - (a * dose + b)) ** b)),
    "rows of a design": lambda a, b, places: np.sqrt(places @ np.array([a, b])),
    "unobserved": lambda a, b: np.linalg.solve(np.diag(a * np.array([1, 2, INF])) + b, np.ones(3)),
    "scan": in_a_scan,
}


@pytest.mark.parametrize("name", WITH_DATA)
def test_zeros_and_infinities_in_data(subject, name):
    subject(WITH_DATA[name], {"a": 1.3, "b": 0.6}, DATA, total=True).check()


def test_a_hill_curve_with_a_dose_of_zero_keeps_its_shallow_slopes():
    dose, y = np.array([0, 0.1, 0.3, 1, 3, 10]), np.array([0.02, 0.12, 0.2, 0.52, 0.72, 0.9])

    def log_density(ec50, h):
        r = (dose / ec50) ** h
        return np.sum(logpdf.normal(y, r / (1 + r), 0.08)) + logpdf.lognormal(ec50, 0, 1) + logpdf.lognormal(h, 0, 1)

    grid = np.array(list(itertools.product(np.exp(np.linspace(-2, 2, 41)), np.exp(np.linspace(-1.5, 1.5, 61)))))
    weights = np.exp([log_density(*point) for point in grid]) * grid.prod(axis=1)
    model = mc.Model(log_density, params={"ec50": mc.Positive(), "h": mc.Positive()})
    draws = mc.sample(model, seed=1).posterior["h"].values
    batches = draws.reshape(40, -1).mean(axis=1)
    assert abs(batches.mean() - np.average(grid[:, 1], weights=weights)) < 4 * batches.std(ddof=1) / np.sqrt(40)
