"""Compares remedies for imbalanced classes by cross-validation, and prints the table in docs/imbalance.md.

Give it a CSV file to use your own data. Without one, the data are simulated.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

from mcmc_engine.imbalance import (
    SMOTE,
    BalanceCascadeClassifier,
    EasyEnsembleClassifier,
    ResampledClassifier,
    class_weights,
    correct_prior,
)

FOLDS, MOST_CATEGORIES = 5, 50


def read_table(path):
    """A first row of numbers is data, unless it just counts the columns. A saved index is left out."""
    options = {"sep": None, "engine": "python", "encoding": "utf-8-sig", "encoding_errors": "replace"}
    table = pd.read_csv(path, **options)
    first_row = pd.to_numeric(pd.read_csv(path, header=None, nrows=1, dtype=str, **options).iloc[0], errors="coerce")
    if first_row[:-1].notna().all() and first_row.tolist() != list(range(len(first_row))):
        return pd.read_csv(path, header=None, **options).rename(columns=str)
    return table.drop(columns="Unnamed: 0", errors="ignore")


def read_problem(path, label):
    """Scaled columns of numbers, and 1 for the rarer of the two classes."""
    table = read_table(path)
    label = label or table.columns[-1]
    if label not in table or table[label].nunique() != 2:
        sys.exit(f"`{label}` is no column of two classes. Name one with --label, from: {', '.join(table)}.")
    if incomplete := table.isna().any(axis=1).sum():
        print(f"Leaving out {incomplete} of {len(table)} rows, which have missing values.", file=sys.stderr)
    features = table.dropna()
    labels = features.pop(label)
    if labels.nunique() < 2 or labels.value_counts().min() < 2 * FOLDS:
        sys.exit(f"Each class of `{label}` needs at least {2 * FOLDS} complete rows.")
    for name, column in features.select_dtypes(exclude="number").items():
        if column.nunique() > MOST_CATEGORIES:
            sys.exit(f"`{name}` is text with many values, like `{column.iloc[0]}`. Remove it, or save it as numbers.")
    return scale(pd.get_dummies(features)), (labels == labels.value_counts().idxmin()).to_numpy(int)


def compare(X, y):
    learners = {
        "logistic": LogisticRegression(max_iter=1000),
        "boosted trees": HistGradientBoostingClassifier(max_iter=40, max_depth=4, early_stopping=False),
    }
    folds, rate = StratifiedKFold(FOLDS, shuffle=True, random_state=0), y.mean()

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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="a table with a header")
    parser.add_argument("--label", help="the column with the two classes (default: the last)")
    arguments = parser.parse_args()
    if arguments.csv:
        X, y = read_problem(arguments.csv, arguments.label)
    else:
        X, y = make_classification(
            8000, 10, n_informative=5, weights=[0.97], flip_y=0.005, class_sep=0.8, random_state=0
        )
    compare(X, y)
