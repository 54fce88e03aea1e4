import mcmc_engine as mc
from mcmc_engine import logpdf


def analyse(frame, new):
    def log_density(mean, scale, corr, effect, sigma, county, floor, y):
        total = logpdf.normal(mean, 0, 5).sum() + logpdf.exponential(scale, 1).sum() + logpdf.exponential(sigma, 1)
        total += logpdf.lkj_cholesky(corr, 2)
        total += logpdf.multivariate_normal_cholesky(effect, mean, scale[:, None] * corr).sum()
        return total + logpdf.normal(y, effect[county, 0] + effect[county, 1] * floor, sigma).sum()

    params = {"mean": mc.Real(2), "scale": mc.Positive(2), "corr": mc.CholeskyCorr(2), "sigma": mc.Positive()}
    model = mc.Model(log_density, params=params | {"effect": mc.Real(dims=("county", 2))}, data=frame)
    prior = mc.sample_prior(model, draws=1000, seed=1)
    trace = mc.predict(mc.sample(model, seed=1), model, data=new, seed=1)
    return prior.prior_predictive["y"], trace.posterior, trace.predictions["y"]
