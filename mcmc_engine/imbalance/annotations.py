"""The types of the arguments that the estimators share. What they return is in whichever container they were given."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from narwhals.typing import IntoDataFrame, IntoSeries
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

Sparse: TypeAlias = sparse.sparray | sparse.spmatrix
Features: TypeAlias = ArrayLike | IntoDataFrame | Sparse  # X
Outcomes: TypeAlias = ArrayLike | IntoSeries | IntoDataFrame | Sparse  # y

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None
RowCounts: TypeAlias = Mapping[Any, int]  # By label.
Strategy: TypeAlias = str | float | RowCounts | Sequence[Hashable] | Callable[[np.ndarray], RowCounts]
NeighbourCount: TypeAlias = int | BaseEstimator  # Or an estimator with `kneighbors`, which then does the search.
