"""NumPyro in float64, with the chains in turn inside one jitted program."""

import time
from collections.abc import Callable

import numpy as np

from bench.datasets import Data
from bench.peers.inputs import Run, inputs


def build(name: str, data: Data) -> Callable[[], None]:
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from numpyro import factor, sample

    d = inputs(name, data)
    X, y = d.get("X"), d.get("y")

    def flat(label, support=dist.constraints.real, shape=()):
        return sample(label, dist.ImproperUniform(support, (), shape))

    def normal(label, sd=1.0, *shape):
        return sample(label, dist.Normal(0.0, sd).expand(shape))

    def model():
        match name:
            case "normal":
                normal("x", 1.0, 100)
            case "eight_schools":
                theta = normal("mu", 5.0) + sample("tau", dist.HalfCauchy(5.0)) * normal("z", 1.0, 8)
                sample("y", dist.Normal(theta, d["sigma"]), obs=y)
            case "kidiq":
                beta = flat("beta", shape=(2,))
                sample("y", dist.Normal(beta[0] + beta[1] * X[:, 0], sample("sigma", dist.HalfCauchy(2.5))), obs=y)
            case "wells" | "logistic":
                sample("y", dist.BernoulliLogits(X @ normal("b", 5.0, X.shape[1])), obs=y)
            case "radon":
                level = normal("mu", 10.0) + sample("tau", dist.HalfNormal(1.0)) * normal("z", 1.0, d["J"])
                mean = level[d["county"] - 1] + normal("b", 10.0) * X[:, 0]
                sample("y", dist.Normal(mean, sample("s", dist.HalfNormal(1.0))), obs=y)
            case "diamonds":
                mean = sample("Intercept", dist.StudentT(3.0, 8.0, 10.0)) + X @ normal("b", 1.0, 24)
                sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3.0, 0.0, 10.0)))
                sample("y", dist.Normal(mean, sigma), obs=y)
            case "low_dim_gauss_mix":
                mu = flat("mu", dist.constraints.ordered_vector, (2,))
                sigma, theta = sample("sigma", dist.HalfNormal(2.0).expand([2])), sample("theta", dist.Beta(5.0, 5.0))
                parts = [dist.Normal(mu[k], sigma[k]).log_prob(y) for k in range(2)]
                mixed = jnp.logaddexp(jnp.log(theta) + parts[0], jnp.log1p(-theta) + parts[1])
                factor("y", mixed.sum() - jnp.sum(mu**2) / 8)
            case "garch11":
                mu, alpha0 = flat("mu"), flat("alpha0", dist.constraints.positive)
                alpha1 = sample("alpha1", dist.Uniform())
                beta1 = sample("share", dist.Uniform()) * (1 - alpha1)
                shocks = alpha0 + alpha1 * (y - mu) ** 2
                _, variance = jax.lax.scan(lambda v, shock: (shock + beta1 * v, v), d["sigma1"] ** 2, shocks)
                factor("y", jnp.log1p(-alpha1) + dist.Normal(mu, jnp.sqrt(variance)).log_prob(y).sum())

    return model


def prepare(name: str, data: Data, draws: int, dense: bool, chains: int = 4, warmup: int = 1000) -> Run:
    import jax
    from numpyro.infer import MCMC, NUTS

    def chain(key):
        mcmc = MCMC(NUTS(build(name, data), dense_mass=dense), num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    def keys(seed):
        return jax.random.split(jax.random.PRNGKey(seed), chains)

    program = jax.jit(lambda each: jax.lax.map(chain, each)).lower(keys(0)).compile()

    def run(seed: int) -> tuple[float, dict[str, np.ndarray]]:
        each, start = keys(seed), time.perf_counter()
        found = jax.block_until_ready(program(each))
        return time.perf_counter() - start, {key: np.asarray(value) for key, value in found.items()}

    return run


def prepare_many(name: str, datasets: list[Data], chains: int, warmup: int, draws: int) -> Run:
    """Every chain of every fit side by side under `vmap`, with the rows padded and masked. Draws are by fit first."""
    import jax
    from numpyro import distributions as dist
    from numpyro import sample
    from numpyro.infer import MCMC, NUTS

    lengths = np.array([len(data["y"]) for data in datasets])
    x, y = (np.array([np.resize(data[key], lengths.max()) for data in datasets]) for key in "xy")
    mask = np.arange(lengths.max()) < lengths[:, None]

    def model(x, y, mask):
        line = sample("a", dist.Normal(0.0, 1.0)) + sample("b", dist.Normal(0.0, 1.0)) * x
        if name == "linear":
            sample("y", dist.Normal(line, sample("s", dist.LogNormal(0.0, 0.5))).mask(mask), obs=y)
        else:
            sample("y", dist.BernoulliLogits(line).mask(mask), obs=y)

    def chain(key, *data):
        mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(key, *data)
        return mcmc.get_samples()

    def keys(seed):
        return jax.random.split(jax.random.PRNGKey(seed), (len(datasets), chains))

    program = jax.jit(jax.vmap(jax.vmap(chain, (0, None, None, None)))).lower(keys(0), x, y, mask).compile()

    def run(seed: int) -> tuple[float, dict[str, np.ndarray]]:
        each, start = keys(seed), time.perf_counter()
        found = jax.block_until_ready(program(each, x, y, mask))
        return time.perf_counter() - start, {key: np.asarray(value) for key, value in found.items()}

    return run
