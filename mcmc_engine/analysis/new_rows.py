"""Which arrays have new rows, and what shapes the outcomes that were left out may then have."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from mcmc_engine.analysis.conditioning import can_condition
from mcmc_engine.analysis.joint import exact_elements
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model


def _new_lengths(fitted: Model, new: Model) -> dict[int, list[int]]:
    """For each length that has changed, the lengths that arrays have in its place."""
    changes: dict[int, list[int]] = {}
    for name, array in new.data.items():
        old = fitted.data.get(name)
        if old is not None and old.ndim == array.ndim:
            counts = [(int(old), int(array))] if array.ndim == 0 and array.dtype.kind == old.dtype.kind == "i" else []
            is_count = name not in new.labels.coding.axis_of
            for before, after in [*zip(old.shape, array.shape, strict=True), *(counts if is_count else [])]:
                if before != after and after > 0 and after not in changes.setdefault(before, []):
                    changes[before].append(after)
    return changes


def stale_arrays(fitted: Model, new: Model, given: Collection[str]) -> set[str]:
    """The arrays that still have the rows or the groups that were fitted, where others have new ones."""
    labels = new.labels.coding.labels
    changes = {
        *_new_lengths(fitted, new),
        *(len(old) for axis, old in fitted.labels.coding.labels.items() if len(old) < len(labels[axis])),
    }
    return {name for name, array in new.data.items() if name not in given and array.ndim and len(array) in changes}


def absent_outcomes(
    fitted: Model, new: Model, names: Sequence[str], *, replaces_rows: bool
) -> Iterator[dict[str, np.ndarray]]:
    """Arrays of NaN for these outcomes, the likeliest shapes first.

    One that keeps its shape keeps its values too, unless the new data replace all the rows, as a frame does.
    """
    changes = _new_lengths(fitted, new)
    options = [product(*([*changes.get(length, []), length] for length in new.data[name].shape)) for name in names]
    for shapes in product(*options):
        pairs = zip(names, shapes, strict=True)
        yield {name: np.full(shape, np.nan) for name, shape in pairs if replaces_rows or shape != new.data[name].shape}


def absent_indicators(
    fitted: Model, new: Model, absent: Mapping[str, np.ndarray], stale: Collection[str]
) -> dict[str, np.ndarray]:
    """For each stale array that says which values of an absent outcome are censored, one that says that none is."""
    found = {}
    for outcome, dummy in absent.items():
        is_exact = exact_elements(fitted.division.of(outcome), fitted.data[outcome].shape)
        for name in stale if not is_exact.all() else ():
            for value in (True, False):
                if np.array_equal(new.data[name], is_exact == value):
                    found[name] = np.full(dummy.shape, value, new.data[name].dtype)
    return found


def after_the_fitted_rows(
    fitted: Model, new: Model, given: Collection[str]
) -> tuple[dict[str, np.ndarray], int] | None:
    """If an outcome that was left out is one normal vector, as under a Gaussian process, its new rows extend it.

    This gives the arrays with the new rows after the fitted ones, and how many those are.
    """
    vectors = [
        name
        for name in fitted.division.outcomes
        if name not in given and any(can_condition(item) and not item.node.shape for item in fitted.division.of(name))
    ]
    length = len(fitted.data[vectors[0]]) if vectors else None
    names = [name for name in fitted.taken & fitted.data.keys() if fitted.data[name].shape[:1] == (length,)]
    if not (changed := [name for name in names if name in given]):
        return None
    added, arrays = new.data[changed[0]].shape[:1], {}
    for name in names:
        old = fitted.data[name]
        rows = new.data[name] if name in given else np.full((*added, *old.shape[1:]), np.nan)
        if not added or rows.shape != (*added, *old.shape[1:]) or (name not in given and name not in fitted.outcomes):
            raise ModelError(
                f"`{vectors[0]}` is one vector, so new rows are predicted together with the fitted ones. Give `{name}` "
                f"for just the new rows. Or give every array for old and new together, with NaN in `{vectors[0]}`."
            )
        arrays[name] = np.concatenate([old, rows])
    return arrays, length or 0
