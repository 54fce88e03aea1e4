"""Code that passes its first checks, near the origin, and is wrong somewhere that a run goes."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.chains import audit, driver
from mcmc_engine.chains.sightings import Kind, Sighting
from mcmc_engine.compiler import traced_route as route
from mcmc_engine.compiler.compiled import Compiled
from tests.exact import assert_follows, assert_mean

X = {"x": mc.Real()}
WIDE = stats.norm(0, 3)

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.PerformanceWarning")


def wide(x):
    return -0.5 * (x / 3) ** 2


def raised(x):
    return -0.5 * (x / 3) ** 2 + (2.0 if x > 3 else 0.0)


def cut_off(x):
    return -np.inf if x > 3 else -0.5 * (x / 3) ** 2


def undefined(x):
    return np.nan if x > 3 else -0.5 * (x / 3) ** 2


def walled(x):
    return -1e6 if x > 3 else -0.5 * (x / 3) ** 2


def infinite(x):
    return np.inf if x > 3 else -0.5 * (x / 3) ** 2


def improper(x):
    return -0.5 if x > 3 else -0.5 * (x / 3) ** 2


def sample_again(model, *arguments, match=r"where Python gives .*, at x=", **options):
    with pytest.warns(mc.PerformanceWarning, match=match) as caught:
        trace = mc.sample(model, *arguments, seed=1, **options)
    (warning,) = caught
    assert f"The sampler is {trace.posterior.attrs['method']}." in str(warning.message)
    assert warning.filename == __file__ and trace.posterior.attrs["converged"]
    return trace


@pytest.mark.parametrize("method", [None, mc.NUTS(), mc.Slice(), mc.Metropolis()], ids=repr)
@pytest.mark.parametrize("wrong", [raised, cut_off, undefined, walled, infinite, improper])
def test_a_wrong_density_starts_again_on_the_next_route(miscompile, wrong, method):
    miscompile(wide, wrong, ["TracedFunction"])
    model = mc.Model(wide, params=X)
    assert_follows(sample_again(model, method).posterior["x"], WIDE)
    assert model.terms[0].route == "numba" and model.log_density(x=6.0) == -2


def test_without_the_audit_those_draws_are_wrong(miscompile, monkeypatch):
    miscompile(wide, raised, ["TracedFunction"])
    monkeypatch.setattr(audit.Auditor, "_check", lambda *_, **__: None)
    assert mc.sample(mc.Model(wide, params=X), mc.Slice(), seed=1).posterior["x"].mean() > 2


def test_if_numba_is_wrong_too_there_is_still_one_warning_and_the_draws_are_pythons(miscompile):
    miscompile(wide, raised)
    found = sample_again(mc.Model(wide, params=X), mc.Slice(), match="in Python").posterior["x"]
    np.testing.assert_array_equal(
        found, mc.sample(mc.Model(wide, params=X, jit=False), mc.Slice(), seed=1).posterior["x"]
    )
    with pytest.raises(mc.ModelError, match="forbids Python: compiled, it gives"):
        mc.sample(mc.Model(wide, params=X, jit=True), seed=1)


@pytest.mark.parametrize("options", [{"keep": "twice"}, {"executor": ThreadPoolExecutor(2)}], ids=["keep", "executor"])
def test_it_sees_what_keep_leaves_out_and_what_workers_draw(miscompile, options):
    miscompile(wide, cut_off, ["TracedFunction"])
    model = mc.Model(wide, params=X, derived=lambda x: {"twice": 2 * x})
    assert_follows(sample_again(model, **options).posterior["twice"] / 2, WIDE)


def test_a_rare_extreme_is_compared_however_slow_python_is(miscompile, monkeypatch):
    miscompile(wide, lambda x: -0.5 * (x / 3) ** 2 + (1.0 if x < -9 else 0.0), ["TracedFunction"])
    monkeypatch.setattr(audit.Allowance, "remains", False)
    sample_again(mc.Model(wide, params=X), mc.Slice(), draws=2000)


def test_a_slow_function_gets_a_handful_of_calls(monkeypatch):
    calls, in_python = [], Compiled.in_python
    monkeypatch.setattr(Compiled, "in_python", lambda *call: calls.append(1) or in_python(*call))
    monkeypatch.setattr(audit.Allowance, "remains", False)
    model = mc.Model(cut_off, params=X)
    mc.sample(model, seed=1)
    assert 13 <= (first := len(calls)) <= 4 + 4 + 3 + 4  # Starts, ends of warm-up, draws and rejected points.
    mc.sample(model, seed=2)
    assert len(calls) == first + 2


def test_init_is_compared_where_no_example_had_any_density(miscompile):
    def density(x):
        return -0.5 * ((x - 5500) / 100) ** 2 if 4000 < x < 7000 else -np.inf

    miscompile(density, lambda x: 0.0 if 4000 < x < 7000 else -np.inf, ["TracedFunction"])
    assert_follows(sample_again(mc.Model(density, params=X), init={"x": 5500}).posterior["x"], stats.norm(5500, 100))


def test_a_density_that_is_wrongly_zero_at_init_is_no_error(miscompile):
    miscompile(wide, cut_off, ["TracedFunction"])
    sample_again(mc.Model(wide, params=X), init={"x": 5})


@pytest.mark.parametrize("wrong", [wide, cut_off])
def test_what_python_raises_reaches_the_user(miscompile, wrong):
    def density(x):
        if x > 3:
            raise ValueError("too far")
        return -0.5 * (x / 3) ** 2

    miscompile(density, wrong)
    with pytest.raises(ValueError, match="too far") as caught:
        mc.sample(mc.Model(density, params=X), seed=1)
    assert "log_density in Python, given x=" in caught.value.__notes__[0]


def test_the_audit_changes_no_draw(schools, monkeypatch):
    audited = mc.sample(schools, draws=3000, thin=20, seed=1).posterior
    for name in ("review", "conclude"):
        monkeypatch.setattr(driver.Auditor, name, lambda *_: None)
    assert audited.equals(mc.sample(schools, draws=3000, thin=20, seed=1).posterior)


def test_a_long_run_starts_again_before_its_end(miscompile, monkeypatch):
    miscompile(wide, raised, ["TracedFunction"])
    monkeypatch.setattr(audit.Auditor, "conclude", lambda *_: None)
    sample_again(mc.Model(wide, params=X), mc.Slice(), draws=10**6, thin=1000, max_time=3)  # It cannot finish.


def draw_x(rng, y):
    return rng.normal(0.5 * y, 3)


def draw_x_wrongly(rng, y):
    return rng.normal(0.5 * y, 3) + (1.0 if y > 3 else 0.0)


def test_a_conditional(miscompile):
    miscompile(draw_x, draw_x_wrongly, ["TracedFunction"])
    sweep = mc.Gibbs({"x": draw_x, "y": lambda rng, x: rng.normal(0.5 * x, 3)})
    trace = sample_again(mc.Model(params=X | {"y": mc.Real()}), sweep, match="conditional draw_x .* at y=")
    assert_follows(trace.posterior["x"], stats.norm(0, 12**0.5))


def test_a_proposal(miscompile):
    def move(rng, x):
        return x + rng.normal(0, 6), 0.0

    miscompile(move, lambda rng, x: (x + rng.normal(0, 6), -1.0 if x > 3 else 0.0), ["TracedFunction"])
    assert_follows(sample_again(mc.Model(wide, params=X), mc.Metropolis(proposal=move)).posterior["x"], WIDE)


def test_derived_values(miscompile):
    def derived(x):
        return {"tiny": 1e-30 * x * np.ones(3)}

    miscompile(derived, lambda x: {"tiny": 1e-30 * np.minimum(x, 8) * np.ones(3)}, ["TracedFunction"])
    posterior = sample_again(mc.Model(wide, params=X, derived=derived), match=r"derived: .* at \[0\]").posterior
    np.testing.assert_allclose(posterior["tiny"][..., 0], 1e-30 * posterior["x"])


def test_predictions(miscompile):
    model = mc.Model(wide, params=X)
    trace = mc.sample(model, seed=1)

    def noisy(rng, x):
        return {"y": rng.normal(x, 0.001)}

    miscompile(noisy, lambda rng, x: {"y": rng.normal(np.clip(x, -9, 9), 0.001)}, ["TracedFunction"])
    with pytest.warns(mc.PerformanceWarning, match="The prediction: compiled, it gives"):
        predicted = mc.predict(trace, model, noisy, seed=1)
    np.testing.assert_allclose(predicted.posterior_predictive["y"], trace.posterior["x"], atol=0.01)


def test_a_wrong_traced_gradient_is_withdrawn(monkeypatch):
    gradient = route.gradient
    monkeypatch.setattr(route, "gradient", lambda value, sources: [1.5 * slope for slope in gradient(value, sources)])
    trace = sample_again(mc.Model(wide, params=X), match="gradient in x is wrong at x=")
    assert trace.posterior.attrs["method"] == "Metropolis"
    assert_follows(trace.posterior["x"], WIDE)


@pytest.mark.parametrize("factor", [-1, 0, 1.1])
def test_the_users_gradient_is_checked_where_the_chain_is(factor):
    def density(x, y):
        return -0.5 * ((x - 5500) / 100) ** 2 - 1e6 * y**2 if 4000 < x < 7000 else -np.inf

    def gradient(x, y):
        return {"x": factor * (5500 - x) / 100**2, "y": -2e6 * y}

    model = mc.Model(density, params=X | {"y": mc.Real()}, gradient=gradient)
    with pytest.raises(mc.ModelError, match=r"finite differences.*`x`"):
        mc.sample(model, init={"x": 5500, "y": 0}, seed=1)


def test_a_gradient_that_is_nan_over_some_mass_cuts_none_off():
    def gradient(x):
        return {"x": -x / 9 + 0 * np.sqrt(3 - x)}

    trace = sample_again(mc.Model(wide, params=X, gradient=gradient), match="not finite at x=.*def gradient")
    assert_follows(trace.posterior["x"], WIDE)


def test_the_line_of_a_traced_gradient_that_is_nan_is_named():
    def density(x):
        spread = -0.5 * (x / 3) ** 2
        ripple = 1e-9 * np.sin(1e200 * np.sin(1e200 * np.maximum(x - 3, 0)))
        return spread + ripple

    trace = sample_again(mc.Model(density, params=X), match="not finite at x=.*ripple = 1e-9")
    assert_follows(trace.posterior["x"], WIDE)


def test_a_gradient_that_overflows_in_the_neck_of_a_funnel_is_kept(monkeypatch):
    def density(tau, effects):
        return logpdf.normal(effects, 0, tau).sum() + logpdf.normal(np.arange(4.0), effects, 1).sum() - tau

    conclude, neck = audit.Auditor.conclude, 1e-200 * np.array([1, 1, -1, 2, 0.5])

    def conclude_after_a_visit(auditor, view):
        auditor.note([Sighting(Kind.NO_GRADIENT, neck)])
        conclude(auditor, view)

    monkeypatch.setattr(audit.Auditor, "conclude", conclude_after_a_visit)
    model = mc.Model(density, params={"tau": mc.Positive(), "effects": mc.Real(4)})
    assert mc.sample(model, seed=1).posterior.attrs["method"] == "NUTS"


def test_a_cusp_at_init_has_no_mass():
    model = mc.Model(
        lambda x: -np.sqrt(np.abs(x)), params=X, gradient=lambda x: {"x": -np.sign(x) / np.sqrt(4 * abs(x))}
    )
    with pytest.raises(mc.ModelError, match="Move init off that point"):
        mc.sample(model, init={"x": 0})


GRID = np.linspace(0, 1, 25)
FAR = 1e6 + GRID
HARMLESS = {
    "a domain error": lambda x: math.log(x + 2.5) - 0.5 * x**2,
    "no Cholesky factor": lambda x: np.log(np.linalg.cholesky(np.array([[9, x], [x, 1]]))[1, 1]),
    "underflow": lambda x: np.log(np.exp(-1000 * (x - 1.5) ** 2)) + np.log(np.exp(-((x - 1.5) ** 2))),
    "cancellation": lambda x: -0.5 * (x * x if x < 2 else np.mean((FAR + x) ** 2 - FAR**2 - 2 * FAR * x)),
    "a kink and a jump": lambda x: -abs(x) + (0.5 if x > 0.3 else 0.0),
    "ill conditioning": lambda x: (
        logpdf.normal(x, 0, 0.3)
        + logpdf.multivariate_normal(
            np.sin(GRID), np.zeros(25), np.exp(-np.exp(x) * (GRID[:, None] - GRID) ** 2) + 1e-11 * np.eye(25)
        )
    ),
}


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
@pytest.mark.parametrize("name", HARMLESS)
def test_rounding_and_documented_differences_raise_no_alarm(name, monkeypatch):
    monkeypatch.setattr(audit.Allowance, "remains", True)
    model = mc.Model(HARMLESS[name], params=X)
    route_before = model.terms[0].route
    mc.sample(model, mc.NUTS(max_depth=4) if route_before == "traced" else mc.Slice(), draws=300, seed=1)
    assert model.terms[0].route == route_before != "python" and not model.lost_gradient


def test_a_store_starts_again_too_and_resumes_on_the_same_route(miscompile, tmp_path):
    miscompile(wide, raised, ["TracedFunction"])
    first = sample_again(mc.Model(wide, params=X), draws=5000, store=tmp_path).posterior["x"]
    with pytest.warns(mc.PerformanceWarning, match="Using Metropolis.*where Python gives"):
        longer = mc.sample(mc.Model(wide, params=X), draws=8000, store=tmp_path).posterior["x"]
    np.testing.assert_array_equal(longer[:, :5000], first)
    assert_mean(longer, 0)
    assert not list(tmp_path.glob("superseded*"))


def test_wrong_draws_from_an_earlier_call_are_never_extended_or_deleted(miscompile, monkeypatch, tmp_path):
    right = mc.Model(wide, params=X)
    miscompile(wide, raised, ["TracedFunction"])
    with monkeypatch.context() as patch:
        patch.setattr(audit.Auditor, "_check", lambda *_, **__: None)
        wrong = mc.sample(mc.Model(wide, params=X), mc.Slice(), draws=1000, seed=1, store=tmp_path).posterior["x"]
    with pytest.raises(mc.StoreError, match="draws from another density"):
        mc.sample(right, mc.Slice(), draws=2000, store=tmp_path)
    trace = sample_again(
        mc.Model(wide, params=X), mc.Slice(), draws=2000, store=tmp_path, match="now in .*superseded_1"
    )
    assert_follows(trace.posterior["x"], WIDE)
    np.testing.assert_array_equal(mc.open_trace(tmp_path / "superseded_1").posterior["x"], wrong)


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"warmup": 10**9, "max_time": 0.2}], ids=["whole", "ended in warm-up"])
def test_a_gradient_that_is_nan_only_where_there_is_no_mass_is_kept(options):
    model = mc.Model(wide, params=X, gradient=lambda x: {"x": -x / 9 + 0 * np.sqrt(900 - x * x)})
    mc.sample(model, seed=1, init={"x": 1e-9}, **options)
    assert not model.lost_gradient


def test_a_gradient_that_is_nan_everywhere_gives_way_too():
    model = mc.Model(wide, params=X, gradient=lambda x: {"x": np.nan * x})
    assert_follows(sample_again(model, match="not finite").posterior["x"], WIDE)
