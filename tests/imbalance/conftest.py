import numpy as np
import pytest


@pytest.fixture
def classes():
    """Makes overlapping normal classes of the given sizes, shuffled, with no ties."""

    def make(*counts, columns=4, gap=0.7, seed=0):
        random = np.random.default_rng(seed)
        y = random.permutation(np.repeat(np.arange(len(counts)), counts))
        return random.standard_normal((y.size, columns)) + gap * y[:, None], y

    return make


@pytest.fixture(scope="session")
def peer():
    """Finds an imbalanced-learn class by name."""
    from imblearn import combine, ensemble, over_sampling, pipeline, under_sampling

    return (vars(over_sampling) | vars(under_sampling) | vars(combine) | vars(ensemble) | vars(pipeline)).__getitem__
