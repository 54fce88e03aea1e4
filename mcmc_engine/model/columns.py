"""Columns of labels, which functions see as codes from 0. Columns that share an axis share their codes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.model.objects import is_object

if TYPE_CHECKING:
    import pandas as pd

_GAP = -1
_SHOWN = 5


@dataclass(frozen=True)
class Column:
    """Each row's place among the labels, or -1 if it has none."""

    codes: np.ndarray
    labels: pd.Index
    is_ordered: bool = False  # Whether the order of the labels has a meaning.
    axis: str | None = None  # If it has been given one already.

    @property
    def is_text(self) -> bool:
        return self.labels.inferred_type == "string"

    def values(self) -> np.ndarray:
        """The labels row by row, in a type that files can hold. A gap is an empty text."""
        labels = plain(self.labels)
        if (self.codes == _GAP).any():
            labels = np.append(labels.astype(str), "")
        return np.asarray(labels[self.codes])

    def as_data(self) -> np.ndarray:
        gaps = self.codes == _GAP
        return np.where(gaps, np.nan, self.codes) if gaps.any() else self.codes


def plain(labels: Any) -> np.ndarray:
    array = np.array(labels)
    return np.array([str(item) for item in array.ravel()]).reshape(array.shape) if array.dtype == object else array


def listed(labels: Collection[object]) -> str:
    shown = [repr(label) for label in plain(list(labels)[:_SHOWN]).tolist()]
    return ", ".join(shown) + (f" and {len(labels) - _SHOWN:,} more" if len(labels) > _SHOWN else "")


def _holds_labels(array: np.ndarray) -> bool:
    if array.dtype != object:
        return array.dtype.kind in "USTMm"
    kinds = set(map(type, array.flat))
    return any(issubclass(kind, str) or hasattr(kind, "strftime") or kind.__name__ == "Interval" for kind in kinds)


def is_denial(first: str, second: str) -> bool:
    """Whether the first word is the "no" to the second's "yes"."""
    no, yes = first.casefold(), second.casefold()
    return (no, yes) in (("no", "yes"), ("n", "y"), ("false", "true")) or no in (f"not {yes}", f"no {yes}")


def _by_value(array: np.ndarray) -> Column:
    """Sorted, unless each row has a label of its own: then an array along their axis is in the order of the rows.

    A "no" always comes before its "yes", so that they are 0 and 1.
    """
    import pandas as pd

    values = array.ravel().astype(str) if array.dtype.kind == "S" else array.ravel()
    codes, labels = pd.factorize(values)
    if len(labels) < len(values):
        codes, labels = pd.factorize(values, sort=True)
    labels = pd.Index(labels).infer_objects()
    if len(labels) == 2 and labels.inferred_type == "string" and is_denial(labels[1], labels[0]):
        codes, labels = np.where(codes == _GAP, _GAP, 1 - codes), labels[::-1]
    if labels.dtype.kind == "f" and not (labels % 1).any():
        labels = labels.astype(int)
    return Column(codes.reshape(array.shape).astype(np.int64), labels)


def as_column(value: Any, *, numbers_too: bool = False) -> Column | None:
    """None unless the value is an array of text, dates or categories, or one of numbers that are to be labels."""
    if isinstance(value, Column):
        return value
    categories = getattr(getattr(value, "dtype", None), "categories", None)
    if hasattr(categories, "to_list") and hasattr(categories, "to_numpy"):  # Of pandas, or of polars' Enum.
        import pandas as pd

        labels = pd.Index(categories.to_list())  # type: ignore[union-attr]
        codes = labels.get_indexer(pd.Index(np.asarray(value, object))).astype(np.int64)
        return Column(codes, labels, is_ordered=getattr(value.dtype, "ordered", True))
    if not (numbers_too or isinstance(value, list) or hasattr(value, "__array__")) or hasattr(value, "columns"):
        return None
    if isinstance(value, list) and not numbers_too and is_object(value, positional=False):
        return None
    try:
        array = np.asarray(value, object if isinstance(value, list) else None)
        if isinstance(value, np.ma.MaskedArray) and (numbers_too or _holds_labels(array)):
            array = np.where(np.ma.getmaskarray(value), None, array.astype(object))  # type: ignore[call-overload]
        return _by_value(array) if numbers_too or (array.ndim and _holds_labels(array)) else None
    except (TypeError, ValueError):  # It is ragged or cannot be hashed, which the check of numbers will report.
        return None


@dataclass(frozen=True)
class Coding:
    """The axis of each column of labels, and the labels along each such axis."""

    axis_of: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, pd.Index] = field(default_factory=dict)

    def column(self, name: str, data: np.ndarray) -> Column:
        """Undo `Column.as_data`."""
        axis = self.axis_of[name]
        return Column(np.nan_to_num(data, nan=_GAP).astype(np.int64), self.labels[axis], axis=axis)

    def labels_as_text(self, name: str) -> list[str]:
        """Those of a column, in order of code."""
        return list(map(str, self.labels[self.axis_of[name]]))

    def coded(self, name: str, column: Column) -> np.ndarray:
        places = self.labels[self.axis_of[name]].get_indexer(column.labels)
        return Column(np.asarray(np.append(places, _GAP)[column.codes]), column.labels).as_data()

    def extended(self, columns: Mapping[str, Column]) -> Coding:
        """For new data. A label that was never seen comes after those that were."""
        axis_of, labels = dict(self.axis_of), dict(self.labels)
        for name, column in columns.items():
            axis = axis_of.setdefault(name, name)
            known = labels.setdefault(axis, column.labels)
            _require_same_type(name, column, known)
            used = column.labels[np.unique(column.codes[column.codes != _GAP])]
            if len(unseen := used.difference(known, sort=False)):
                labels[axis] = known.append(unseen)
        return Coding(axis_of, labels)


def _require_same_type(name: str, column: Column, known: pd.Index) -> None:
    if len(column.labels) and column.is_text != (known.inferred_type == "string"):
        raise ModelError(
            f"data[{name!r}] holds {listed(column.labels)}, but its labels are {listed(known)}. Give labels of that "
            "type, and not their codes."
        )


def _best_match(column: Column, axes: Mapping[str, pd.Index]) -> str | None:
    """The axis that has most of its labels, if they share over half of those of either."""
    shared = {axis: int(column.labels.isin(labels).sum()) for axis, labels in axes.items()}
    close = [axis for axis, count in shared.items() if 2 * count > min(len(column.labels), len(axes[axis]))]
    return max(close, key=lambda axis: (shared[axis], -len(axes[axis])), default=None)


def first_coding(
    columns: Mapping[str, Column], coords: Mapping[str, np.ndarray], named: Collection[str], used: Collection[str]
) -> Coding:
    """A column lies along the axis of its own name, if `coords` or any dims have that `named`.

    One of text that a function `used` joins any other axis with much the same labels, as home and away teams do.
    """
    import pandas as pd

    given = {axis: pd.Index(labels) for axis, labels in coords.items() if labels.ndim == 1}
    axis_of, labels = dict[str, str](), dict[str, pd.Index]()
    for name in sorted(columns, key=lambda name: (name not in named, name not in used)):
        column = columns[name]
        axis = column.axis or name
        if not column.axis and name not in named and name in used and column.is_text and not column.is_ordered:
            match = _best_match(column, {**labels, **given})
            if match and (match in named or set(labels[match]) != set(column.labels)):
                axis = match
        axis_of[name] = axis
        if axis in given:
            _require_among(name, column, axis, given[axis])
            labels[axis] = given[axis]
        elif axis not in labels:
            labels[axis] = column.labels
        elif not column.labels.isin(labels[axis]).all():
            labels[axis] = labels[axis].append(column.labels.difference(labels[axis]))
    return Coding(axis_of, labels)


def _require_among(name: str, column: Column, axis: str, labels: pd.Index) -> None:
    if not labels.is_unique:
        raise ModelError(f"coords[{axis!r}] codes data[{name!r}], so each of its labels must appear only once.")
    used = column.labels[np.unique(column.codes[column.codes != _GAP])]
    if len(unknown := used.difference(labels)):
        raise ModelError(f"data[{name!r}] holds {listed(unknown)}, which coords[{axis!r}] lacks. Add them there.")


def aligned(
    name: str, value: Any, coding: Coding, columns: Mapping[str, np.ndarray], of_rows: Collection[pd.Index]
) -> Any:
    """A pandas object with a row for each group, put in the order of the codes. Anything else is left as it is.

    `columns` holds the codes of each column, and `of_rows` their indexes. An index that is either is that of the rows.
    """
    index = value.index if hasattr(type(value), "iloc") else None
    if index is None or index.nlevels > 1 or not index.is_unique or any(map(index.equals, of_rows)):
        return value
    for axis, labels in coding.labels.items():
        names = [column for column, own in coding.axis_of.items() if own == axis and column in columns]
        is_along = index.name in (axis, *names) or (index.inferred_type == "string" and labels.isin(index).all())
        places = labels.get_indexer(index) if is_along else None
        if places is None or any(np.array_equal(places, columns[column]) for column in names):
            continue
        if len(absent := labels.difference(index)):
            raise ModelError(f"data[{name!r}] is indexed by `{axis}`, but has no row for {listed(absent)}.")
        return value.reindex(labels).to_numpy()
    return value
