import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from mcmc_engine.imbalance import ClusterCentroids


def test_centres_are_written_in_each_columns_type():
    frame = pd.DataFrame({"id": 2**60 + np.array([0, 1, 1, 50, 53, 53, 7, 8]), "x": [0, 0, 3, 9, 9, 9.75, 1, 2]})
    new, y = ClusterCentroids(random_state=0).fit_resample(frame, [*"aaaaaabb"])
    assert y == [*"aabb"] and list(new.dtypes) == list(frame.dtypes)
    assert sorted(zip(new["id"] - 2**60, new["x"], strict=True)) == [(1, 1), (7, 1), (8, 2), (52, 9.25)]


def test_a_sparse_matrix_gets_the_nearest_rows(classes):
    X, y = classes(200, 8)
    sampler = ClusterCentroids(estimator=KMeans(n_init=2), random_state=np.random.default_rng(0))
    new = sampler.fit_resample(sparse.csr_array(X), y)[0]
    distances = np.linalg.norm(sampler.estimator_.cluster_centers_[:, None] - X, axis=2) + 99 * y
    assert sampler.voting_ == "hard" and sampler.sample_indices_[:8].tolist() == distances.argmin(axis=1).tolist()
    np.testing.assert_array_equal(new.toarray(), X[sampler.sample_indices_])
    sampler.fit_resample(X, y)
    assert sampler.voting_ == "soft" and not hasattr(sampler, "sample_indices_")


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize(
    ("strategy", "counts"),
    [
        ("majority", [10, 10, 30]),
        ("all", [10] * 3),
        (0.5, [20, 10, 20]),
        ({0: 0, 2: 5}, [0, 10, 5]),
        ({}, [60, 10, 30]),
    ],
)
def test_each_form_of_strategy(classes, voting, strategy, counts):
    X, y = classes(60, 10, 30, gap=50)
    X_new, y_new = ClusterCentroids(sampling_strategy=strategy, voting=voting).fit_resample(X, y)
    assert np.bincount(y_new).tolist() == counts
    np.testing.assert_array_equal(np.rint(X_new[:, 0] / 50), y_new)


def test_threads_change_no_bit(classes, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")  # Without it, scikit-learn takes no more threads than there are cores.
    X, y = classes(2000, 10)
    results = []
    for threads in 1, 3:
        with threadpool_limits(threads, user_api="openmp"):
            results.append(ClusterCentroids(random_state=0).fit_resample(X, y)[0])
    np.testing.assert_array_equal(*results)
