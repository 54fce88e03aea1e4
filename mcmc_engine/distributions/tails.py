"""Pieces of the formulas for a family's two tails. Each gives the log of the lower tail, and that of the upper."""

import math
from collections.abc import Callable

import numpy as np

from mcmc_engine.distributions.operations import log_betainc, log_gamma_tail, where
from mcmc_engine.distributions.values import Numbers, Tails, Truths

LOG_HALF = math.log(0.5)


def log_complement(log_p: Numbers) -> Numbers:
    """`log(1 - p)`."""
    return where(log_p < LOG_HALF, np.log1p(-np.exp(log_p)), np.log(-np.expm1(log_p)))


def from_one_tail(log_tail: Numbers, is_upper: Truths) -> Tails:
    """Given a tail that is not near 1."""
    other = np.log1p(-np.exp(log_tail))
    return where(is_upper, other, log_tail), where(is_upper, log_tail, other)


def from_the_smaller(lower: Numbers, upper: Numbers) -> Tails:
    """Given logs that lose their digits as they near 0."""
    return from_one_tail(where(upper < lower, upper, lower), upper < lower)


def symmetric(z: Numbers, log_tail: Callable[[Numbers], Numbers]) -> Tails:
    """Given the tail beyond a distance from 0. `abs` would have no slope at 0."""
    return from_one_tail(log_tail(where(z > 0, z, -z)), z > 0)


def gamma_tails(shape: Numbers, x: Numbers) -> Tails:
    return log_gamma_tail(shape, x, 0.0), log_gamma_tail(shape, x, 1.0)


def beta_tails(a: Numbers, b: Numbers, x: Numbers, rest: Numbers) -> Tails:
    """`rest` is `1 - x`, with its own digits."""
    return log_betainc(a, b, x, rest), log_betainc(b, a, rest, x)
