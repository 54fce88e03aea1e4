"""Draws what six samplers do to one data set, as imbalance.png in the current folder."""

import matplotlib.pyplot as plt
import numpy as np

from mcmc_engine import imbalance

random = np.random.default_rng(1)
angle = random.uniform(-0.3, 2.0, 36)
arc = 2.1 * np.column_stack([np.cos(angle), np.sin(angle)]) + random.normal(0, 0.35, (36, 2))
X, y = np.vstack([random.standard_normal((300, 2)), arc]), np.repeat([0, 1], [300, 36])

samplers = [
    imbalance.SMOTE(random_state=0),
    imbalance.BorderlineSMOTE(random_state=0),
    imbalance.ADASYN(random_state=0),
    imbalance.NearMiss(),
    imbalance.EditedNearestNeighbours(),
    imbalance.CondensedNearestNeighbour(random_state=0),
]
figure, axes = plt.subplots(2, 3, figsize=(10, 7), sharex=True, sharey=True, layout="constrained")
legend = {}
for axis, sampler in zip(axes.flat, samplers, strict=True):
    X_new, y_new = sampler.fit_resample(X, y)
    kept = np.isin(np.arange(len(y)), getattr(sampler, "sample_indices_", np.arange(len(y))))
    legend["removed"] = axis.scatter(*X[~kept].T, s=14, marker="x", color="0.7", linewidths=0.8)
    legend["majority"] = axis.scatter(*X[kept & (y == 0)].T, s=12, color="#0072b2")
    legend["new minority"] = axis.scatter(*X_new[len(y) :].T, s=6, color="#f0a830")
    legend["minority"] = axis.scatter(*X[y == 1].T, s=26, marker="^", color="#a02c00")
    title = f"{type(sampler).__name__}, {np.sum(y_new == 0)}:{np.sum(y_new == 1)}"
    axis.set(title=title, xticks=[], yticks=[], aspect="equal")
order = ["majority", "minority", "new minority", "removed"]
figure.legend(
    [legend[name] for name in order], order, loc="outside lower center", ncols=4, frameon=False, markerscale=1.8
)
figure.savefig("imbalance.png", dpi=90)
plt.close(figure)
