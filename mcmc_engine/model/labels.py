"""The names of variables' axes and the labels along them, as ArviZ calls them: dims and coords."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.model.columns import Coding, Column, as_column, first_coding, plain
from mcmc_engine.model.data import check_names
from mcmc_engine.model.supports import Support


def _other_length(name: str, axis: str, length: int, elsewhere: int) -> ModelError:
    return ModelError(f"`{name}` has length {length} along `{axis}`, but elsewhere that axis has {elsewhere}.")


class Labels:
    """No dict is changed in place, so a shallow copy is a new one."""

    def __init__(self, dims: Mapping[str, Sequence[str]] | None, coords: Mapping[str, ArrayLike] | None) -> None:
        self.dims = {name: [axes] if isinstance(axes, str) else list(axes) for name, axes in (dims or {}).items()}
        self.coords = {axis: plain(labels) for axis, labels in (coords or {}).items()}
        self.coding = Coding()
        check_names([axis for axes in self.dims.values() for axis in axes], "dims")

    def first_columns(
        self, data: Mapping[str, Any], params: Mapping[str, Support], used: Collection[str]
    ) -> dict[str, Column]:
        """Take up the axes that supports name, and code the columns of labels. Those are returned."""
        for name, support in params.items():
            if support.dims:
                own = [axis or f"{name}_dim_{i}" for i, axis in enumerate(support.dims)]
                if self.dims.get(name, own) != own[: len(self.dims.get(name, own))]:
                    raise ModelError(f"`{name}` has the dims {own} in params, and {self.dims[name]} in dims. Drop one.")
                check_names(own, "dims")
                self.dims = self.dims | {name: own}
        numbered = {axis for axis in data if self._has_numbers_as_labels(axis, params.values())}
        found = {name: as_column(value, numbers_too=name in numbered) for name, value in data.items()}
        columns = {name: column for name, column in found.items() if column}
        self._adopt(first_coding(columns, self.coords, self._named_axes(), used))
        for support in params.values():  # The columns of a square matrix are labelled as its rows are.
            match support.dims:
                case (str(of_rows), of_columns) if of_columns == f"{of_rows}_2" and of_rows in self.coords:
                    self.coords = {of_columns: self.coords[of_rows]} | self.coords
        return columns

    def _has_numbers_as_labels(self, axis: str, supports: Iterable[Support]) -> bool:
        """Whether a column of numbers by this name holds labels. If the axis is known without it, it holds codes."""
        if axis in self.coords:
            return self.coords[axis].dtype.kind in "iuf" and any(axis in support.dims for support in supports)
        return any((axis, None) in zip(support.dims, support.lengths, strict=False) for support in supports)

    def for_new_data(self, data: Mapping[str, Any]) -> tuple[Self, dict[str, Column]]:
        """A copy that has any new labels too, and the columns of labels."""
        found = {name: as_column(value, numbers_too=name in self.coding.axis_of) for name, value in data.items()}
        columns, other = {name: column for name, column in found.items() if column}, copy.copy(self)
        other._adopt(self.coding.extended(columns))
        return other, columns

    def _named_axes(self) -> set[str]:
        return {*self.coords, *(axis for axes in self.dims.values() for axis in axes)}

    def _adopt(self, coding: Coding) -> None:
        named = self._named_axes()
        self.coding = coding
        self.coords = self.coords | {axis: plain(labels) for axis, labels in coding.labels.items() if axis in named}

    def sized(self, params: Mapping[str, Support]) -> dict[str, Support]:
        """The supports, with an element for each label."""
        lengths = {axis: len(labels) for axis, labels in self.coords.items() if labels.ndim == 1}
        sized = {}
        for name, support in params.items():
            axes = self.dims.get(name, [])
            if not support.dims and not self.coding.labels.keys().isdisjoint(axes):
                support = support.with_dims(axes)
            sized[name] = support.sized(lengths) if support.dims else support
        return sized

    def axes(self, name: str, shape: tuple[int, ...]) -> list[str]:
        """A variable's own dims where they fit this shape, and ArviZ's default names where they do not."""
        axes = [f"{name}_dim_{i}" for i in range(len(shape))]
        for i, (axis, length) in enumerate(zip(self.dims.get(name, []), shape, strict=False)):
            if axis not in self.coords or len(self.coords[axis]) == length:
                axes[i] = axis
        return axes

    def drop_coords(self, resized: Iterable[str]) -> None:
        """Forget the labels along the axes of these variables."""
        outdated = {axis for name in resized for axis in self.dims.get(name, [])} - self.coding.labels.keys()
        self.coords = {axis: labels for axis, labels in self.coords.items() if axis not in outdated}

    def check_given_lengths(self, params: Mapping[str, Support]) -> None:
        """A shape that the user gave must agree with the labels."""
        for name, support in params.items():
            for axis, length in zip(self.dims.get(name, []), support.lengths, strict=False):
                if length is not None and axis in self.coords and self.coords[axis].shape[:1] != (length,):
                    raise _other_length(name, axis, length, self.coords[axis].size)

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
                    raise _other_length(name, axis, length, lengths[axis])
