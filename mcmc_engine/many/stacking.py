"""Joins the fits into the groups of one trace. What a fit lacks is NaN, or false in a flag."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_engine.chains.tables import POSTERIOR, STATS, Key, by_axes
from mcmc_engine.chains.trace import Groups, assembled
from mcmc_engine.many.fit import Fit, Layout, Outcome
from mcmc_engine.methods.base import Attributes

FIT, FIT_STATS = "fit", "fit_stats"

Axis = range | np.ndarray  # The labels along it.


def _joined_axes(fits: Sequence[Fit], layouts: Mapping[Key, Layout]) -> dict[str, Axis]:
    """One with labels has all that any fit has, and any other is as long as it is in any."""
    lengths: dict[str, int] = {}
    labels: dict[str, list[np.ndarray | None]] = {}
    for fit in fits:
        own = {
            axis: length
            for key, layout in fit.layouts.items()
            for axis, length in zip(layouts[key].axes, layout.shape, strict=False)
        }
        for axis, length in own.items():
            lengths[axis] = max(lengths.get(axis, 0), length)
            labels.setdefault(axis, []).append(fit.coords.get(axis))
    return {axis: _union(labels[axis], length) for axis, length in lengths.items()}


def _union(labels: Sequence[np.ndarray | None], length: int) -> Axis:
    import pandas as pd

    given = [own for own in labels if own is not None]
    if len(given) < len(labels):
        return range(length)
    if all(own is given[0] or np.array_equal(own, given[0]) for own in given):
        return given[0]
    return pd.Index(np.concatenate(given)).unique().to_numpy()


class _Stack:
    """One variable."""

    def __init__(self, fits: Sequence[Fit], key: Key, axes: Mapping[str, Axis]) -> None:
        self._fits, self._key, self._axes = fits, key, axes
        self.shape = (len(fits), *map(len, axes.values()))
        layouts = [fit.layouts.get(key) for fit in fits]
        self.dtype = np.result_type(*{layout.dtype for layout in layouts if layout})
        if self.dtype.kind in "iu" and not all(layout and layout.shape == self.shape[1:] for layout in layouts):
            self.dtype = np.dtype(float)

    def read(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        numbers = np.arange(len(self._fits))[key[0]]
        shape = by_axes(np.broadcast_to(0.0, self.shape[1:]), key[1:]).shape
        result = np.empty((numbers.size, *shape), self.dtype)
        for row, number in enumerate(np.ravel(numbers).tolist()):
            result[row] = by_axes(self._filled(self._fits[number]), key[1:])
        return result.reshape((*numbers.shape, *shape))

    def _filled(self, fit: Fit) -> np.ndarray:
        import pandas as pd

        layout = fit.layouts.get(self._key)
        places = {
            position: pd.Index(labels).get_indexer(fit.coords[axis])
            for position, (axis, labels) in enumerate(self._axes.items())
            if layout and not isinstance(labels, range) and not np.array_equal(labels, fit.coords[axis])
        }
        if layout and layout.shape == self.shape[1:] and not places:
            return fit.arrays[self._key]
        filled = np.full(self.shape[1:], np.nan if self.dtype.kind == "f" else 0, self.dtype)
        if layout and len(layout.shape) == filled.ndim:
            index = [places.get(position, np.arange(length)) for position, length in enumerate(layout.shape)]
            filled[np.ix_(*index)] = fit.arrays[self._key]
        return filled


def stacked(labels: np.ndarray, fits: Sequence[Fit], attrs: Attributes, *, is_lazy: bool) -> Groups:
    """Unless it `is_lazy`, it takes the arrays out of the fits, so that memory holds most of them only once."""
    import xarray as xr

    from mcmc_engine.chains.lazy import on_demand  # It subclasses xarray's arrays.

    layouts = {key: layout for fit in reversed(fits) for key, layout in fit.layouts.items()}
    axes, groups = _joined_axes(fits, layouts), {}
    for group in dict.fromkeys([POSTERIOR, STATS, *(group for group, _ in layouts)]):
        variables, coords = {}, dict[str, Axis]({FIT: labels})
        for key in (key for key in layouts if key[0] == group):
            own = {axis: axes[axis] for axis in layouts[key].axes}
            stack, coords = _Stack(fits, key, own), coords | own
            if is_lazy:
                variables[key[1]] = on_demand((FIT, *own), stack.read, stack.shape, stack.dtype.type)
            else:
                variables[key[1]] = xr.Variable((FIT, *own), stack.read((slice(None),) * len(stack.shape)))
                for fit in fits:
                    fit.release(key)
        groups[group] = assembled(variables, coords, attrs)
    columns = zip(Outcome._fields, zip(*(fit.outcome for fit in fits), strict=True), strict=True)
    outcomes = {name: xr.Variable(FIT, _column(values)) for name, values in columns}
    return groups | {FIT_STATS: assembled(outcomes, {FIT: labels}, {})}


def _column(values: Sequence[object]) -> np.ndarray:
    return np.array(values, object if isinstance(values[0], str) else None)
