import numpy as np
import pytest
from scipy import ndimage

from mcmc_engine.imbalance import Augment

Y = np.repeat([0, 1], [4, 2])
STILL = {"crop": 0, "flip": False, "rotation": 0, "lighting": 0}


def augment(X, count=200, **settings):
    """The new rows, and their parents."""
    sampler = Augment(sampling_strategy={1: count + 2}, random_state=0, **settings)
    X_new = sampler.fit_resample(X, Y)[0]
    np.testing.assert_array_equal(X_new[:6], X, strict=True)
    return X_new[6:], X[sampler.parents_[6:, 0]]


def test_table_noise_scales_with_each_column():
    X = np.array([[-1e4, -1e4, 7], [1e4, 1e4, 7], [0, 0, 7], [0, 0, 7], [-1, -100, 7], [1, 100, 7]])
    new, parents = augment(X, 10_000, noise=0.5)
    z = (new - parents)[:, :2] / [0.5, 50]
    assert np.all(np.abs(z.mean(axis=0)) < 4 / 100) and np.all(np.abs(z.var(axis=0) - 1) < 4 * np.sqrt(2) / 100)
    assert set(new[:, 2]) == {7}


@pytest.mark.parametrize("shape", [(6, 3), (6, 9, 7), (6, 9, 7, 3)])
@pytest.mark.parametrize(("dtype", "low", "high"), [(np.uint8, 0, 255), (np.int16, -900, 50), (np.float32, 0, 1)])
def test_dtype_and_range_are_kept(shape, dtype, low, high):
    X = np.random.default_rng(0).uniform(low, high, shape).astype(dtype)
    new, parents = augment(X, noise=1.0, lighting=0.8)
    assert new.shape == (200, *shape[1:]) and X.min() <= new.min() and new.max() <= X.max()
    assert (new != parents).mean() > 0.5


@pytest.mark.parametrize(("flip", "axis"), [("horizontal", 2), ("vertical", 1)])
def test_half_are_flipped(flip, axis):
    new, parents = augment(
        np.random.default_rng(0).integers(256, size=(6, 5, 8, 3), dtype=np.uint8), 400, **STILL | {"flip": flip}
    )
    same, flipped = ((new == image).all(axis=(1, 2, 3)) for image in (parents, np.flip(parents, axis)))
    assert (same ^ flipped).all() and abs(flipped.sum() - 200) < 4 * 10


def ramps():
    """Images whose two channels are their own coordinates, so that a new image shows where it was read from."""
    return np.tile(np.moveaxis(np.indices((21, 31)), 0, -1).astype(float), (6, 1, 1, 1))


def test_rotation_matches_scipy():
    X = ramps()
    new = augment(X, 50, **STILL | {"rotation": 30})[0]
    down = new[:, 11, 15] - new[:, 10, 15]
    angles = np.degrees(np.arctan2(down[:, 1], down[:, 0]))
    assert -30 <= angles.min() < -20 and 20 < angles.max() <= 30
    for image, angle in zip(new[:5], angles, strict=False):
        np.testing.assert_allclose(
            image, ndimage.rotate(X[0], -angle, reshape=False, order=1, mode="nearest"), atol=1e-9
        )


def test_crop_stays_inside_the_image():
    new = augment(ramps(), **STILL | {"crop": 0.4})[0]
    shares = (new[:, -1, -1] - new[:, 0, 0]) / [20, 30]
    assert 0.6 <= shares.min() < 0.62 and np.allclose(shares[:, 0], shares[:, 1])
    np.testing.assert_allclose(np.diff(new, 2, axis=1), 0, atol=1e-9)  # No edge was repeated.


def test_lighting_changes_brightness_by_the_share_asked():
    X = np.full((6, 4, 4), 0.5)
    X[0], X[1] = 0, 1
    levels = augment(X, **STILL | {"lighting": 0.2})[0].mean(axis=(1, 2))
    assert 0.4 <= levels.min() < 0.41 and 0.59 < levels.max() <= 0.6


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (np.full((6, 2, 2), np.nan), {}, "Image 0"),
        (np.ones((6, 2, 2, 2, 2)), {}, "Images must be"),
        (np.ones((6, 2, 2)), {"crop": 2}, "crop"),
        (np.ones((6, 2, 2)), {"flip": "up"}, "flip"),
    ],
)
def test_bad_input(X, settings, message):
    with pytest.raises(ValueError, match=message):
        augment(X, **settings)
