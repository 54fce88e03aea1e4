"""Exact posteriors of small models, from the function in Python at every value of its integers."""

import itertools

import numpy as np
from scipy.special import logsumexp

from tests.exact import SUITE_LIMIT, assert_mean

_RARE = 0.02


def enumerated(function, params, data, grid=None):
    """Every combination of values, as arrays by name, and the chance of each. One continuous scalar has a grid."""
    ranges = []
    for support in params.values():
        if support.dtype == float:
            ranges.append(grid)
        else:
            bounds = zip(support.low.ravel().astype(int), support.high.ravel().astype(int), strict=True)
            combinations = itertools.product(*(range(low, high + 1) for low, high in bounds))
            ranges.append([np.reshape(values, support.shape)[()] for values in combinations])
    points = [dict(zip(params, values, strict=True)) for values in itertools.product(*ranges)]
    with np.errstate(all="ignore"):
        logs = np.fmax([function(**point, **data) for point in points], -np.inf)
    return {name: np.array([point[name] for point in points]) for name in params}, np.exp(logs - logsumexp(logs))


def assert_matches(posterior, values, chances):
    """In the mean of every element, and of its product with the next and with the last."""
    exact = np.hstack([array.reshape(len(chances), -1) for array in values.values()]).astype(float)
    drawn = [posterior[name].values for name in values]
    drawn = np.concatenate([array.reshape(*array.shape[:2], -1) for array in drawn], axis=2).astype(float)
    count = exact.shape[1]
    for i in range(count):
        for j in {None, (i + 1) % count, count - 1}:
            ours, theirs = (array[..., i] * (1 if j is None else array[..., j]) for array in (drawn, exact))
            mean = chances @ theirs
            if (variance := chances @ (theirs - mean) ** 2) < 1e-20:
                np.testing.assert_allclose(ours, mean, atol=1e-9)
            elif variance > _RARE or np.any(theirs % 1):
                assert_mean(ours, mean, SUITE_LIMIT)
