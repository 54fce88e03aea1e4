import copy
import pickle

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmc_engine as mc
from tests.exact import assert_mean

pytestmark = pytest.mark.arviz

IS_OLD = az.__version__.startswith("0.")
Y, SCHOOLS = np.array([2.0, 0.5, 1.5, 1.0]), ["Ash", "[b]Birch", "Cedar/2", "Dög"]


@pytest.fixture(scope="module")
def model():
    return mc.Model(
        log_prior=lambda mu, theta: mc.logpdf.normal(mu, 0, 5) + np.sum(mc.logpdf.normal(theta, mu, 1)),
        log_likelihood={"y": lambda theta, y, sigma: mc.logpdf.normal(y, theta, sigma)},
        params={"mu": mc.Real(), "theta": mc.Real(4)},
        data={"y": Y, "sigma": 3.0},
        derived=lambda mu: {"is positive": mu > 0},
        dims={"theta": ["school"], "y": ["school"]},
        coords={"school": SCHOOLS},
    )


@pytest.fixture(scope="module", params=["memory", "store"])
def trace(request, model, tmp_path_factory):
    store = tmp_path_factory.mktemp("run") if request.param == "store" else None
    return mc.sample(model, seed=1, store=store)


def test_groups_labels_and_attributes(trace):
    assert list(trace.posterior["theta"]["school"].values) == SCHOOLS
    assert (trace.posterior["is positive"].dtype, trace.sample_stats["diverging"].dtype) == (np.int64, bool)
    assert trace.log_likelihood["y"].dims == ("chain", "draw", "school")
    assert list(trace.observed_data) == ["y"] and list(trace.constant_data) == ["sigma"]
    attrs = trace.posterior.attrs
    assert (attrs["method"], attrs["seed"], attrs["stop_reason"], attrs["converged"]) == ("NUTS", 1, "ess", 1)
    assert attrs["compile_time"] > 0 and attrs["sampling_time"] > 0
    np.testing.assert_allclose(trace.log_likelihood["y"], stats.norm(trace.posterior["theta"], 3).logpdf(Y))


def test_statistics_need_no_conversion(trace, model):
    assert "theta[Dög]" in az.summary(trace).index
    assert az.ess(trace)["mu"] > 1000 and az.rhat(trace)["mu"] < 1.01
    noisier = mc.sample(model.with_data(sigma=30.0), seed=1)
    assert az.loo(trace).p_loo > 0 if hasattr(az.loo(trace), "p_loo") else az.loo(trace).p > 0
    assert az.compare({"noisier": noisier, "ours": trace}).index[0] == "ours"


@pytest.mark.parametrize("plot", [az.plot_trace, az.plot_pair, az.plot_energy])
def test_plots_draw_something(trace, plot):
    plot(trace, **({} if plot is az.plot_energy else {"var_names": ["mu", "theta"]}))
    assert any(axis.has_data() for axis in plt.gcf().axes)
    plt.close("all")


def test_netcdf_keeps_everything(trace, tmp_path):
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    back = az.from_netcdf(str(tmp_path / "trace.nc"))
    for group in ("posterior", "sample_stats", "log_likelihood", "observed_data"):
        for name, values in trace[group].data_vars.items():
            np.testing.assert_array_equal(back[group][name], values)
    assert back.posterior.attrs["seed"] == 1


def test_predictions_are_seeded_and_follow_the_draws(trace, model):
    def replicate(rng, theta, sigma):
        return {"y": rng.normal(theta, sigma)}

    predicted = mc.predict(trace, model, replicate, seed=1)
    noise = (predicted.posterior_predictive["y"] - predicted.posterior["theta"]).values
    assert_mean(noise[..., 0] ** 2, 9)
    assert abs(np.corrcoef(noise[0, :, 0], noise[1, :, 0])[0, 1]) < 4 / np.sqrt(noise.shape[1])
    again = mc.predict(trace.isel(draw=slice(10)), model, replicate, seed=1)
    np.testing.assert_array_equal(again.posterior_predictive["y"], predicted.posterior_predictive["y"][:, :10])


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    """From one log-density and a frame, through a store."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.repeat(SCHOOLS, 10), "y": generator.normal(np.repeat(Y, 10), 1)})

    def log_density(mu, theta, site, y):
        prior = mc.logpdf.normal(mu, 0, 2) + mc.logpdf.normal(theta, mu, 1).sum()
        return prior + mc.logpdf.normal(y, theta[site], 1).sum()

    model = mc.Model(log_density, params={"mu": mc.Real(), "theta": mc.Real(dims="site")}, data=frame)
    trace = mc.sample(model, draws=500, seed=1, store=tmp_path_factory.mktemp("run"))
    return model, mc.predict(mc.sample_prior(model, trace, seed=1), model, seed=1)


def test_checks_of_the_workflow_need_no_conversion(workflow):
    _, trace = workflow
    pit = az.loo_pit(trace, y="y") if IS_OLD else az.loo_pit(trace)["y"]
    assert pit.shape == (40,) and stats.kstest(np.asarray(pit), "uniform").pvalue > 0.01
    sensitivity = az.psens(trace, component="prior") if IS_OLD else az.psense(trace, group="prior")
    assert 0 < sensitivity["mu"] < 0.2
    factor = az.bayes_factor(trace, "mu", ref_val=1.0)["BF01"] if IS_OLD else _bayes_factor(trace)
    exact = stats.norm(*_posterior_of_mu(trace)).pdf(1) / stats.norm(0, 2).pdf(1)
    assert factor == pytest.approx(exact, rel=0.2)


def _bayes_factor(trace):
    return float(az.bayes_factor(trace, "mu", ref_vals=1.0)["mu"].sel(bf_type="BF01"))


def _posterior_of_mu(trace):
    precision = 1 / 4 + 4 / 1.1
    return float(trace.observed_data["y"].mean()) * 4 / 1.1 / precision, precision**-0.5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plot_ppc", {"num_pp_samples": 20}),
        ("plot_dist_comparison", {"var_names": ["mu"]}),
        ("plot_loo_pit", {"y": "y"}),
    ]
    if IS_OLD
    else [("plot_ppc_dist", {}), ("plot_prior_posterior", {}), ("plot_loo_pit", {}), ("plot_psense_dist", {})],
)
def test_plots_of_the_workflow_draw_something(workflow, name, options):
    getattr(az, name)(workflow[1], **options)
    assert any(axis.has_data() for axis in plt.gcf().axes)
    plt.close("all")


def test_kfold_can_be_compared(workflow):
    model, trace = workflow
    by_rows, by_sites = (mc.kfold(model, 4, groups, seed=1) for groups in (None, "site"))
    assert az.compare({"sites": by_sites, "rows": by_rows}).index[0] == "rows"
    assert az.compare({"sites": by_sites, "loo": az.loo(trace, pointwise=True)}).index[0] == "loo"
    assert "elpd" in str(by_rows)


def test_files_and_pickles_hold_the_whole_workflow(workflow, tmp_path):
    model, trace = workflow
    trace = mc.predict(mc.log_likelihood(trace, model), model, data={"site": ["Elm"]}, seed=1)
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    for back in (az.from_netcdf(str(tmp_path / "trace.nc")), pickle.loads(pickle.dumps(trace)), copy.deepcopy(trace)):
        for group in ("log_likelihood", "log_prior", "constant_data", "predictions_constant_data"):
            for name, values in trace[group].data_vars.items():
                np.testing.assert_array_equal(back[group][name], values)
        again = mc.predict(back, model, data={"site": ["Elm"]}, seed=1)
        np.testing.assert_array_equal(again.predictions["y"], trace.predictions["y"])


@pytest.mark.parametrize("stored", [False, True])
def test_an_axis_may_share_a_name_with_data_and_exact_steps_need_no_statistics(stored, tmp_path):
    model = mc.Model(
        params={"a": mc.Real(2), "A": mc.Integer(0, 3)},
        data={"site": [0, 1, 1], "area": [2.0, 3.0]},
        dims={"a": ["site"], "area": ["site"]},
        coords={"site": ["x", "y"]},
    )
    sweep = mc.Gibbs({("a", "A"): lambda rng: (rng.normal(size=2), rng.integers(0, 4))})
    trace = mc.sample(model, sweep, seed=1, store=tmp_path if stored else None)
    assert list(az.summary(trace).index.sort_values()) == ["A", "a[x]", "a[y]"]
    assert trace.constant_data["site"].values.tolist() == [0, 1, 1]
