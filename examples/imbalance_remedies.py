"""Compares remedies for imbalanced classes by cross-validation, and prints the table in docs/imbalance.md.

Usage: python examples/imbalance_remedies.py [file.csv]
The file has no header, and a label of two values in its last column. Without one, the data are simulated.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from mcmc_engine.imbalance import (
    SMOTE,
    BalanceCascadeClassifier,
    EasyEnsembleClassifier,
    ResampledClassifier,
    class_weights,
    correct_prior,
)

if len(sys.argv) > 1:
    table = pd.read_csv(sys.argv[1], header=None)
    X, labels = table.iloc[:, :-1].to_numpy(), table.iloc[:, -1]
    y = (labels == labels.value_counts().idxmin()).to_numpy(int)
else:
    X, y = make_classification(8000, 10, n_informative=5, weights=[0.97], flip_y=0.005, class_sep=0.8, random_state=0)

learners = {
    "logistic": LogisticRegression(max_iter=1000),
    "boosted trees": HistGradientBoostingClassifier(max_iter=40, max_depth=4, early_stopping=False),
}
folds, rate = StratifiedKFold(5, shuffle=True, random_state=0), y.mean()

print("| learner | remedy | AUC | balanced accuracy | log loss | log loss after `correct_prior` |")
print("|---|---|--:|--:|--:|--:|")
for name, learner in learners.items():
    remedies = {
        "none": learner,
        "class weights": clone(learner).set_params(class_weight=class_weights(y)),
        "SMOTE": ResampledClassifier(SMOTE(random_state=0), learner),
        "EasyEnsemble": EasyEnsembleClassifier(5, learner, random_state=0),
        "BalanceCascade": BalanceCascadeClassifier(5, learner, random_state=0),
    }
    for remedy, model in remedies.items():
        p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
        corrected = "" if remedy == "none" else f"{log_loss(y, correct_prior(p, rate)):.3f}"
        thresholds = {remedy: 0.5} | ({"none, threshold at the base rate": rate} if remedy == "none" else {})
        for title, threshold in thresholds.items():
            scores = np.array([roc_auc_score(y, p), balanced_accuracy_score(y, p > threshold), log_loss(y, p)])
            print(f"| {name} | {title} | {' | '.join(f'{score:.3f}' for score in scores)} | {corrected} |")
