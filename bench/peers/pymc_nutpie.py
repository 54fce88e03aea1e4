"""nutpie, on PyMC models compiled with Numba."""

import time
from typing import Any

import numpy as np

from bench.datasets import Data
from bench.peers.inputs import Run, inputs


def build(name: str, data: Data) -> Any:
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    d = inputs(name, data)
    X, y = d.get("X"), d.get("y")
    with pm.Model() as model:
        match name:
            case "normal":
                pm.Normal("x", shape=100)
            case "eight_schools":
                mu, tau, z = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("z", shape=8)
                pm.Normal("y", mu + tau * z, d["sigma"], observed=y)
            case "kidiq":
                beta = pm.Flat("beta", shape=2)
                pm.Normal("y", beta[0] + beta[1] * X[:, 0], pm.HalfCauchy("sigma", 2.5), observed=y)
            case "wells" | "logistic":
                pm.Bernoulli("y", logit_p=X @ pm.Normal("b", 0, 5, shape=X.shape[1]), observed=y)
            case "radon":
                level = pm.Normal("mu", 0, 10) + pm.HalfNormal("tau", 1) * pm.Normal("z", shape=d["J"])
                pm.Normal(
                    "y", level[d["county"] - 1] + pm.Normal("b", 0, 10) * X[:, 0], pm.HalfNormal("s", 1), observed=y
                )
            case "rats":
                spread = {key: pm.Gamma(f"tau_{key}", 0.001, 0.001, initval=0.05) ** -0.5 for key in "aby"}
                means = {key: pm.Normal(f"mu_{key}", 0, 1000, initval=at) for key, at in (("a", 240), ("b", 6))}
                a, b = (pm.Normal(key, means[key], spread[key], shape=30) for key in "ab")
                rat = data["rat"] - 1
                pm.Normal("y", a[rat] + b[rat] * (data["x"] - data["xbar"]), spread["y"], observed=y)
            case "diamonds":
                mean = pm.StudentT("Intercept", nu=3, mu=8, sigma=10) + X @ pm.Normal("b", shape=24)
                pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=y)
            case "low_dim_gauss_mix":
                mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
                sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
                parts = [pm.logp(pm.Normal.dist(mu[k], sigma[k]), y) for k in range(2)]
                pm.Potential("y", pt.logaddexp(pt.log(theta) + parts[0], pt.log1p(-theta) + parts[1]).sum())
            case "garch11":
                mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1")
                beta1, first = pm.Uniform("share") * (1 - alpha1), pt.as_tensor(np.float64(d["sigma1"] ** 2))
                shocks = alpha0 + alpha1 * (y[:-1] - mu) ** 2
                later = pytensor.scan(
                    lambda shock, v, b: shock + b * v, [shocks], [first], [beta1], return_updates=False
                )
                pm.Potential("jacobian", pt.log1p(-alpha1))
                pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=y)
    return model


def prepare(name: str, data: Data, draws: int, metric: str, chains: int = 4) -> Run:
    """nutpie chooses its own warm-up, which is shorter than the others' 1,000."""
    import nutpie

    model = nutpie.compile_pymc_model(build(name, data))

    def run(seed: int) -> tuple[float, dict[str, np.ndarray]]:
        start = time.perf_counter()
        options = {"save_warmup": False, "progress_bar": False, "adaptation": metric}
        trace = nutpie.sample(model, draws=draws, chains=chains, cores=1, seed=seed, **options)
        return time.perf_counter() - start, {key: value.values for key, value in trace.posterior.data_vars.items()}

    return run
