"""Lays a fit out in the struct from which independence proposals are drawn, in a frame of its own."""

import numpy as np

from mcmc_engine.methods.base import Names
from mcmc_engine.methods.mixture_fit import MOST_COMPONENTS, Fit
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import scratch
from mcmc_kernels import transforms
from mcmc_kernels.samplers.mixture import Frame, Mixture
from mcmc_kernels.struct import own, zeros

_NEGLIGIBLE_CORRELATION = 0.1  # The norm of all of them together.


def new_frame(origin: np.ndarray, low: np.ndarray, high: np.ndarray, periods: np.ndarray) -> Frame:
    is_plain = not np.isfinite([low, high, periods]).any()
    return Frame(is_plain=is_plain, origin=own(origin), low=own(low), high=own(high), periods=own(periods))


def frame_slopes(frame: Frame, position: np.ndarray) -> np.ndarray:
    """The derivative of each of the frame's coordinates in the position's."""
    has_low, has_high = np.isfinite(frame.low), np.isfinite(frame.high)
    between = (frame.high - frame.low) / (2 * np.cosh(position / 2)) ** 2
    return np.select([has_low & has_high, has_low, has_high], [between, np.exp(position), -np.exp(position)], 1.0)


def natural_bounds(model: Model, names: Names) -> np.ndarray:
    """The low and the high one of each coordinate that is a bounded value of its own, and otherwise infinities."""
    block = model.space.block(names)
    bounds = np.outer([-1, 1], np.full(block.size, np.inf))
    for name in names:
        support = model.space.params[name]
        if support.kind == transforms.BOUNDED and not support.parents:
            bounds[:, block.coordinates[name]] = support.low.ravel(), support.high.ravel()
    return bounds


def new_mixture(size: int) -> Mixture:
    """With no components."""
    endless = np.full(size, np.inf)
    return Mixture(
        frame=new_frame(np.zeros(size), -endless, endless, endless),
        weights=zeros(MOST_COMPONENTS),
        heights=zeros(MOST_COMPONENTS),
        centres=zeros((MOST_COMPONENTS, size)),
        sds=zeros((MOST_COMPONENTS, size)),
        roots=zeros((MOST_COMPONENTS * size, size)),
        inverse_roots=zeros((MOST_COMPONENTS * size, size)),
        offset=scratch(size),
        scores=scratch(size),
    )


def fit_of(mixture: Mixture) -> Fit:
    count, size = mixture.count, mixture.offset.size
    roots = mixture.roots[: count * size].reshape(count, size, size)
    return Fit(mixture.weights[:count].copy(), mixture.centres[:count].copy(), roots.copy(), mixture.freedom)


def set_mixture(mixture: Mixture, frame: Frame, fit: Fit) -> None:
    from scipy.linalg import solve_triangular

    (count, size), sds = fit.centres.shape, np.linalg.norm(fit.roots, axis=2)
    unit_roots = fit.roots / sds[:, :, None]
    dense = np.linalg.norm(unit_roots @ unit_roots.transpose(0, 2, 1) - np.eye(size)) > _NEGLIGIBLE_CORRELATION
    if not dense:
        fit = fit._replace(roots=sds[:, :, None] * np.eye(size))
    log_heights = fit.log_heights()
    # Substitution, unlike a general inverse, loses no digits to coordinates of very different scales.
    inverses = [solve_triangular(root, np.eye(size), lower=True) for root in fit.roots]
    mixture.inverse_roots[: count * size], mixture.sds[:count] = np.vstack(inverses), sds
    mixture.centres[:count], mixture.roots[: count * size] = fit.centres, fit.roots.reshape(-1, size)
    mixture.weights[:count], mixture.heights[:count] = fit.weights, np.exp(log_heights - log_heights.max())
    mixture.count, mixture.dense = count, bool(dense)
    mixture.freedom, mixture.twin_height, mixture.arm_height = fit.freedom, fit.twin_height(), fit.arm_height()
    for (_, cell), (_, content) in zip(mixture.frame.memory(), frame.memory(), strict=True):
        cell[...] = content  # A snapshot holds views of the mixture's own frame.
