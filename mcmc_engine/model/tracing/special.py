"""The elementwise functions of `scipy.special` on nodes, by name."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mcmc_engine.model.tracing.build import apply, where
from mcmc_engine.model.tracing.functions import equal, exp, isnan, log
from mcmc_engine.model.tracing.graph import Node


def x_times(op: str, x: Node, y: Node) -> Node:
    return where(equal(x, 0) & ~isnan(y) & ~(abs(apply(op, y)) < np.inf), 0.0, x * apply(op, y))


def gamma(x: Node) -> Node:
    return where((x < 0) & equal(apply("fmod", apply("floor", x), 2), -1), -1.0, 1.0) * exp(apply("gammaln", x))


def betaln(a: Node, b: Node) -> Node:
    return apply("gammaln", a) + apply("gammaln", b) - apply("gammaln", a + b)


SPECIAL: dict[str, Callable[..., Node]] = {
    **{name: partial(apply, name) for name in ("expit", "gammaln", "digamma", "erf", "erfc", "log_ndtr", "i0e", "i1e")},
    **{name: partial(apply, name) for name in ("log1p", "expm1", "cbrt", "softplus")},
    "log_expit": lambda x: -apply("softplus", -x),
    "logit": lambda p: log(p) - apply("log1p", -p),
    "ndtr": lambda x: 0.5 * apply("erfc", x * -math.sqrt(0.5)),
    "xlogy": partial(x_times, "log"),
    "xlog1py": partial(x_times, "log1p"),
    "loggamma": lambda x: where(x < 0, np.nan, apply("gammaln", x)),
    "gamma": gamma,
    "betaln": betaln,
    "beta": lambda a, b: where((a > 0) & (b > 0), exp(betaln(a, b)), gamma(a) * gamma(b) / gamma(a + b)),
    "i0": lambda x: apply("i0e", x) * exp(abs(x)),
    "i1": lambda x: apply("i1e", x) * exp(abs(x)),
}
