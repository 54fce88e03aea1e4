"""Reads the target `y`, in any of the forms that users hold it."""

from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from mcmc_engine.inputs import refuse_masked
from mcmc_engine.threads import cached_property


def _as_vector(y: Any) -> np.ndarray | pd.Series:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None. Give one label a row.")
    if isinstance(y, pd.Series) and not isinstance(y.dtype, pd.CategoricalDtype):
        return y
    if np.ma.is_masked(y):
        y = np.where(y.mask, None, y.data)
    refuse_masked("y", y)
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if isinstance(y, list | tuple) and values.dtype.kind == "U" and not all(isinstance(v, str) for v in y):
        values = np.array(y, dtype=object)  # NumPy would turn a NaN or a number among strings into text.
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        return values.argmax(axis=1)
    if values.ndim != 1:
        raise ValueError(
            f"Multilabel and multioutput targets are not supported. y has shape {values.shape}: "
            "give one label a row, or one-hot rows."
        )
    return values


def _count(values: np.ndarray | pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Classes, codes and counts of the usual labels, the integers from 0 up, which need no hash table."""
    if not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "biu" and values.size):
        return None
    values = np.asarray(values)
    if values.min() != 0 or values.max() > 8:
        return None
    codes = values.astype(np.uint8)
    counts = np.array([np.count_nonzero(codes == code) for code in range(codes.max() + 1)])
    return (np.arange(counts.size).astype(values.dtype), codes, counts) if counts.all() else None


def _factorize(values: np.ndarray | pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    codes, found = pd.factorize(values, size_hint=2)
    if codes.min(initial=0) < 0:
        raise ValueError(f"y has a missing label (NaN or null) in row {codes.argmin()}. Drop or label such rows.")
    names = found.tolist()
    if not all(value.is_integer() for value in names if isinstance(value, float)):
        raise ValueError("Unknown label type: continuous. y must hold class labels, such as integers or strings.")
    if len({isinstance(value, str) for value in names}) > 1:
        raise ValueError("y mixes text and numbers. Use labels of one kind.")
    classes, ranks = np.unique(np.asarray(found), return_inverse=True)
    return classes, ranks.astype(np.min_scalar_type(len(names))).take(codes), np.bincount(codes)[ranks.argsort()]


class ClassLabels:
    """The sorted `classes`, each row's position among them (`codes`), and the `counts`."""

    def __init__(self, y: Any) -> None:
        self.given, self.values = y, _as_vector(y)
        self.classes, self.codes, self.counts = _count(self.values) or _factorize(self.values)
        self.names = self.classes.tolist()

    def __len__(self) -> int:
        return self.codes.size

    def require_two_classes(self) -> None:
        if len(self.names) < 2:
            found = f"only one class, {self.names[0]!r}" if self.names else "no rows"
            raise ValueError(f"y needs at least 2 classes, but has {found}.")

    @cached_property
    def minority(self) -> int:
        return int(self.counts.argmin())

    def rows(self, code: int) -> np.ndarray:
        return np.flatnonzero(self.codes == code)

    def draw(self, code: int, size: int, replace: bool, random: np.random.RandomState) -> np.ndarray:
        """The rows of `random.choice(self.rows(code), size, replace)`, without its second array of that length."""
        rows = self.rows(code)
        if replace:
            return rows[random.randint(rows.size, size=size)]
        random.shuffle(rows)
        return rows[:size].copy()

    def code(self, label: Hashable, argument: str) -> int:
        if label not in self.names:
            raise ValueError(f"{argument} names the class {label!r}, which is not in y. Choose from {self.names}.")
        return self.names.index(label)

    def extend(self, parents: list[np.ndarray]) -> Any:
        """`y` in the form in which it was given, and then the labels of `parents`, each an array of one class."""
        if type(self.given) is np.ndarray and self.given.ndim == 1:
            return np.concatenate(
                [self.given, *(np.broadcast_to(self.given[rows[:1]], rows.shape) for rows in parents)]
            )
        return self.take(np.concatenate([np.arange(len(self)), *parents]))

    def take(self, rows: np.ndarray) -> Any:
        """These rows of `y`, in the form in which it was given."""
        y = self.given
        if isinstance(y, pd.Series | pd.DataFrame):
            return y.take(rows)
        if isinstance(y, list | tuple):
            return [y[row] for row in rows.tolist()]
        if sparse.issparse(y):
            return y.tocsr()[rows].asformat(y.format)
        wrapped = nw.from_native(y, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.Series | nw.DataFrame):
            return wrapped[rows].to_native()
        array = np.asarray(y)
        return (array[:, 0] if array.shape[1:] == (1,) else array).take(rows, axis=0)
