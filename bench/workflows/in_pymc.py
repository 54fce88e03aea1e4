import pandas as pd
import pymc as pm


def analyse(frame, new):
    county, counties = pd.factorize(frame["county"], sort=True)
    with pm.Model(coords={"county": counties, "term": [0, 1]}):
        mean, sigma = pm.Normal("mean", 0, 5, dims="term"), pm.Exponential("sigma", 1)
        factor, _, scale = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        pm.Deterministic("scale", scale)
        effect = pm.MvNormal("effect", mean, chol=factor, dims=("county", "term"))
        pm.Normal("y", effect[county, 0] + effect[county, 1] * frame["floor"].values, sigma, observed=frame["y"])
        prior = pm.sample_prior_predictive(1000, random_seed=1)
        trace = pm.sample(chains=4, cores=1, nuts_sampler="nutpie", random_seed=1, progressbar=False)
        unseen = pm.MvNormal("unseen", mean, chol=factor)
        pm.Normal("new", unseen[0] + unseen[1] * new["floor"].values, sigma)
        predicted = pm.sample_posterior_predictive(trace, var_names=["new"], random_seed=1, progressbar=False)
    return prior.prior_predictive["y"], trace.posterior, predicted.posterior_predictive["new"]
