"""The Weibull distribution."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import nonnegative, positive
from mcmc_engine.distributions.large import is_spread, log_ratio, may_exceed
from mcmc_engine.distributions.operations import times, where, xlogy
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import POSITIVE
from mcmc_engine.distributions.tails import log_complement
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import clip_positive, draw_weibull, is_positive
from mcmc_kernels.random.stream import Stream


def weibull(x: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
    """Weibull, with survival function `exp(-(x / scale)**shape)`."""
    x, outside = nonnegative(x)
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    if may_exceed(shape) and not is_spread(x, shape, scale):
        log_score = log_ratio(x, scale, shape)
        constant = np.log(shape) - np.log(scale) + invalid_shape + invalid_scale
        power = times(where(invalid_scale < 0, 0.0, shape - 1), log_score)
        return power - np.exp(shape * log_score) + outside + constant
    constant = np.log(shape) - shape * np.log(scale) + invalid_shape + invalid_scale
    hazard = where(x == 0, 0.0, np.exp(shape * (np.log(x) - np.log(scale))))
    return xlogy(where(invalid_scale < 0, 0.0, shape - 1), x) - hazard + outside + constant


@kernel
def _weibull_variate(stream: Stream, shape: float, scale: float) -> float:
    if not (is_positive(shape) and is_positive(scale)):
        raise ValueError("a Weibull draw needs a positive, finite shape and scale")
    return clip_positive(scale * draw_weibull(stream, shape))


def _draw_weibull(
    rng: Generator,
    a: ArrayLike | None = None,
    size: Size = None,
    shape: ArrayLike | None = None,
    scale: ArrayLike | None = None,
) -> Draws:
    """Give `shape=` and `scale=`, or NumPy's `a`, which is the shape for a scale of 1."""
    if shape is None and scale is None:
        if a is not None:
            return each(draw_weibull, size, rng.stream, a)
    elif a is None and shape is not None and scale is not None:
        return each(_weibull_variate, size, rng.stream, shape, scale)
    raise ValueError("rng.weibull takes either NumPy's a or logpdf's keywords shape= and scale=")


def _log_tails(x: Numbers, shape: Numbers, scale: Numbers) -> Tails:
    log_hazard = shape * np.log(x / scale)
    upper = -np.exp(log_hazard)
    return where(log_hazard < -40, log_hazard, log_complement(upper)), upper


WEIBULL = Family(
    weibull,
    _draw_weibull,
    POSITIVE,
    log_tails=_log_tails,
    scipy=[ScipyName("weibull_min", lambda c, scale: {"shape": c, "scale": scale})],
)
