"""Takes data and names as users hold them."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import has_masked, in_different_orders
from mcmc_kernels.struct import fixed

if TYPE_CHECKING:
    import pandas as pd

_RESERVED = {"rng": "a function's random numbers", "chain": "an axis of the trace", "draw": "an axis of the trace"}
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
    if has_masked(value):
        raise ValueError("it has masked entries, which would count as data. Drop or fill them")
    array = np.asarray(value)
    if array.dtype == object:  # Nullable columns, mixed frames, Decimals.
        import pandas as pd

        items = array.ravel().tolist()
        missing = [item is None or item is pd.NA for item in items]
        array = np.reshape([np.nan if gap else item for item, gap in zip(items, missing, strict=True)], array.shape)
        array = array.astype(float) if array.dtype == object else array
    if array.dtype.kind not in _DTYPES:
        raise ValueError(f"it holds {array.dtype}. Turn labels into codes from 0, as `pd.factorize` does")
    return array.astype(float) if array.dtype == np.uint64 and np.any(array >= 2**63) else array


def clean_data(data: Mapping[str, ArrayLike] | None) -> dict[str, np.ndarray]:
    """Read-only, contiguous copies of bool, int64 or float64. A data frame gives one for each column."""
    if data is None:
        return {}
    if not hasattr(data, "items"):
        raise ModelError(f'data must be a dict of arrays, such as {{"y": y}}; got {type(data).__name__}.')
    arrays = {}
    for name, value in data.items():
        check_names([name], "data")
        try:
            array = _numbers(value)
        except (TypeError, ValueError) as error:
            raise ModelError(f"data[{name!r}] must be a number or a regular array of numbers: {error}.") from None
        arrays[name] = fixed(array, _DTYPES[array.dtype.kind])
    return arrays


def row_labels(data: Mapping[str, Any] | None, earlier: Mapping[str, "pd.Index"]) -> dict[str, "pd.Index"]:
    """The index of each pandas object, in `data` and from before. Rows are paired by position, so they must agree."""
    given = {} if data is None else dict(data.items())
    indexes = {name: index for name, index in earlier.items() if name not in given}
    indexes |= {name: value.index for name, value in given.items() if hasattr(value, "iloc")}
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


def blame_data(data: Mapping[str, np.ndarray]) -> str:
    """A sentence about the arrays that hold NaN or inf, if any do."""
    faults = []
    for name, array in data.items():
        bad = ~np.isfinite(array)
        if bad.any():
            index = np.argwhere(bad)[0].tolist()
            faults.append(f"data[{name!r}] holds {array[tuple(index)]}" + (f" at {index}" if index else ""))
    return f"{'; '.join(faults)}: drop or fill the missing values. " if faults else ""
