"""The names of variables' axes and the labels along them, as ArviZ calls them: dims and coords."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import check_names


def _plain(labels: ArrayLike) -> np.ndarray:
    array = np.array(labels)
    return np.array([str(item) for item in array.ravel()]).reshape(array.shape) if array.dtype == object else array


class Labels:
    def __init__(self, dims: Mapping[str, Sequence[str]] | None, coords: Mapping[str, ArrayLike] | None) -> None:
        self.dims = {name: [axes] if isinstance(axes, str) else list(axes) for name, axes in (dims or {}).items()}
        self.coords = {axis: _plain(labels) for axis, labels in (coords or {}).items()}
        check_names([axis for axes in self.dims.values() for axis in axes], "dims")

    def axes(self, name: str, shape: tuple[int, ...]) -> list[str]:
        """A variable's own dims where they fit this shape, and ArviZ's default names where they do not."""
        axes = [f"{name}_dim_{i}" for i in range(len(shape))]
        for i, (axis, length) in enumerate(zip(self.dims.get(name, []), shape, strict=False)):
            if axis not in self.coords or len(self.coords[axis]) == length:
                axes[i] = axis
        return axes

    def drop_coords(self, resized: Iterable[str]) -> None:
        """Forget the labels along the axes of these variables."""
        outdated = {axis for name in resized for axis in self.dims.get(name, [])}
        self.coords = {axis: labels for axis, labels in self.coords.items() if axis not in outdated}

    def check(self, shapes: Mapping[str, tuple[int, ...]], data: Mapping[str, np.ndarray]) -> None:
        """Refuse now what would otherwise fail only after the run, when the trace is built."""
        lengths = {}
        for axis, labels in self.coords.items():
            if labels.ndim != 1:
                raise ModelError(f"coords[{axis!r}] must be a flat sequence of labels; got shape {labels.shape}.")
            lengths[axis] = len(labels)
        for name, shape in ({name: array.shape for name, array in data.items()} | dict(shapes)).items():
            axes = self.dims.get(name, [])
            if len(axes) > len(shape) or len(set(axes)) < len(axes):
                raise ModelError(f"dims[{name!r}] needs one distinct name for each axis of shape {shape}; got {axes}.")
            for axis, length in zip([*axes, *self.axes(name, shape)[len(axes) :]], shape, strict=True):
                if axis in shapes and name in shapes:
                    raise ModelError(f"`{axis}` names both a variable and an axis of `{name}`. Rename one of them.")
                if lengths.setdefault(axis, length) != length:
                    raise ModelError(
                        f"`{name}` has length {length} along `{axis}`, but elsewhere that axis has {lengths[axis]}."
                    )
