"""Takes data and names as users hold them."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import large
from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import in_different_orders, nan_where_masked
from mcmc_engine.model import objects
from mcmc_kernels.struct import fixed

if TYPE_CHECKING:
    import pandas as pd

Data = Mapping[str, Any] | Sequence[Any] | None  # By name, or by position.

_RESERVED = {"rng": "a function's random numbers", "chain": "an axis of the trace", "draw": "an axis of the trace"}
_CELLS = (str, Number, np.generic, type(None))
_DTYPES = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}


def check_names(names: Iterable[object], role: str) -> None:
    for name in names:
        if not isinstance(name, str) or not name or "/" in name:
            raise ModelError(f"Names in {role} must be text with no '/', which no trace can hold; got {name!r}.")
        if name in _RESERVED:
            raise ModelError(f"`{name}` in {role} needs another name: this one stands for {_RESERVED[name]}.")


def unknown_name(name: object, known: Collection[str], noun: str) -> str:
    close = difflib.get_close_matches(str(name), known, n=1)
    advice = f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(known)}."
    return f"`{name}`, which is no {noun} of the model. {advice}"


def _numbers(value: ArrayLike) -> np.ndarray:
    try:
        array = nan_where_masked(value)
    except ValueError as error:
        remedy = "To pass arrays of different lengths as they are, put them in a tuple"
        raise ValueError(f"{str(error).rstrip('.')}. {remedy}") from None
    if array.dtype == object:  # Nullable columns, mixed frames, Decimals.
        import pandas as pd

        items = array.ravel().tolist()
        missing = [item is None or item is pd.NA for item in items]
        array = np.reshape([np.nan if gap else item for item, gap in zip(items, missing, strict=True)], array.shape)
        array = array.astype(float) if array.dtype == object else array
    if array.dtype.kind not in _DTYPES:
        masked = " with masked entries" if array.dtype.kind == "c" else ""
        raise ValueError(f"it holds {array.dtype}{masked}. To pass it as it is, put it in a tuple")
    return array.astype(float) if array.dtype == np.uint64 and np.any(array >= 2**63) else array


def is_frame(data: object) -> bool:
    return hasattr(data, "columns")


def _is_usable(name: object, column: np.ndarray) -> bool:
    """Whether a column of a frame has a name that a trace can hold, and a number or a label in each row."""
    if not isinstance(name, str) or not name or "/" in name or name in _RESERVED:
        return False
    kinds = set(map(type, column)) if column.dtype == object else set()
    return all(issubclass(kind, _CELLS) or kind.__module__.startswith(("pandas", "datetime")) for kind in kinds)


def by_name(data: Any) -> dict[str, Any]:
    """Data that have names. A data frame, of pandas or polars, gives an item for each column that can be one."""
    if is_frame(data):
        if len(set(data.columns)) < len(data.columns):
            raise ModelError("The data frame has two columns of one name. Drop or rename one.")
        return {name: data[name] for name in data.columns if _is_usable(name, data[name].to_numpy())}
    if data is not None and not hasattr(data, "items"):
        raise ModelError(
            f'data must be a dict, such as {{"y": y}}, or a tuple of arguments, such as (x, y) or (y,); got '
            f"{type(data).__name__}."
        )
    return {} if data is None else dict(data.items())


class Copies(NamedTuple):
    """A model's own copy of some data."""

    arrays: dict[str, np.ndarray]
    objects: dict[str, object]


def copy_data(data: Mapping[str, Any], *, positional: bool) -> Copies:
    check_names(data, "data")
    numbers, others = {}, {}
    for name, value in data.items():
        if objects.is_object(value, positional=positional):
            others[name] = objects.copied(name, value)
        elif objects.is_complex(value):
            others[name] = objects.complex_copy(value)
        else:
            numbers[name] = value
    return Copies(clean_data(numbers), others)


def clean_data(data: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Read-only, contiguous arrays of bool, int64 or float64. They are copies, unless a large one can be borrowed."""
    arrays = {}
    for name, value in data.items():
        try:
            array = _numbers(value)
        except (TypeError, ValueError) as error:
            raise ModelError(f"data[{name!r}] must be a number or a regular array of numbers: {error}.") from None
        dtype = _DTYPES[array.dtype.kind]
        is_borrowed = array.dtype == dtype and large.can_be_borrowed(array)
        arrays[name] = large.held(np.broadcast_to(array, array.shape) if is_borrowed else fixed(array, dtype))
    return arrays


def row_labels(data: Mapping[str, Any], earlier: Mapping[str, "pd.Index"]) -> dict[str, "pd.Index"]:
    """The index of each pandas object, in `data` and from before. Rows are paired by position, so they must agree."""
    indexes = {name: index for name, index in earlier.items() if name not in data}
    indexes |= {name: value.index for name, value in data.items() if hasattr(type(value), "iloc")}
    distinct: dict[str, pd.Index] = {}
    for name, index in indexes.items():
        if any(index.equals(other) for other in distinct.values()):
            continue
        for other_name, other in distinct.items():
            if in_different_orders(index, other):
                raise ModelError(
                    f"data[{other_name!r}] and data[{name!r}] have their indexes in different orders, and rows are "
                    "paired by position. Match them with `.reindex`, or pass `.to_numpy()` if the positions are right."
                )
        distinct[name] = index
    return indexes


def stored_type(dtype: np.dtype) -> np.dtype:
    """ArviZ cannot summarise booleans, so they are stored as 0 and 1."""
    return np.dtype(np.int8) if dtype.kind == "b" else dtype


def blame_data(data: Mapping[str, object]) -> str:
    """A sentence about the arrays that hold NaN or inf, if any do."""
    faults = []
    for name, array in data.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "fc":
            continue
        if not large.is_finite(array):
            index = np.argwhere(~np.isfinite(array))[0].tolist()
            faults.append(f"data[{name!r}] holds {array[tuple(index)]}" + (f" at {index}" if index else ""))
    return f"{'; '.join(faults)}: drop or fill the missing values. " if faults else ""
