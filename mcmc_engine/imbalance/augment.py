"""Over-sampling by perturbing copies of rows or images."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mcmc_engine.imbalance.annotations import RandomState, Strategy
from mcmc_engine.imbalance.base import OverSampler, Problem, check_amount, check_choice
from mcmc_engine.imbalance.random_samplers import column_spread
from mcmc_engine.imbalance.recipes import Jitter, Recipe, cast, row_slices
from mcmc_engine.imbalance.seeds import legacy_random
from mcmc_engine.imbalance.tables import Table
from mcmc_engine.threads import run_jobs
from mcmc_kernels.imbalance.warp import warp


@dataclass
class _Warps(Recipe):
    """Each new image is its parent under an affine map, then relit, made noisy and held within `bounds`."""

    maps: np.ndarray
    contrast: np.ndarray
    brightness: np.ndarray
    noise: float
    seed: int
    bounds: tuple[float, float]

    def fill(self, source: np.ndarray, columns: slice, out: np.ndarray, threads: int) -> None:
        def job(part: slice) -> None:
            parents = source[self.parents[part]].astype(np.float64)
            parents = parents.reshape(*parents.shape[:3], -1)
            images = np.empty_like(parents)
            warp(parents, self.maps[part], images)
            pixels = images.reshape(len(images), -1)
            pixels += self.contrast[part, None] * (pixels - pixels.mean(axis=1, keepdims=True))
            pixels += self.brightness[part, None] * (pixels - self.bounds[0])
            if self.noise:
                pixels += np.random.default_rng([self.seed, part.start]).normal(0, self.noise, pixels.shape)
            out[part] = cast(np.clip(pixels, *self.bounds), out.dtype).reshape(out[part].shape)

        run_jobs((partial(job, part) for part in row_slices(len(out), source[0].size)), threads)


class Augment(OverSampler):
    """Add perturbed copies of rows of a table, or of images of shape (n, height, width[, channels]).

    The dtype is kept. New values stay within the range that `X` has, column by column in a table.

    Parameters
    ----------
    sampling_strategy, random_state, n_jobs
        As for `SMOTE`.
    noise : float, optional
        The standard deviation of normal noise, as a share of that of the column (or of the pixels) in the class.
        By default, 0.1 for a table and none for images.
    crop : float, default 0.1
        Images: up to this share of the height and width is cut off at random, and the rest is enlarged to fit.
    flip : {"horizontal", "vertical", "both"} or bool, default "horizontal"
        Images: each of these mirrorings happens with probability 1/2. True means "horizontal".
    rotation : float, default 15
        Images: the largest turn either way, in degrees. The edge pixels fill the corners.
    lighting : float, default 0.2
        Images: the largest relative change of brightness, and of contrast.

    Attributes
    ----------
    sampling_strategy_, parents_
        As for `SMOTE`. Both parents of a copy are the row that it was made from.
    """

    _takes_images = True

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        noise: float | None = None,
        crop: float = 0.1,
        flip: str | bool | None = "horizontal",
        rotation: float = 15.0,
        lighting: float = 0.2,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.noise = noise
        self.crop = crop
        self.flip = flip
        self.rotation = rotation
        self.lighting = lighting
        self.n_jobs = n_jobs

    def _check_values(self, table: Table) -> None:
        if len(table.shape) == 2:
            table.check_numbers()
        elif len(table.shape) > 4 or table.X.dtype.kind not in "biuf":
            raise ValueError(
                "Images must be numbers of shape (n, height, width) or (n, height, width, channels); "
                f"got {table.X.dtype} of shape {table.shape}."
            )
        elif not (finite := np.isfinite(table.X).all(axis=tuple(range(1, table.X.ndim)))).all():
            raise ValueError(f"Image {finite.argmin()} of X has NaN or infinity. Fill those pixels or drop the image.")

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        table, random = problem.table, legacy_random(self.random_state)
        images = len(table.shape) > 2
        default_noise = 0.0 if images else 0.1
        noise = check_amount("noise", default_noise if self.noise is None else self.noise)
        check_choice("flip", self.flip, ("horizontal", "vertical", "both", True, False, None))
        for name, most in ("crop", 1), ("rotation", 180), ("lighting", 1):
            check_amount(name, getattr(self, name), most)

        recipes: list[Recipe] = []
        for code, count in wanted.items():
            rows = problem.labels.rows(code)
            parents = rows[random.randint(rows.size, size=count)]
            if images:
                maps = self._draw_maps(count, np.array(table.shape[1:3]), random)
                contrast, brightness = random.uniform(-self.lighting, self.lighting, (2, count))
                spread = noise and noise * table.X[rows].std(dtype=np.float64)
                bounds = float(table.X.min()), float(table.X.max())
                recipes.append(_Warps(parents, maps, contrast, brightness, spread, random.randint(2**31), bounds))
            else:
                shifts = random.standard_normal((count, table.shape[1]))
                shifts *= noise * column_spread(table.points(rows))
                recipes.append(Jitter(parents, shifts, bounded=True))
        return recipes

    def _draw_maps(self, count: int, size: np.ndarray, random: np.random.RandomState) -> np.ndarray:
        """Affine maps (count, 2, 3) from a new image's pixels to its parent's, about their centres."""
        angle = np.radians(random.uniform(-self.rotation, self.rotation, count))
        turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1).reshape(count, 2, 2)
        may_flip = [self.flip in ("vertical", "both"), self.flip in ("horizontal", "both", True)]
        mirror = np.where((random.random_sample((count, 2)) < 0.5) & may_flip, -1.0, 1.0)
        cut, centre = random.uniform(0, self.crop, (count, 1)), (size - 1) / 2
        linear = turn * (mirror * (1 - cut))[:, None, :]
        shift = centre + cut * centre * random.uniform(-1, 1, (count, 2)) - linear @ centre
        return np.concatenate([linear, shift[:, :, None]], axis=2)
