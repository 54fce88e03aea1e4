"""Large data are held once, and their rows are summed in shards."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import special, stats

import mcmc_engine as mc
from mcmc_engine import large, logpdf
from mcmc_engine.chains import run
from tests.exact import assert_follows

ROWS, COLUMNS, GROUPS = 60_011, 6, 40
PARAMS = {"b": mc.Real(COLUMNS), "s": mc.Positive(), "u": mc.Real(GROUPS)}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    return {
        "X": X,
        "flag": rng.random(ROWS) < 0.4,
        "y": rng.normal(size=ROWS),
        "k": rng.poisson(2, ROWS),
        "g": rng.integers(GROUPS, size=ROWS),
    }


def spread_of_all(b, X, y):
    """Its second sum needs its first."""
    predictor = np.tanh(X @ b)
    return np.sum(logpdf.cauchy(y, predictor - predictor.mean(), 1))


DENSITIES = {
    "logistic": lambda b, X, flag: np.sum(logpdf.bernoulli_logit(flag, X @ b)),
    "robust, with groups": lambda b, s, u, X, y, g: np.sum(logpdf.student_t(y, 4, X @ b + u[g], s)),
    "counts": lambda b, X, k: np.sum(logpdf.poisson_log(k, X @ b)),
    "huge counts": lambda b, X, k: np.sum(logpdf.poisson(2 * 10**9 + k * 10**4, 2e9 * np.exp(1e-5 * X @ b))),
    "a mixture": lambda b, s, X, y: np.sum(np.logaddexp(logpdf.normal(y, X @ b, s), logpdf.normal(y, X[:, 0], 2))),
    "in stages": spread_of_all,
}


@pytest.mark.parametrize("name", DENSITIES)
def test_sums_in_shards_match_numpy_and_finite_differences(data, name):
    rng, function = np.random.default_rng(1), DENSITIES[name]
    model = mc.Model(function, params=PARAMS, data=data)
    point = {"b": rng.normal(0, 0.3, COLUMNS), "s": 1.3, "u": rng.normal(size=GROUPS)}
    direction = {key: rng.normal(size=np.shape(value)) for key, value in point.items()}

    def along(step):
        moved = {key: point[key] + step * direction[key] for key in point} | data
        return function(**{key: moved[key] for key in model.terms[0].names})

    assert model.log_density(**point) == pytest.approx(along(0), rel=1e-11)
    slope = sum(np.sum(value * direction[key]) for key, value in model.gradient(**point).items())
    assert slope == pytest.approx((along(1e-4) - along(-1e-4)) / 2e-4, rel=1e-5)
    assert model.terms[0].traced.has_shards or name in ("huge counts", "in stages")


def test_threads_share_a_chains_gradient_and_change_no_draw(data, monkeypatch):
    def log_density(a, x, flag):
        return np.sum(logpdf.bernoulli_logit(flag, a * x))

    crews, helpers = [], run.helpers

    @contextmanager
    def watched(count):
        with helpers(count) as crew:
            crews.extend(crew)
            yield crew

    monkeypatch.setattr(run, "helpers", watched)
    x, flag = data["y"], data["flag"]
    model = mc.Model(log_density, params={"a": mc.Real()}, data={"x": x, "flag": flag})
    alone, helped = (mc.sample(model, chains=1, draws=1500, seed=1, threads=count) for count in (1, 3))
    assert sum(helper.shards for helper in crews) > 0
    np.testing.assert_array_equal(alone.posterior["a"], helped.posterior["a"])
    grid = np.linspace(-0.05, 0.05, 101)
    weights = special.softmax([log_density(a, x, flag) for a in grid])
    mean = weights @ grid
    assert_follows(helped.posterior["a"], stats.norm(mean, np.sqrt(weights @ (grid - mean) ** 2)))


def logistic(b, X, flag):
    return np.sum(logpdf.bernoulli_logit(flag, X @ b))


def linear(b, X, flag):
    return np.sum(logpdf.normal(flag, X @ b, 1))


@pytest.fixture(scope="module")
def design():
    rng = np.random.default_rng(0)
    return {"X": rng.normal(size=(100_000, 50)), "flag": rng.random(100_000) < 0.5}


def peak_bytes(function, data):
    tracemalloc.start()
    try:
        model = mc.Model(function, params={"b": mc.Real(50)}, data=data)
        with pytest.warns(mc.ConvergenceWarning):
            mc.sample(model, mc.NUTS(max_depth=1), draws=2, warmup=0, init={"b": 0.0}, seed=1)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("function", [logistic, linear])
def test_a_design_is_copied_once_and_a_mapped_one_never(design, function, tmp_path):
    np.save(tmp_path / "X.npy", design["X"])
    mapped = design | {"X": np.load(tmp_path / "X.npy", mmap_mode="r")}
    peak_bytes(function, mapped)  # For whatever is imported.
    assert peak_bytes(function, mapped) < 0.5 * design["X"].nbytes
    assert peak_bytes(function, design) < 1.5 * design["X"].nbytes


def test_later_changes_to_an_array_do_not_reach_the_model_or_are_refused(design, tmp_path):
    X, b = design["X"][:30_000].copy(), np.full(50, 0.1)
    assert X.nbytes > large.LARGE_BYTES
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, X.shape)
    mapped[:] = X
    copied, borrowed = (
        mc.Model(logistic, params={"b": mc.Real(50)}, data={"X": array, "flag": design["flag"][:30_000]})
        for array in (X, mapped)
    )
    before = copied.log_density(b=b)
    assert borrowed.log_density(b=b) == before
    X[7, 3] = mapped[7, 3] = 100.0
    assert copied.log_density(b=b) == before
    with pytest.raises(mc.ModelError, match=r"data\['X'\] has changed"):
        mc.sample(borrowed)
