"""One view of every kind of `X`, so that a sampler deals in row numbers and `X` comes back as it went in."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoDataFrame
from scipy import sparse

from mcmc_engine.imbalance.annotations import Sparse
from mcmc_engine.imbalance.recipes import Recipe, row_slices
from mcmc_engine.inputs import refuse_masked
from mcmc_engine.threads import run_jobs

_REMEDY = "Encode or drop it; SMOTENC and SMOTEN take categorical columns, and the random samplers take anything."


def as_table(X: Any) -> "Table":
    table: Table
    if sparse.issparse(X):
        table = _Sparse(X)
    elif isinstance(X, pd.DataFrame):
        table = _Pandas(X)
    elif isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        table = _Narwhals(frame)
    elif isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first.")
    elif isinstance(X, list | tuple):
        refuse_masked("X", X)
        table = _Lists(X)
    else:
        array = np.asarray(X)
        if np.ma.is_masked(X):
            array = np.where(X.mask, np.nan, array if array.dtype.kind == "f" else array.astype(object))
        table = _array_table(array)
    if len(table.shape) < 2 or 0 in table.shape:
        raise ValueError(
            f"X must have rows and columns, but has shape {table.shape}. For a single column, use X.reshape(-1, 1)."
        )
    table.given = X
    return table


def _array_table(array: np.ndarray) -> "Table":
    if array.dtype.kind in "biuf":
        return _Dense(array.astype(array.dtype.newbyteorder("="), copy=False))
    return _Objects(array)


def _placed(recipes: Sequence[Recipe], first: int) -> Iterator[tuple[Recipe, slice]]:
    for recipe in recipes:
        yield recipe, slice(first, first + recipe.parents.size)
        first += recipe.parents.size


def _extended(X: np.ndarray, columns: slice, recipes: Sequence[Recipe], threads: int) -> np.ndarray:
    """A numeric array that holds `columns` of a table, with the new rows beneath."""
    out = np.empty((len(X) + sum(recipe.parents.size for recipe in recipes), *X.shape[1:]), X.dtype)
    run_jobs((partial(np.copyto, out[part], X[part]) for part in row_slices(len(X), X[0].size)), threads)
    for recipe, place in _placed(recipes, len(X)):
        recipe.fill(out[: len(X)], columns, out[place], threads)
    return out


def _origin(values: np.ndarray) -> np.ndarray | int:
    """Zero, but the least value of a column whose integers are too large for a float to tell apart."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return 0
    low, high = values.min(axis=0), values.max(axis=0)
    return np.where((low > 2**53) | (high < -(2**53)), low, 0)


class Table(ABC):
    """`X` as it was `given`, with its `shape` and the `names` of its columns."""

    given: Any

    def __init__(self, X: Any) -> None:
        self.X, self.shape = X, X.shape
        self.names: Sequence[Hashable] = range(X.shape[1] if len(X.shape) > 1 else 0)
        self._numbers: dict[int, np.ndarray] = {}

    @abstractmethod
    def take(self, rows: np.ndarray) -> Any:
        """These rows, in the form in which `X` was given."""

    @abstractmethod
    def extend(self, recipes: Sequence[Recipe], threads: int) -> Any:
        """`X` and then the new rows, in the form in which it was given."""

    @abstractmethod
    def column(self, j: int) -> np.ndarray:
        """One column's values, of whatever type."""

    def is_categorical(self, j: int) -> bool:
        """Whether a column's type says that it holds categories or text."""
        raise ValueError("categorical_features='auto' needs a data frame. For an array, list the columns by number.")

    def number_column(self, j: int) -> np.ndarray:
        """One column as finite numbers, or an error that names it."""
        if j not in self._numbers:
            self._numbers[j] = self._read_numbers(j)
        return self._numbers[j]

    def _read_numbers(self, j: int) -> np.ndarray:
        values, where = self.column(j), f"Column {self.names[j]!r} of X"
        if values.dtype == object:
            if (missing := pd.isna(values)).any():
                values = np.where(missing, np.nan, 0.0)
            elif strays := [value for value in values if not isinstance(value, numbers.Number | np.bool_)]:
                raise ValueError(f"{where} holds {strays[0]!r}, where a number is needed. {_REMEDY}")
            else:
                values = np.array(values.tolist())
                values = values.astype(np.float64) if values.dtype == object else values
        if values.dtype.kind not in "biuf":
            kind = {"U": "text", "S": "text", "c": "complex numbers"}.get(values.dtype.kind, values.dtype)
            raise ValueError(f"{where} holds {kind}, where real numbers are needed. {_REMEDY}")
        if not (finite := np.isfinite(values)).all():
            row = finite.argmin()
            fault = "NaN or a missing value" if np.isnan(values[row]) else "infinity"
            raise ValueError(f"{where} has {fault} in row {row}, where a number is needed. Impute it or drop the row.")
        return values

    def check_numbers(self) -> None:
        """Raise an error that names the first column with anything but finite numbers."""
        for j in range(self.shape[1]):
            self.number_column(j)

    def points(self, rows: np.ndarray | slice = slice(None), columns: Sequence[int] | None = None) -> Any:
        """Some rows for measuring distances: a C-ordered float array, or a canonical CSR matrix."""
        columns = range(self.shape[1]) if columns is None else columns
        points = np.empty((np.broadcast_to(0, self.shape[0])[rows].size, len(columns)))
        for place, j in enumerate(columns):
            values = self.number_column(j)
            points[:, place] = np.subtract(values[rows], _origin(values)) if values.dtype.kind in "iu" else values[rows]
        return points


class _Dense(Table):
    """A numeric array."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.X.take(rows, axis=0) if self.X.flags.c_contiguous else self.X[rows]

    def extend(self, recipes: Sequence[Recipe], threads: int) -> np.ndarray:
        out = _extended(self.X, slice(None), recipes, threads)
        for recipe, place in _placed(recipes, len(self.X)):
            for j in range(self.shape[1]):
                if (donors := recipe.donors(j)) is not None:
                    out[place, j] = self.X[donors, j]
        return out

    def column(self, j: int) -> np.ndarray:
        return self.X[:, j]

    def check_numbers(self) -> None:
        if self.X.dtype.kind == "f" and not all(np.isfinite(self.X[part]).all() for part in row_slices(*self.shape)):
            super().check_numbers()

    def points(self, rows: np.ndarray | slice = slice(None), columns: Sequence[int] | None = None) -> np.ndarray:
        if columns is not None:
            return super().points(rows, columns)
        origin = _origin(self.X)
        values = self.X[rows] - origin if np.any(origin) else self.X[rows]
        return np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "A"])


class _Sparse(Table):
    """A SciPy sparse matrix or array."""

    def __init__(self, X: Sparse) -> None:
        super().__init__(X)
        self.csr = sparse.csr_array(X)
        if not self.csr.has_canonical_format:
            self.csr = self.csr.copy()
            self.csr.sum_duplicates()

    def take(self, rows: np.ndarray) -> Sparse:
        return type(self.X)(self.csr[rows])

    def extend(self, recipes: Sequence[Recipe], threads: int) -> Sparse:
        blocks = [self.csr]
        for recipe in recipes:
            new = recipe.sparse_rows(self.csr)
            if copied := {j: donors for j in range(self.shape[1]) if (donors := recipe.donors(j)) is not None}:
                new = new.tolil()
                for j, donors in copied.items():
                    new[:, [j]] = self.column(j)[donors, None]
            blocks.append(new)
        return type(self.X)(sparse.vstack(blocks, format="csr"))

    def column(self, j: int) -> np.ndarray:
        return self.csr[:, [j]].toarray()[:, 0]

    def check_numbers(self) -> None:
        if (faults := ~np.isfinite(self.csr.data) | np.iscomplexobj(self.csr)).any():
            self.number_column(self.csr.indices[faults].min())

    def points(self, rows: np.ndarray | slice = slice(None), columns: Sequence[int] | None = None) -> Sparse:
        if columns is not None:
            return super().points(rows, columns)
        return self.csr[rows].astype(np.float64, copy=False)


class _Columns(Table):
    """A table whose columns each have a type of their own."""

    def extend(self, recipes: Sequence[Recipe], threads: int) -> Any:
        return self._join([self._extended_column(j, recipes, threads) for j in range(self.shape[1])])

    def _extended_column(self, j: int, recipes: Sequence[Recipe], threads: int) -> Any:
        donors = [rows for recipe in recipes if (rows := recipe.donors(j)) is not None]
        if donors or not recipes:
            return self._gather(j, np.concatenate([np.arange(self.shape[0]), *donors]))
        return self._store(j, _extended(self.number_column(j)[:, None], slice(j, j + 1), recipes, threads)[:, 0])

    @abstractmethod
    def _gather(self, j: int, rows: np.ndarray) -> Any:
        """Some rows of a column, in its own type."""

    @abstractmethod
    def _store(self, j: int, values: np.ndarray) -> Any:
        """A column's numbers and the new ones after them, in its own type."""

    @abstractmethod
    def _join(self, columns: list[Any]) -> Any: ...


class _Objects(_Columns):
    """An array of objects, text or anything else that is not plainly numeric."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.X[rows]

    def column(self, j: int) -> np.ndarray:
        return self.X[:, j]

    def _gather(self, j: int, rows: np.ndarray) -> np.ndarray:
        return self.X[rows, j]

    def _store(self, j: int, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self.X[:, j], values[self.shape[0] :].astype(object)])

    def _join(self, columns: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(columns)


class _Lists(Table):
    """A list of rows, which stand for the array that NumPy would make of them unless they hold more than numbers."""

    def __init__(self, X: Sequence[Any]) -> None:
        try:
            array = np.array(X)
        except ValueError as error:
            raise ValueError("The rows of X differ in length. Give every row the same columns.") from error
        super().__init__(array)
        self.rows = X
        self.of_arrays = array.ndim > 1 and isinstance(X[0], np.ndarray)
        self.as_row: Callable[[Any], Any] = np.array if self.of_arrays else list
        self.array = _array_table(array if array.dtype.kind in "biuf" else np.array(X, dtype=object))

    def take(self, rows: np.ndarray) -> list:
        return [self.as_row(self.rows[row]) for row in rows.tolist()]

    def extend(self, recipes: Sequence[Recipe], threads: int) -> list:
        new = self.array.extend(recipes, threads)[self.shape[0] :]
        return self.take(np.arange(self.shape[0])) + (list(new) if self.of_arrays else new.tolist())

    def column(self, j: int) -> np.ndarray:
        return self.array.column(j)


class _Pandas(_Columns):
    """A pandas frame, whose sparse and nullable dtypes and repeated column names narwhals does not carry."""

    def __init__(self, X: pd.DataFrame) -> None:
        super().__init__(X)
        self.names, self.dtypes = X.columns.tolist(), X.dtypes.tolist()

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        return self.X.take(rows)

    def extend(self, recipes: Sequence[Recipe], threads: int) -> pd.DataFrame:
        if set(self.dtypes) not in ({np.dtype(np.float64)}, {np.dtype(np.float32)}):
            return super().extend(recipes, threads)
        # One block is written in half the time of its columns.
        return pd.DataFrame(_Dense(self.X.to_numpy()).extend(recipes, threads), columns=self.X.columns, copy=False)

    def column(self, j: int) -> np.ndarray:
        return self.X.iloc[:, j].to_numpy()

    def is_categorical(self, j: int) -> bool:
        return pd.api.types.infer_dtype(self.X.iloc[:, j]) in ("categorical", "string")

    def _read_numbers(self, j: int) -> np.ndarray:
        if isinstance(self.dtypes[j], pd.CategoricalDtype):
            raise ValueError(f"Column {self.names[j]!r} of X is categorical, where numbers are needed. {_REMEDY}")
        return super()._read_numbers(j)

    def _gather(self, j: int, rows: np.ndarray) -> pd.Series:
        return self.X.iloc[:, j].take(rows).reset_index(drop=True)

    def _store(self, j: int, values: np.ndarray) -> pd.Series:
        column = pd.Series(values, dtype=self.dtypes[j], copy=False)
        if column.dtype == object:
            column.iloc[: self.shape[0]] = self.column(j)
        return column

    def _join(self, columns: list[pd.Series]) -> pd.DataFrame:
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        frame.columns = self.X.columns
        return frame


class _Narwhals(_Columns):
    """Any other frame that narwhals knows, such as one from polars or PyArrow."""

    def __init__(self, X: nw.DataFrame) -> None:
        super().__init__(X)
        self.names = X.columns

    def take(self, rows: np.ndarray) -> IntoDataFrame:
        return self.X[rows].to_native()

    def column(self, j: int) -> np.ndarray:
        return self.X[self.names[j]].to_numpy()

    def is_categorical(self, j: int) -> bool:
        return self.X[self.names[j]].dtype in (nw.Categorical, nw.Enum, nw.String)

    def _gather(self, j: int, rows: np.ndarray) -> nw.Series:
        return self.X[self.names[j]][rows]

    def _store(self, j: int, values: np.ndarray) -> nw.Series:
        old = self.X[self.names[j]]
        new = nw.new_series(old.name, values[len(old) :], backend=self.X.implementation).cast(old.dtype)
        return nw.concat([old.to_frame(), new.to_frame()])[old.name]

    def _join(self, columns: list[nw.Series]) -> IntoDataFrame:
        return nw.from_dict(dict(zip(self.X.columns, columns, strict=True))).to_native()
