import numpy as np
import pytest
from scipy import stats

from mcmc_engine.direct import adaptive, adaptive_rejection
from mcmc_engine.errors import ModelError
from tests.random.fit import assert_follows

INF = np.inf
CASES = {
    "normal": (lambda x: -x * x / 2 - 1e5, (-INF, INF), stats.norm()),
    "far and narrow": (lambda x: -0.5 * ((x - 1e6) / 1e-3) ** 2, (-INF, INF), stats.norm(1e6, 1e-3)),
    "far tail": (lambda x: -x * x / 2, (38, INF), stats.truncnorm(38, INF)),
    "gamma": (lambda x: 0.5 * np.log(x) - x, (0, INF), stats.gamma(1.5)),
    "large terms that cancel": (lambda x: 1e9 * np.log(x) - 1e9 * x + 1e9, (0, INF), stats.norm(1 + 1e-9, 1e-9**0.5)),
    "straight": (lambda x: -x, (0, INF), stats.expon()),
    "kink": (lambda x: -abs(x - 3.3), (-INF, INF), stats.laplace(3.3)),
    "flat, with edges": (stats.uniform(2, 3).logpdf, (-INF, INF), stats.uniform(2, 3)),
    "overflowing": (lambda x: -x - np.exp(-x), (-INF, INF), stats.gumbel_r()),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", CASES)
def test_fit(case):
    log_density, support, exact = CASES[case]
    result = adaptive_rejection(log_density, 10**6, support, seed=1)
    assert_follows(result.draws, exact)
    assert 0.99 < result.acceptance_rate <= 1


def test_a_coarse_envelope_is_exact_too(monkeypatch):
    # A fine envelope hides a fault in the rejection step, which then decides one draw in 200.
    monkeypatch.setattr(adaptive, "_ROUNDS", 0)
    result = adaptive_rejection(lambda x: -x * x / 2, 10**6, seed=2)
    assert_follows(result.draws, stats.norm())
    assert result.acceptance_rate < 0.97


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: np.logaddexp(-((x - 20) ** 2) / 2, -((x + 20) ** 2) / 2),
        lambda x: np.logaddexp(-((x - 1.1) ** 2) / 2, -((x + 1.1) ** 2) / 2),
        lambda x: np.where(np.abs(x) < 0.5, -np.inf, -x * x),
        stats.t(30).logpdf,
        stats.gamma(0.9).logpdf,
    ],
)
@pytest.mark.parametrize("size", [1, 10**5])
def test_other_shapes_are_refused(log_density, size):
    with pytest.raises(ModelError, match="not log-concave"):
        adaptive_rejection(log_density, size, seed=1)


@pytest.mark.parametrize("log_density", [lambda x: 0 * x, lambda x: -x])
def test_an_improper_density_is_refused(log_density):
    with pytest.raises(ModelError, match="does not fall"):
        adaptive_rejection(log_density, 10, seed=1)
