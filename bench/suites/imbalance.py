"""Rebalancing beside imbalanced-learn, and the neighbour search beside faiss and SciPy's k-d tree."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from imblearn import combine, over_sampling, under_sampling
from scipy.spatial import KDTree
from sklearn.datasets import make_classification

from bench.harness import Row, best_seconds, two_cores
from mcmc_engine import imbalance
from mcmc_engine.imbalance.search import PointSet

Data = tuple[np.ndarray, np.ndarray]

PEERS = vars(over_sampling) | vars(under_sampling) | vars(combine)
# Rows, minority rows and columns, for simulating a file that is absent.
FILES = {"mammography": (11_183, 260, 6), "phoneme": (5_404, 1_586, 5), "pima": (768, 268, 8), "haberman": (306, 81, 3)}
# The sampler, its arguments, the shape of the data and the target.
CASES: list[tuple[str, dict[str, Any], tuple[int, int, int], float | None]] = [
    ("SMOTE", {}, (200_000, 20_000, 8), 5),
    ("SMOTE", {}, (200_000, 20_000, 30), 5),
    ("SMOTE", {}, (100_000, 10_000, 128), 3),
    ("SMOTE", {}, (284_807, 492, 30), 3),
    ("BorderlineSMOTE", {}, (30_000, 3_000, 16), None),
    ("ADASYN", {}, (30_000, 3_000, 16), None),
    ("RandomOverSampler", {}, (200_000, 20_000, 30), None),
    ("RandomUnderSampler", {}, (200_000, 20_000, 30), None),
    ("TomekLinks", {}, (30_000, 3_000, 16), 10),
    ("OneSidedSelection", {}, (30_000, 3_000, 16), 10),
    *(("NearMiss", {"version": version}, (30_000, 3_000, 16), 3) for version in (1, 3)),
    ("NearMiss", {"version": 2}, (10_000, 1_000, 16), 3),
    ("EditedNearestNeighbours", {}, (30_000, 3_000, 16), None),
    ("RepeatedEditedNearestNeighbours", {}, (30_000, 3_000, 16), 5),
    ("AllKNN", {}, (30_000, 3_000, 16), 5),
    ("NeighbourhoodCleaningRule", {}, (30_000, 3_000, 16), 5),
    ("CondensedNearestNeighbour", {}, (2_000, 200, 16), 100),
    ("SMOTEENN", {}, (10_000, 1_000, 16), None),
    # Both sides of these spend most of their time in the same scikit-learn estimator.
    ("SVMSMOTE", {}, (5_000, 500, 16), None),
    ("KMeansSMOTE", {"cluster_balance_threshold": 0.1}, (30_000, 3_000, 16), None),
    ("ClusterCentroids", {}, (5_000, 500, 16), None),
    ("InstanceHardnessThreshold", {}, (1_000, 100, 16), None),
]


def simulate(size: int, minority: int, columns: int) -> Data:
    """Two overlapping normal classes of full rank, which is the hardest case for a tree."""
    random = np.random.default_rng(0)
    X, y = random.standard_normal((size, columns)), (random.permutation(size) < minority).astype(np.int64)
    X[y == 1] += 2 / np.sqrt(columns)
    return X, y


def label(shape: tuple[int, ...]) -> str:
    return " / ".join(f"{count:,}" for count in shape)


def timed(name: str, ours: Callable[[], object], peer: Callable[[], object], who: str, target: Any = None) -> Row:
    ours()  # Loads or compiles the kernels.
    seconds = best_seconds(ours, repeats=7, budget=0.6), best_seconds(peer, repeats=7, budget=1.0)
    return Row(name, "ms", 1e3 * seconds[0], 1e3 * seconds[1], who, target, lower_is_better=True)


def resampling(kind: type, data: Data, **arguments: Any) -> Callable[[], Any]:
    sampler = kind(**arguments)
    if "random_state" in sampler.get_params():
        sampler.set_params(random_state=0)
    return partial(sampler.fit_resample, *data)


def beside_peer(name: str, title: str, data: Data, target: float | None = None, **arguments: Any) -> Row:
    ours, peer = (resampling(kind, data, **arguments) for kind in (getattr(imbalance, name), PEERS[name]))
    version = f"-{arguments['version']}" if "version" in arguments else ""
    return timed(f"{name}{version}, {title}", ours, peer, "imbalanced-learn", target)


def samplers() -> Iterator[Row]:
    for name, arguments, shape, target in CASES:
        yield beside_peer(name, label(shape), simulate(*shape), target, **arguments)
    X, y = simulate(30_000, 3_000, 16)
    X[:, :4] = np.rint(X[:, :4])
    yield beside_peer("SMOTENC", "30,000 / 3,000 / 12 + 4", (X, y), categorical_features=[0, 1, 2, 3])
    X, y = simulate(30_000, 3_000, 16)
    yield beside_peer("SMOTEN", "30,000 / 3,000 / 16", (np.rint(X).astype(int), y), 5)
    clustered = make_classification(30_000, 16, n_informative=8, weights=[0.9], random_state=0)
    for name in "TomekLinks", "OneSidedSelection":
        yield beside_peer(name, "make_classification, 30,000 / 3,000 / 16", clustered, 10)


def files(data: Path | None) -> Iterator[Row]:
    for name, shape in FILES.items():
        if data:
            cells = np.loadtxt(data / "imbalanced" / f"{name}.csv", str, delimiter=",")
            table = cells[:, :-1].astype(float), np.unique(cells[:, -1], return_inverse=True)[1]
        else:
            table = simulate(*shape)
        for sampler in "SMOTE", "SMOTETomek":
            yield beside_peer(sampler, name, table)


def flat_search(X: np.ndarray) -> None:
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    index.search(X, 6)


def half_product(X: np.ndarray, step: int = 512) -> None:
    """The float32 product of each pair of rows once, in tiles that stay in the cache, with nothing ranked."""
    tile = np.empty((step, step), np.float32)
    for i in range(0, len(X), step):
        for j in range(i, len(X), step):
            left, right = X[i : i + step], X[j : j + step]
            np.matmul(left, right.T, out=tile[: len(left), : len(right)])


def searches() -> Iterator[Row]:
    for size, columns in (20_000, 2), (20_000, 4), (20_000, 8), (20_000, 30), (10_000, 128), (4_000, 784):
        X, name = simulate(size, 0, columns)[0], f"5 neighbours, {size:,} x {columns}"
        ours, single = partial(imbalance.nearest_neighbors, X, 5), X.astype(np.float32)
        yield timed(name, ours, partial(flat_search, single), "faiss flat float32", 1)
        if columns <= 8:
            yield timed(name, ours, lambda X=X: KDTree(X).query(X, 6), "SciPy KDTree")
        else:
            yield timed(name, ours, partial(half_product, single), "floor: the products alone")
    for size, columns in (100_000, 8), (40_000, 30):
        search = partial(imbalance.nearest_neighbors, simulate(size, 0, columns)[0], 5)
        one = best_seconds(search)
        with two_cores():
            two = best_seconds(search)
        name = f"5 neighbours on two threads, {size:,} x {columns}"
        yield Row(name, "ms", 1e3 * two, 1e3 * one, "one thread", 1.7, lower_is_better=True)
    X = simulate(2_000_000, 0, 6)[0]
    one = best_seconds(partial(PointSet(X, 1).searcher, 5))
    with two_cores():
        two = best_seconds(partial(PointSet(X, 2).searcher, 5))
    yield Row(
        "Building the tree on two threads, 2,000,000 x 6",
        "ms",
        1e3 * two,
        1e3 * one,
        "one thread",
        lower_is_better=True,
    )


def scaling() -> Iterator[Row]:
    X, y = data = simulate(284_807, 492, 30)
    ours, write = resampling(imbalance.SMOTE, data), partial(np.ones, (2 * np.sum(y == 0), X.shape[1]))
    yield timed("SMOTE, 284,807 / 492 / 30", ours, write, "floor: writing the output alone")
    for name, shape in [
        ("SMOTE", (200_000, 20_000, 4)),
        ("SMOTE", (50_000, 5_000, 30)),
        ("TomekLinks", (100_000, 10_000, 4)),
        ("NearMiss", (30_000, 3_000, 16)),
    ]:
        small, large = (
            best_seconds(resampling(getattr(imbalance, name), simulate(n * shape[0], n * shape[1], shape[2])), budget=1)
            for n in (1, 10)
        )
        yield Row(f"{name}, ten times the rows of {label(shape)}", "times the cost", large / small)


def memory() -> Iterator[Row]:
    """Kernels allocate nothing, so NumPy's own accounts are complete."""
    shape = 2_000_000, 20_000, 6
    data = simulate(*shape)
    for name in "SMOTE", "ADASYN", "RandomUnderSampler", "NearMiss", "TomekLinks":
        tracemalloc.start()
        output = resampling(getattr(imbalance, name), data)()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        given, made = (sum(array.nbytes for array in pair) for pair in (data, output))
        ratio = (given + peak) / (given + made)
        yield Row(f"{name}, peak memory, {label(shape)}", "of input + output", ratio, target=1.3, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    """Shapes are rows / minority rows / columns."""
    yield from samplers()
    yield from files(data)
    yield from searches()
    yield from scaling()
    yield from memory()
