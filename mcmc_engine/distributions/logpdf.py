"""Normalised log-densities that work alike in plain Python and in compiled models.

Each is elementwise and broadcasts. It is -inf outside its support or for invalid parameters, and NaN for NaN input.
"""

from mcmc_engine.distributions.continuous import (
    beta,
    cauchy,
    exponential,
    gamma,
    inverse_gamma,
    laplace,
    logistic,
    lognormal,
    normal,
    student_t,
    truncated_normal,
    uniform,
    von_mises,
    weibull,
)
from mcmc_engine.distributions.discrete import (
    bernoulli,
    bernoulli_logit,
    binomial,
    binomial_logit,
    negative_binomial,
    poisson,
    poisson_log,
)
from mcmc_engine.distributions.multivariate import (
    categorical_logit,
    dirichlet,
    lkj_cholesky,
    multivariate_normal,
    multivariate_normal_cholesky,
)

__all__ = [
    "bernoulli",
    "bernoulli_logit",
    "beta",
    "binomial",
    "binomial_logit",
    "categorical_logit",
    "cauchy",
    "dirichlet",
    "exponential",
    "gamma",
    "inverse_gamma",
    "laplace",
    "lkj_cholesky",
    "logistic",
    "lognormal",
    "multivariate_normal",
    "multivariate_normal_cholesky",
    "negative_binomial",
    "normal",
    "poisson",
    "poisson_log",
    "student_t",
    "truncated_normal",
    "uniform",
    "von_mises",
    "weibull",
]
