"""The densities of the exponential families as a textbook has them, from which conjugate steps are derived.

A family's own formula hides its form behind guards and series. These leave out the constants, and each guard that a
logarithm of the same value implies.
"""

import math
from collections.abc import Callable

import numpy as np

from mcmc_engine.compiler.graph.densities import is_density, parts_of
from mcmc_engine.compiler.graph.elementwise import cast, square, where
from mcmc_engine.compiler.graph.indexing import reshape, take, transpose
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, positions
from mcmc_engine.compiler.graph.maths import log, softplus
from mcmc_engine.compiler.graph.matrices import cholesky, invert, large_cholesky, slogdet
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import matmul
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.special import betaln, gammaln

# Of a matrix: its inverse, and the log of its determinant.
Inversion = Callable[[Node], tuple[Node, Node]]


def log_determinant(matrix: Node) -> Node:
    both = slogdet(matrix)
    return take(both, positions(both.shape)[..., 1])


def inverted(matrix: Node) -> tuple[Node, Node]:
    return invert(matrix), log_determinant(matrix)


def _sum_last(node: Node, axes: int = 1) -> Node:
    return reshape(sum_along(node, range(node.ndim - axes, node.ndim)), node.shape[:-axes])


def _unless(is_outside: Node) -> Node:
    return where(is_outside, -math.inf, 0.0)


def _normal(x: Node, mu: Node, sigma: Node) -> Node:
    return -0.5 * (square(x - mu) * (1 / square(sigma))) - log(sigma)


def _gamma(x: Node, shape: Node, scale: Node | None = None, rate: Node | None = None) -> Node:
    rate = rate or 1 / (scale or as_node(1.0))
    return shape * log(rate) - gammaln(shape) + (shape - 1) * log(x) - rate * x


def _exponential(x: Node, scale: Node | None = None, rate: Node | None = None) -> Node:
    rate = rate or 1 / (scale or as_node(1.0))
    return log(rate) - rate * x + _unless(x < 0)


def _binomial(k: Node, n: Node, p: Node) -> Node:
    return k * log(p) + (n - k) * log(1 - p) + _orderings(k, n)


def _binomial_logit(k: Node, n: Node, eta: Node) -> Node:
    return k * eta - n * softplus(eta) + _orderings(k, n)


def _orderings(k: Node, n: Node) -> Node:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _categorical(k: Node, p: Node) -> Node:
    size = p.shape[-1]
    chosen = cast(where((k >= 0) & (k < size), k, 0), "i")
    return log(take(p, positions(p.shape)[..., 0] + chosen))


def _dirichlet(x: Node, alpha: Node) -> Node:
    alpha = broadcast(alpha, np.broadcast_shapes(alpha.shape, x.shape[-1:]))
    return _sum_last((alpha - 1) * log(x) - gammaln(alpha)) + gammaln(_sum_last(alpha))


_OF_NUMBERS: dict[str, Callable[..., Node]] = {
    "normal": _normal,
    "half_normal": lambda x, scale: _normal(x, as_node(0.0), scale) + _unless(x < 0),
    "lognormal": lambda x, mu, sigma: _normal(log(x), mu, sigma) - log(x),
    "uniform": lambda x, low, high: _unless((x < low) | (x > high)) - log(high - low),
    "exponential": _exponential,
    "gamma": _gamma,
    "inverse_gamma": lambda x, shape, scale: shape * log(scale) - gammaln(shape) - (shape + 1) * log(x) - scale / x,
    "beta": lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x) - betaln(a, b),
    "bernoulli": lambda k, p: _binomial(k, as_node(1.0), p),
    "binomial": _binomial,
    "bernoulli_logit": lambda k, eta: _binomial_logit(k, as_node(1.0), eta),
    "binomial_logit": _binomial_logit,
    "poisson": lambda k, rate: k * log(rate) - rate - gammaln(k + 1),
    "categorical": _categorical,
    "multinomial": lambda k, n, p: _sum_last(k * log(p) - gammaln(k + 1)) + gammaln(n + 1),
    "dirichlet": _dirichlet,
}


def _multivariate_normal(inversion: Inversion, x: Node, mean: Node, cov: Node) -> Node:
    residual, (precision, log_volume) = x - mean, inversion(cov)
    column = reshape(residual, (*residual.shape, 1))
    products = column * transpose(column)
    return -0.5 * (_sum_last(products * precision, 2) + log_volume)


def _by_factor(inversion: Inversion, x: Node, mean: Node, factor: Node) -> Node:
    if factor.primitive in (cholesky, large_cholesky):
        return _multivariate_normal(inversion, x, mean, factor.args[0])
    lower = where(np.tri(factor.shape[-1], dtype=bool), factor, 0.0)
    return _multivariate_normal(inversion, x, mean, matmul(lower, transpose(lower)))


def _wishart(inversion: Inversion, x: Node, df: Node, scale: Node) -> Node:
    (_, log_volume), (inverse_scale, log_scale) = inversion(x), inversion(scale)
    powers = (df - x.shape[-1] - 1) * log_volume - df * log_scale
    return 0.5 * (powers - _sum_last(inverse_scale * x, 2)) - _of_freedom(df, x.shape[-1])


def _inverse_wishart(inversion: Inversion, x: Node, df: Node, scale: Node) -> Node:
    (inverse, log_volume), (_, log_scale) = inversion(x), inversion(scale)
    powers = df * log_scale - (df + x.shape[-1] + 1) * log_volume
    return 0.5 * (powers - _sum_last(scale * inverse, 2)) - _of_freedom(df, x.shape[-1])


def _of_freedom(df: Node, size: int) -> Node:
    return _sum_last(gammaln(0.5 * (reshape(df, (*df.shape, 1)) - np.arange(size)))) + 0.5 * size * math.log(2) * df


_OF_MATRICES: dict[str, Callable[..., Node]] = {
    "multivariate_normal": _multivariate_normal,
    "multivariate_normal_cholesky": _by_factor,
    "wishart": _wishart,
    "inverse_wishart": _inverse_wishart,
}


def textbook_form(node: Node, inversion: Inversion = inverted) -> Node | None:
    """That of a density, or else its own formula. It is None for any other node."""
    if not is_density(node):
        return None
    formula, variate, parameters, _ = parts_of(node)
    name, floats = node.primitive.name.removeprefix("logpdf."), {k: cast(item, "f") for k, item in parameters.items()}
    if name in _OF_MATRICES:
        return _OF_MATRICES[name](inversion, cast(variate, "f"), **floats)
    if name in _OF_NUMBERS:
        return _OF_NUMBERS[name](variate if name == "categorical" else cast(variate, "f"), **floats)
    return formula
