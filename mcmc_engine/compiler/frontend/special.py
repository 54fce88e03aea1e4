"""The elementwise functions of `scipy.special` on nodes, by name."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend.functions import equal, exp, isnan, log
from mcmc_engine.compiler.graph.build import apply, where
from mcmc_engine.compiler.graph.node import Node


def x_times(op: str, x: Node, y: Node) -> Node:
    return where(equal(x, 0) & ~isnan(y) & ~(abs(apply(op, y)) < np.inf), 0.0, x * apply(op, y))


def _sign_of_gamma(x: Node) -> Node:
    return where((x < 0) & equal(apply("fmod", apply("floor", x), 2), -1), -1.0, 1.0)


def gamma(x: Node) -> Node:
    size = exp(apply("gammaln", x))
    return where((x < 0) & equal(apply("floor", x), x), np.nan, _sign_of_gamma(x) * size)


def beta(a: Node, b: Node) -> Node:
    return _sign_of_gamma(a) * _sign_of_gamma(b) * _sign_of_gamma(a + b) * exp(apply("betaln", a, b))


def logit(p: Node) -> Node:
    """Near 1/2 the logs of `p` and `1 - p` cancel, so there both are taken relative to 1/2."""
    centred = 2 * p - 1
    middle = abs(centred) < 0.5
    return log(where(middle, 2 * p, p)) - apply("log1p", -where(middle, centred, p))


SPECIAL: dict[str, Callable[..., Node]] = {
    **{name: partial(apply, name) for name in ("expit", "gammaln", "digamma", "erf", "erfc", "log_ndtr", "i0e", "i1e")},
    **{name: partial(apply, name) for name in ("log1p", "expm1", "cbrt", "softplus", "betaln", "i0")},
    "log_expit": lambda x: -apply("softplus", -x),
    "logit": logit,
    "ndtr": lambda x: 0.5 * apply("erfc", x * -math.sqrt(0.5)),
    "xlogy": partial(x_times, "log"),
    "xlog1py": partial(x_times, "log1p"),
    "loggamma": lambda x: where(x < 0, np.nan, apply("gammaln", x)),
    "gamma": gamma,
    "beta": beta,
    "i1": lambda x: apply("i1e", x) * exp(abs(x)),
}
