"""A fast form that is wrong only where the first examples miss is caught, and the call ends with the right result."""

import math
import warnings

import numpy as np
import pytest
from scipy import special, stats

from mcmc_engine import direct
from mcmc_engine.compiler import cache
from mcmc_engine.compiler.audit import Allowance
from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from mcmc_engine.compiler.recorder import CaseRecorder
from mcmc_engine.direct import drawing, pointwise, rows
from mcmc_engine.direct.frozen import as_proposal
from mcmc_engine.direct.pointwise import Pointwise
from mcmc_engine.errors import PerformanceWarning
from mcmc_kernels.calls import PythonCall
from tests.auditing import mended
from tests.random.fit import assert_follows, assert_mean

pytestmark = pytest.mark.usefixtures("no_time_to_spare")


@pytest.fixture(autouse=True)
def no_code_from_other_tests(monkeypatch):
    monkeypatch.setattr(cache, "BETWEEN_CALLS", cache.CodeCache(most_entries=64))


@pytest.fixture
def corrupt(monkeypatch):
    """Make all compiled code give `fault(x, value)`, where `x` is a point's last coordinate."""

    def install(fault):
        apply_to_rows, apply_in_runs = rows.apply_to_rows, pointwise.apply_in_runs

        def on_rows(routine, argument, result, points, out, at, end):
            done = slice(int(at[0]), end)
            apply_to_rows(routine, argument, result, points, out, at, end)
            if not isinstance(routine, PythonCall):
                out[done, 0] = fault(points[done, -1], out[done, 0])

        def in_runs(routine, argument, result, points, out, run):
            apply_in_runs(routine, argument, result, points, out, run)
            out[:] = fault(points.reshape(len(out), -1)[:, -1], out)

        monkeypatch.setattr(rows, "apply_to_rows", on_rows)
        monkeypatch.setattr(pointwise, "apply_in_runs", in_runs)

    return install


def normal(x):
    """It takes no arrays, and so is compiled."""
    return -math.pow(x, 2) / 2


DRAWS = {
    "rejection": lambda: direct.rejection(normal, stats.laplace(), 20_000, seed=1).draws,
    "importance": lambda: direct.importance(normal, stats.laplace(), 20_000, seed=1).log_weights,
    "inversion": lambda: direct.inverse_transform(1000, log_density=normal, seed=1),
    "adaptive": lambda: direct.adaptive_rejection(normal, 1000, seed=1).draws,
    "cdf": lambda: direct.inverse_transform(1000, cdf=lambda x: math.erfc(-x / math.sqrt(2)) / 2, seed=1),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize(
    "fault",
    [
        lambda x, value: np.where((x > 3.7) & (x < 50), value + 1, value),
        lambda x, value: np.where((x > 1.5) & (x < 1.6), -np.inf, value),
        lambda x, value: np.where((x < -3) & (x > -50), np.nan, value),
    ],
    ids=["a tail", "a hole", "NaN"],
)
def test_a_wrong_density_starts_again_from_the_same_seed(name, fault, corrupt):
    expected = DRAWS[name]()
    corrupt(fault)
    found = mended(DRAWS[name], r"compiled, it gives .* where Python gives .*, at x=.*Starting again, in Python")
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["rejection", "importance", "inversion", "cdf"])
def test_time_to_spare_goes_on_ordinary_points(name, corrupt, monkeypatch):
    monkeypatch.setattr(Allowance, "remains", True)
    expected = DRAWS[name]()
    corrupt(lambda x, value: np.where((x > 0.7) & (x < 2.2), value - 1e-3, value))
    np.testing.assert_allclose(mended(DRAWS[name], "compiled, it gives"), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_loop_that_is_wrong_at_the_extreme_alone(threads, corrupt):
    def draw():
        return direct.inverse_transform(2**20, ppf=lambda u: -np.log(u), seed=np.random.default_rng(1), threads=threads)

    expected = draw()
    corrupt(lambda u, value: np.where(value == expected.max(), 1.0, value))
    np.testing.assert_allclose(mended(draw, "into a loop, it gives 1.0 where"), expected, rtol=1e-12)


def test_an_extreme_result_at_an_ordinary_point(corrupt):
    result = direct.importance(normal, stats.laplace(), 50_000, seed=1)
    expected = result.expectation(lambda x: math.cos(x))
    corrupt(lambda x, value: np.where(x == result.draws[31_234], 1e4, value))
    assert mended(lambda: result.expectation(lambda x: math.cos(x)), "f: compiled") == pytest.approx(expected)


def test_a_function_that_mixes_points_only_where_no_example_lies():
    def holed(x):
        return np.where(np.any((x > 2) & (x < 2.01)), -np.inf, -x * x / 2)

    draws = mended(lambda: direct.rejection(holed, stats.laplace(), 20_000, seed=1), "on an array of points").draws
    assert not np.any((draws > 2) & (draws < 2.01))
    assert_mean(draws**2, 1 - 0.01 * stats.norm.pdf(2) * 3)


def test_an_error_in_python_is_the_users():
    def only_arrays_pass(x):
        if np.ndim(x) == 0 and 3.5 < x < 100:
            raise KeyError("too far")
        return -x * x / 2

    with pytest.raises(KeyError, match="too far") as error:
        direct.importance(only_arrays_pass, stats.laplace(), 10_000, seed=1)
    assert "in Python. The point was" in error.value.__notes__[-1]


def test_an_error_in_compiled_code_alone_is_not(monkeypatch):
    apply_to_rows = rows.apply_to_rows

    def failing(routine, argument, result, points, out, at, end):
        if not isinstance(routine, PythonCall) and (points > 0.99).any():
            at[0] = points.argmax()
            raise IndexError("no such element")
        apply_to_rows(routine, argument, result, points, out, at, end)

    monkeypatch.setattr(rows, "apply_to_rows", failing)
    draws = mended(lambda: direct.inverse_transform(20_000, ppf=lambda u: math.sqrt(u), seed=1), "raises IndexError")
    assert_mean(draws, 2 / 3)


def test_the_functions_of_proposals(corrupt):
    corrupt(lambda x, value: np.where((x > 7) & (x < 50), value + 0.5, value))
    own = direct.Proposal(lambda rng, size: rng.laplace(size=size), lambda x: -math.fabs(x) - math.log(2))
    result = mended(lambda: direct.importance(stats.laplace.logpdf, own, 50_000, seed=1), "proposal's log_density")
    np.testing.assert_allclose(result.log_weights, 0, atol=1e-12)
    doubled = direct.Transformed(stats.laplace(), lambda x: 2 * float(x), lambda y: y / 2)
    draws = mended(lambda: doubled.draw(50_000, seed=1), "forward: compiled")
    np.testing.assert_array_equal(draws, 2 * as_proposal(stats.laplace()).draw(50_000, seed=1))


def test_a_wrong_draw(monkeypatch):
    proposal = direct.Proposal(lambda rng: rng.normal() + rng.normal(), lambda x: -x * x / 4)
    expected, draw_rows = proposal.draw(50_000, seed=1), drawing.draw_rows

    def wrong_in_the_tail(routine, stream, result, out, states, at, end):
        done = slice(int(at[0]), end)
        draw_rows(routine, stream, result, out, states, at, end)
        if not isinstance(routine, PythonCall):
            out[done] += out[done] > 5

    monkeypatch.setattr(drawing, "draw_rows", wrong_in_the_tail)
    monkeypatch.setattr(proposal._draw._compiled, "policy", WITHOUT_NUMBA)
    np.testing.assert_array_equal(mended(lambda: proposal.draw(50_000, seed=1), "proposal's draw"), expected)


def test_rounding_and_undefined_points_are_no_mismatch():
    with warnings.catch_warnings():
        warnings.simplefilter("error", PerformanceWarning)
        draws = direct.inverse_transform(2**20, ppf=lambda u: np.exp(u**3) - 1, seed=1)
        assert_follows(np.log1p(draws[draws > 0]) ** (1 / 3), stats.uniform())
        logistic = direct.QuantileTable(cdf=lambda x: 1 / (1 + math.exp(-x)))
        gamma = direct.QuantileTable(log_density=lambda x: math.log(x * x * math.exp(-x)), support=(0, np.inf))
    assert logistic.ppf(0.9) == pytest.approx(special.logit(0.9))
    assert gamma.ppf(0.9) == pytest.approx(stats.gamma(3).ppf(0.9))


def test_the_calls_in_python_do_not_grow_with_the_work():
    function = Pointwise(lambda x: x * x, "f", np.arange(5.0))
    for start in range(0, 10**6, 1000):  # Every block brings a new extreme.
        function(np.arange(start, start + 1000.0))
    (checks,) = function.checks()
    assert checks.essential <= 8 and checks.total < 50
    assert not list(function.checks())


@pytest.mark.parametrize("columns", [1, 3])
def test_a_recorder_keeps_the_extremes_of_every_column(columns):
    generator, recorder = np.random.default_rng(1), CaseRecorder()
    points = generator.normal(size=(200_000, columns)) * 10.0 ** np.arange(columns)
    values = np.where(generator.random(len(points)) < 0.1, -np.inf, generator.normal(size=len(points)))
    for block in np.split(np.arange(len(points)), 40):
        recorder.record(points[block], values[block])
    cases, _ = recorder.take_cases()
    for extreme in np.min, np.max:
        np.testing.assert_array_equal(extreme(cases.points, axis=0), extreme(points, axis=0))
        assert extreme(cases.values[np.isfinite(cases.values)]) == extreme(values[np.isfinite(values)])
        assert extreme(cases.points[np.isinf(cases.values), 0]) == extreme(points[np.isinf(values), 0])
