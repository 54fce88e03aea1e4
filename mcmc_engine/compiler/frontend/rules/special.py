"""Rules for `scipy.special`."""

import math
from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend.functions import isnan, log_softmax, logsumexp, softmax, trunc
from mcmc_engine.compiler.frontend.registry import Rule, Rules, on_nodes, once_imported
from mcmc_engine.compiler.graph import bessel, incomplete, voigt  # noqa: F401 (they add to `OF_SCIPY`)
from mcmc_engine.compiler.graph.elementwise import Elementwise, equal, where
from mcmc_engine.compiler.graph.maths import exp, floor, fmod, log, log1p, softplus
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.special import OF_SCIPY, betaln, erfc, gammaln, i1e


def x_times(logarithm: Elementwise, x: Node, y: Node) -> Node:
    return where(equal(x, 0) & ~isnan(y) & ~(abs(logarithm(y)) < np.inf), 0.0, x * logarithm(y))


def _sign_of_gamma(x: Node) -> Node:
    return where((x < 0) & equal(fmod(floor(x), 2), -1), -1.0, 1.0)


def gamma(x: Node) -> Node:
    size = exp(gammaln(x))
    return where((x < 0) & equal(floor(x), x), np.nan, _sign_of_gamma(x) * size)


def beta(a: Node, b: Node) -> Node:
    return _sign_of_gamma(a) * _sign_of_gamma(b) * _sign_of_gamma(a + b) * exp(betaln(a, b))


def logit(p: Node) -> Node:
    """Near 1/2 the logs of `p` and `1 - p` cancel, so there both are taken relative to 1/2."""
    centred = 2 * p - 1
    middle = abs(centred) < 0.5
    return log(where(middle, 2 * p, p)) - log1p(-where(middle, centred, p))


_BY_NAME: dict[str, Rule] = {
    **{primitive.name: primitive for primitive in OF_SCIPY},
    "log_expit": lambda x: -softplus(-x),
    "logit": logit,
    "ndtr": lambda x: 0.5 * erfc(x * -math.sqrt(0.5)),
    "xlogy": partial(x_times, log),
    "xlog1py": partial(x_times, log1p),
    "loggamma": lambda x: where(x < 0, np.nan, gammaln(x)),
    "gamma": gamma,
    "beta": beta,
    "i1": lambda x: i1e(x) * exp(abs(x)),
    "yn": lambda n, x: bessel.yv(trunc(n), x),
    "kn": lambda n, x: bessel.kv(trunc(n), x),
}


@once_imported("scipy.special")
def _rules() -> Rules:
    from scipy import special

    return {
        **{getattr(special, name): on_nodes(rule) for name, rule in _BY_NAME.items()},
        special.logsumexp: on_nodes(logsumexp, "a", "b"),
        special.softmax: on_nodes(softmax, "x"),
        special.log_softmax: on_nodes(log_softmax, "x"),
    }
