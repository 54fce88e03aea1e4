"""SciPy's interpolators, made outside the function or inside it: SciPy's values, and a gradient in everything."""

import numpy as np
import pytest
from scipy import interpolate, stats
from scipy.interpolate import CubicSpline, RegularGridInterpolator, interp1d, make_interp_spline
from scipy.sparse.linalg import spsolve

import mcmc_engine as mc
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from tests.exact import assert_follows
from tests.tracing.forms import check_graph, in_a_scan, weighted

RNG = np.random.default_rng(2)
KNOTS = np.array([0.0, 0.4, 1.0, 1.3, 2.2, 3.0])
OTHER = np.array([-1.0, 0.0, 0.5, 2.0])
TABLE, SHEET = RNG.normal(size=6), RNG.normal(size=(6, 4))
POINT = {
    "s": 0.83,
    "x": [0.13, 1.07, 2.9, 1.6],
    "far": [[-0.7, 0.55], [2.45, 7.4]],
    "y": RNG.normal(size=6),
    "m": RNG.normal(size=(6, 4)),
}
FIXED = np.linspace(0, 3, 7)
KINDS = ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "quadratic", "cubic", 5]
ENDS = ["not-a-knot", "natural", "clamped", ((1, 0.5), "not-a-knot"), ("not-a-knot", (2, -1.0))]

LINES = [interp1d(KNOTS, TABLE, kind) for kind in KINDS]
FILLED = [interp1d(KNOTS, TABLE, kind, bounds_error=False, fill_value=(2, 3)) for kind in KINDS]
EXTENDED = [interp1d(KNOTS, TABLE, kind, fill_value="extrapolate") for kind in KINDS]
SPLINE = CubicSpline(KNOTS, SHEET.T, axis=1)
PERIODIC = CubicSpline(KNOTS, np.r_[TABLE[:5], TABLE[0]], bc_type="periodic")
POLYNOMIALS = [
    SPLINE,
    PERIODIC,
    interpolate.PchipInterpolator(KNOTS, TABLE),
    interpolate.Akima1DInterpolator(KNOTS, TABLE),
    interpolate.PPoly(SHEET[:5].T, KNOTS[::-1]),
    make_interp_spline(KNOTS, SHEET, 2),
    interpolate.BSpline(np.arange(-2.0, 7), TABLE, 2, extrapolate=False),
]
FITTED = [interpolate.UnivariateSpline(KNOTS, TABLE, s=0.1, ext=ext) for ext in (0, 1, 3)]
GRIDS = [RegularGridInterpolator((KNOTS, OTHER), SHEET, method) for method in ("linear", "nearest", "cubic")]
OPEN_GRIDS = [RegularGridInterpolator((KNOTS[::-1], OTHER), SHEET, "linear", False, fill) for fill in (None, np.nan, 2)]
SURFACE = interpolate.RectBivariateSpline(KNOTS, OTHER, SHEET, ky=2)

CASES = {
    "interp": lambda s, far, y: [
        np.interp(far, KNOTS, y, left=s, right=2),
        np.interp(far, KNOTS * s, y),
        np.interp(FIXED, xp=KNOTS + s, fp=TABLE),
        np.interp(far, KNOTS, y, period=3 * s),
    ],
    "interp1d outside": lambda s, x, far: [*(f(x) for f in LINES), LINES[0](s), *(f(far) for f in FILLED)],
    "interp1d inside": lambda x, y: [interp1d(KNOTS[::-1], y, kind=kind)(x) for kind in KINDS],
    "interp1d of arrays": lambda s, far, m: [
        interp1d(KNOTS, m, axis=0, fill_value="extrapolate")(far),
        interp1d(KNOTS, m.T, "cubic", bounds_error=False, fill_value=(m[0], s))(far),
        interp1d(list(KNOTS), m.T, "previous")(FIXED),
        interp1d(KNOTS * s, m[:, 0], fill_value="extrapolate")(FIXED),
    ],
    "splines outside": lambda s, far: [
        *(SPLINE(far, nu) for nu in range(5)),
        SPLINE.derivative()(s) + SPLINE.antiderivative(2)(s) + SPLINE(1.0) * SPLINE.x[1],
        SPLINE.integrate(s, far[1, 1]) + PERIODIC.integrate(far[1, 1], -s),
        POLYNOMIALS[-1].integrate(-s, 2 * s),
        CubicSpline(KNOTS, TABLE)(x=s),
    ],
    "ends": lambda x, y: [CubicSpline(KNOTS, y, bc_type=end)(x) for end in ENDS],
    "few knots": lambda x, y: [CubicSpline(KNOTS[:n], y[:n], bc_type=end)(x) for n in (2, 3) for end in ENDS[::3]],
    "splines inside": lambda s, far, y, m: [
        CubicSpline(KNOTS, m.T, 1, ((1, m[0]), (2, s * m[1])))(far, 1),
        CubicSpline(KNOTS, np.append(y[:5], y[0]), bc_type="periodic")(far),
        CubicSpline(KNOTS, y).antiderivative()(FIXED) + CubicSpline(KNOTS, y).derivative(2)(s),
        CubicSpline(KNOTS, m).integrate(0.2, s),
    ],
    "other splines": lambda s, x, y, m: [
        interpolate.PchipInterpolator(KNOTS, m)(x),
        interpolate.CubicHermiteSpline(KNOTS, y, m[:, 0])(x),
        interpolate.BSpline(np.arange(-2.0, 7), y, 2)(x),
        make_interp_spline(KNOTS, y, k=2)(x) + make_interp_spline(KNOTS, y, bc_type="natural")(x),
        make_interp_spline(KNOTS, y, 5, bc_type=([(1, s), (2, 0)], [(1, 0), (3, s)]))(x),
    ],
    "FITPACK": lambda s, x, far: [
        *(f(far, nu) for f in FITTED for nu in (0, 1)),
        FITTED[0].integral(-s, s) + FITTED[0].derivative()(s),
        SURFACE(s, x[:3]) + SURFACE.ev(s, x[0], dx=1),
        SURFACE(far, s, grid=False),
    ],
    "grids outside": lambda s, x: [
        *(f((x, s)) for f in GRIDS),
        GRIDS[0]([s, x[0]]) + GRIDS[0](np.array([[x[1], s]]), method="nearest") + GRIDS[2]((s, s), nu=(1, 0)),
    ],
    "grids inside": lambda s, x, m: [
        RegularGridInterpolator((KNOTS, OTHER[::-1]), m)((x[:, None], s * OTHER)),
        RegularGridInterpolator((KNOTS, OTHER), m, "cubic", solver=spsolve)((x, s)),
        RegularGridInterpolator([KNOTS], m, "nearest")(x),
        RegularGridInterpolator((KNOTS, [1.0], [0, 1]), m.reshape(6, 1, 2, 2))((x, 1.0, s)),
        interpolate.interpn((KNOTS, OTHER), m, (FIXED, s)),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(subject, name):
    subject(*weighted(CASES[name], POINT), spread=0.005).check()


@pytest.mark.parametrize("name", CASES)
def test_the_graph_of_a_scan(subject, name):
    check_graph(subject(*in_a_scan(*weighted(CASES[name], POINT)), spread=0.005))


def test_a_compiled_scan(subject):
    def case(s, x, y):
        return [CubicSpline(KNOTS, y)(x), GRIDS[0]((x, s)), np.interp(x, KNOTS * s, y), LINES[0](s)]

    subject(*in_a_scan(*weighted(case, POINT)), spread=0.005).check()


def test_knots_midpoints_and_points_outside(subject):
    x = np.r_[KNOTS, (KNOTS[1:] + KNOTS[:-1]) / 2, -1e-9, 3 + 1e-9, -5, 8, np.nan]
    curves = [*FILLED, *EXTENDED, *POLYNOMIALS, *FITTED]
    for function in [*(lambda x, f=f: f(x) for f in curves), *(lambda x, f=f: f((x, x - 1)) for f in OPEN_GRIDS)]:
        item = subject(function, {"x": np.linspace(0.1, 2.9, x.size)}, spread=0)
        assert item.traced, item.compiled.obstacles
        (found,) = evaluate(item.compiled.traced.results, {"x": x})
        np.testing.assert_allclose(found, function(x), rtol=1e-10, atol=1e-12, strict=True)


def stepping(s):
    return mc.scan(lambda carry, step: (carry + step * np.nan_to_num(LINES[0](carry)), None), s, np.zeros(3))[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda s: np.nansum(LINES[-2]([s, 1])),
        lambda s: 1.0 if LINES[0](s) > 0 else 2.0,
        lambda s: np.fmax(GRIDS[1]((s, 0)), 0),
        lambda s: (FITTED[0](s, ext="raise"), s)[1],
        stepping,
    ],
)
def test_a_point_at_which_scipy_raises_is_nan_whatever_follows(subject, function):
    item = subject(function, {"s": 1.0})
    assert item.traced
    assert item.value(s=2.5) == pytest.approx(function(2.5))
    with pytest.raises(ValueError):
        function(3.5)
    assert np.isnan(item.value(s=3.5))
    assert "LEFT_TO_PYTHON" not in item.compiled.code.text


def test_a_branch_that_avoids_the_range_keeps_its_value(subject):
    item = subject(lambda s: LINES[0](s) if s < 3 else -s, {"s": 1.0})
    assert item.gradient(s=4.0) == [-4, -1]


def test_a_table_far_from_the_origin_gets_nuts():
    flux = interp1d([4000, 7000], [0, 30])
    model = mc.Model(lambda T: -0.5 * (float(flux(T)) - 15) ** 2, params={"T": mc.Real()})
    trace = mc.sample(model, init={"T": 5400}, seed=1)
    assert "diverging" in trace.sample_stats
    assert_follows(trace.posterior["T"], stats.norm(5500, 100))


def test_work_grows_with_the_knots_plus_the_points(subject):
    knots = np.cumsum(RNG.uniform(0.1, 1, 3000))

    def function(x, y):
        return np.sum(CubicSpline(knots, y)(x) * np.interp(x, knots, y))

    item = subject(function, {"x": RNG.uniform(1, 1000, 2000), "y": np.sin(knots)})
    assert max(node.size for node in ordered(item.compiled.traced.results)) < 20 * knots.size
    assert item.gradient()[0] == pytest.approx(item.python(), rel=1e-12)


class Doubled(CubicSpline):
    def __call__(self, x):
        return super().__call__(x) * (1 + (x > 2))


DOUBLED = Doubled(KNOTS, TABLE)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda s: CubicSpline(KNOTS * s, TABLE)(1.0), "knots that depend on a parameter"),
        (lambda s: CubicSpline(KNOTS, TABLE * s).c[0, 0], "`c` of an interpolator"),
        (lambda s: RegularGridInterpolator((KNOTS, OTHER), SHEET * s, "cubic")((1, 1)), "spsolve"),
        (lambda s: DOUBLED(s), "Doubled"),
    ],
)
def test_anything_else_is_left_to_scipy(subject, function, reason):
    item = subject(function, {"s": 1.0}, policy=WITHOUT_NUMBA)
    assert reason in str(item.compiled.obstacles[0])
    assert item.value(s=2.5) == function(2.5)
