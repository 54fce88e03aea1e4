"""The log-densities of `scipy.stats`, with SciPy's parameters, as formulas of `logpdf`."""

import inspect
import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.array import node_of, wrap
from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import FINDERS
from mcmc_engine.compiler.graph.densities import Density
from mcmc_engine.distributions import logpdf
from mcmc_engine.distributions.family import FAMILIES

Rule = Callable[..., Any]


def _positive(*shapes: Any) -> Any:
    return _all(*(shape > 0 for shape in shapes))


def _all(*tests: Any) -> Any:
    return np.logical_and(tests[0], _all(*tests[1:])) if tests else True


def _probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


class _Family(NamedTuple):
    formula: Rule  # Of `x - loc`, the shapes and, if it is continuous, the scale.
    valid: Rule = _positive  # Of the shapes.


def _standard(formula: Rule) -> Rule:
    """For a family with bounds, which SciPy tests on the standard score."""
    return lambda x, *rest: formula(x / rest[-1], *rest[:-1]) - np.log(rest[-1])


def _half(formula: Rule) -> Rule:
    return lambda x, scale: formula(x, 0, scale) + np.where(x < 0, -np.inf, math.log(2))


_FAMILIES = {
    "norm": _Family(lambda x, scale: logpdf.normal(x, 0, scale)),
    "t": _Family(lambda x, df, scale: logpdf.student_t(x, df, 0, scale)),
    "cauchy": _Family(lambda x, scale: logpdf.cauchy(x, 0, scale)),
    "laplace": _Family(lambda x, scale: logpdf.laplace(x, 0, scale)),
    "logistic": _Family(lambda x, scale: logpdf.logistic(x, 0, scale)),
    "halfnorm": _Family(_half(logpdf.normal)),
    "halfcauchy": _Family(_half(logpdf.cauchy)),
    "lognorm": _Family(lambda x, s, scale: logpdf.lognormal(x, np.log(scale), s)),
    "expon": _Family(logpdf.exponential),
    "gamma": _Family(logpdf.gamma),
    "chi2": _Family(lambda x, df, scale: logpdf.gamma(x, df / 2, 2 * scale)),
    "invgamma": _Family(logpdf.inverse_gamma),
    "weibull_min": _Family(logpdf.weibull),
    "uniform": _Family(_standard(lambda z: logpdf.uniform(z, 0, 1))),
    "beta": _Family(_standard(logpdf.beta)),
    "truncnorm": _Family(_standard(lambda z, a, b: logpdf.truncated_normal(z, 0, 1, a, b)), np.less),
    "vonmises": _Family(_standard(lambda z, kappa: logpdf.von_mises(z, 0, kappa)), lambda kappa: kappa >= 0),
    "bernoulli": _Family(logpdf.bernoulli, _probability),
    "binom": _Family(logpdf.binomial, lambda n, p: _all(n >= 0, n == np.floor(n), _probability(p))),
    "poisson": _Family(logpdf.poisson, lambda mu: mu >= 0),
    "nbinom": _Family(
        lambda k, n, p: logpdf.negative_binomial(k, n * (1 - p) / p, n), lambda n, p: _all(n > 0, p > 0, p <= 1)
    ),
}


# Our family, and its parameters from SciPy's. A `loc` or `scale` that is not taken must have its default.
_MEMBERS: dict[str, tuple[str, Rule]] = {
    "norm": ("normal", lambda loc, scale: {"mu": loc, "sigma": scale}),
    "t": ("student_t", lambda df, loc, scale: {"nu": df, "mu": loc, "sigma": scale}),
    "cauchy": ("cauchy", lambda loc, scale: {"loc": loc, "scale": scale}),
    "laplace": ("laplace", lambda loc, scale: {"loc": loc, "scale": scale}),
    "logistic": ("logistic", lambda loc, scale: {"loc": loc, "scale": scale}),
    "lognorm": ("lognormal", lambda s, scale: {"mu": np.log(scale), "sigma": s}),
    "expon": ("exponential", lambda scale: {"scale": scale}),
    "gamma": ("gamma", lambda a, scale: {"shape": a, "scale": scale}),
    "chi2": ("gamma", lambda df, scale: {"shape": df / 2, "scale": 2 * scale}),
    "invgamma": ("inverse_gamma", lambda a, scale: {"shape": a, "scale": scale}),
    "weibull_min": ("weibull", lambda c, scale: {"shape": c, "scale": scale}),
    "uniform": ("uniform", lambda loc, scale: {"low": loc, "high": loc + scale}),
    "beta": ("beta", lambda a, b: {"a": a, "b": b}),
    "truncnorm": (
        "truncated_normal",
        lambda a, b, loc, scale: {"mu": loc, "sigma": scale, "low": loc + a * scale, "high": loc + b * scale},
    ),
    "vonmises": ("von_mises", lambda kappa, loc: {"mu": loc, "kappa": kappa}),
    "bernoulli": ("bernoulli", lambda p: {"p": p}),
    "binom": ("binomial", lambda n, p: {"n": n, "p": p}),
    "poisson": ("poisson", lambda mu: {"rate": mu}),
    "nbinom": ("negative_binomial", lambda n, p: {"mu": n * (1 - p) / p, "phi": n}),
}
_OWN_DENSITIES = {name: Density(f"scipy.stats.{name}", f"scipy.stats.{name}") for name in _FAMILIES}


def _recorded(name: str, value: Any, variate: Any, parameters: dict[str, Any]) -> Any:
    if name in _MEMBERS:
        family, convert = _MEMBERS[name]
        taken = inspect.signature(convert).parameters
        others = [(item, {"loc": 0, "scale": 1}[key]) for key, item in parameters.items() if key not in taken]
        if all(isinstance(item, np.number) and item == default for item, default in others):
            return as_density(FAMILIES[family], value, variate, convert(*(parameters[key] for key in taken)))
    return as_density(_OWN_DENSITIES[name], value, variate, parameters)


def _floats(value: Any) -> Any:
    return wrap(node_of(value)).astype(float)


def _univariate(scipy_name: str, signature: inspect.Signature, /, *arguments: Any, **keywords: Any) -> Any:
    family = _FAMILIES[scipy_name]
    given = signature.bind(*arguments, **keywords)
    given.apply_defaults()
    values = {name: _floats(value) for name, value in given.arguments.items()}
    parameters = dict(list(values.items())[1:])
    scale, loc = [values.pop("scale")] if "scale" in values else [], values.pop("loc")
    x, *shapes = values.values()
    # SciPy gives NaN for invalid parameters, where `logpdf` gives -inf. As a term of its own, this hinders no folding.
    invalid = np.where(_all(family.valid(*shapes), _positive(*scale)), 0.0, np.nan)
    return _recorded(scipy_name, family.formula(x - loc, *shapes, *scale) + invalid, given.args[0], parameters)


def _multivariate_normal(x: Any, mean: Any = None, cov: Any = 1) -> Any:
    """Only the shapes that SciPy does not reinterpret. It reads the lower triangle alone."""
    variate, x, cov = x, _floats(x), _floats(cov)
    mean = np.zeros(cov.shape[:1]) if mean is None else _floats(mean)
    if mean.ndim != 1 or mean.size < 2 or x.shape[-1:] != mean.shape or cov.shape != 2 * mean.shape:
        refuse("`multivariate_normal` is traced only with a vector for its mean and a matrix for its covariance")
    found = logpdf.multivariate_normal(variate, mean, np.tril(cov) + np.tril(cov, -1).T)
    return found.reshape([length for length in found.shape if length != 1])


def _dirichlet(x: Any, alpha: Any) -> Any:
    variate, x, alpha = x, _floats(x), _floats(alpha)
    if x.ndim != 1 or x.shape != alpha.shape:
        refuse("`dirichlet` is traced only for one whole vector")
    return logpdf.dirichlet(variate, alpha)


class _Density(NamedTuple):
    method: str
    rule: Rule


@cache
def _densities() -> dict[Any, _Density]:
    from scipy import stats

    table = {
        stats.multivariate_normal: _Density("logpdf", _multivariate_normal),
        stats.dirichlet: _Density("logpdf", _dirichlet),
    }
    for name in _FAMILIES:
        original = getattr(stats, name)
        discrete, plain = isinstance(original, stats.rv_discrete), inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = ["k" if discrete else "x", *(original.shapes or "").replace(",", " ").split()]
        optional = {"loc": 0} if discrete else {"loc": 0, "scale": 1}
        parameters = [inspect.Parameter(name, plain) for name in names]
        parameters += [inspect.Parameter(name, plain, default=value) for name, value in optional.items()]
        rule = partial(_univariate, name, inspect.Signature(parameters))
        table[original] = _Density("logpmf" if discrete else "logpdf", rule)
    return table


def _density(distribution: Any) -> _Density | None:
    """A frozen distribution holds a copy of SciPy's object. Some classes serve two distributions, by their bounds."""
    if "scipy.stats" not in sys.modules:
        return None
    for original, density in _densities().items():
        if type(distribution) is type(original) and all(
            getattr(distribution, name, None) == getattr(original, name, None) for name in ("name", "a", "b")
        ):
            return density
    return None


class Frozen:
    """What a call such as `stats.norm(mu, sigma)` gives, when its arguments depend on parameters."""

    def __init__(self, density: _Density, /, *arguments: Any, **keywords: Any) -> None:
        self._density, self._arguments, self._keywords = density, arguments, keywords

    def __getattr__(self, name: str) -> Rule:
        if name != self._density.method:
            refuse(f"`{name}` of a distribution that depends on a parameter cannot be traced")
        return lambda x: wrap(node_of(self._density.rule(x, *self._arguments, **self._keywords)))


def _frozen(value: Any) -> Frozen | None:
    """The same for a distribution that SciPy has frozen, if it is one that can be traced."""
    match type(value).__module__.startswith("scipy.stats.") and type(value).__name__:
        case "rv_continuous_frozen" | "rv_discrete_frozen" if density := _density(value.dist):
            return Frozen(density, *value.args, **value.kwds)
        case "multivariate_normal_frozen" if not value.allow_singular:
            return Frozen(_Density("logpdf", _multivariate_normal), value.mean, value.cov)
        case "dirichlet_frozen":
            return Frozen(_Density("logpdf", _dirichlet), value.alpha)
    return None


class _Finder:
    def rule_for(self, function: object) -> Rule | None:
        """What stands for a distribution's call or method, on values that depend on parameters."""
        if density := _density(function):
            return partial(Frozen, density)
        if inspect.ismethod(function) and function.__name__ in ("logpdf", "logpmf"):
            if density := _density(function.__self__):
                return density.rule
            if twin := _frozen(function.__self__):
                return getattr(twin, function.__name__)
        return None

    def has_rules_for_methods(self, value: object) -> bool:
        return _frozen(value) is not None


FINDERS.append(_Finder())
