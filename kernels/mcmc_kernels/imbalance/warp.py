"""Affine resampling of images."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel


@inline
def _bracket(position: float, size: int) -> tuple[int, int, float]:
    """The two pixels around a position, and the weight of the second. Beyond an edge, the edge continues."""
    position = min(max(position, 0.0), size - 1.0)
    before = math.floor(position)
    return before, min(before + 1, size - 1), position - before


@kernel
def warp(images: np.ndarray, maps: np.ndarray, out: np.ndarray) -> None:
    """Bilinear: pixel (row, column) of `out[i]` is read from `images[i]` at `maps[i] @ (row, column, 1)`."""
    count, height, width, channels = images.shape
    for i in range(count):
        image, affine = images[i], maps[i]
        for row in range(height):
            for column in range(width):
                top, bottom, down = _bracket(affine[0, 0] * row + affine[0, 1] * column + affine[0, 2], height)
                left, right, across = _bracket(affine[1, 0] * row + affine[1, 1] * column + affine[1, 2], width)
                for c in range(channels):
                    upper = image[top, left, c] + across * (image[top, right, c] - image[top, left, c])
                    lower = image[bottom, left, c] + across * (image[bottom, right, c] - image[bottom, left, c])
                    out[i, row, column, c] = upper + down * (lower - upper)
