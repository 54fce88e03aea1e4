"""A model's parameters and data, with their labels. Labels in the data may give the parameters their lengths."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.functions.probing import signature_of, stands_for
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import has_masked
from mcmc_engine.model.binding import Function, name_items
from mcmc_engine.model.columns import Column, aligned
from mcmc_engine.model.data import Data, by_name, clean_data, copy_data, is_frame, row_labels, unknown_name
from mcmc_engine.model.gaps import Gaps
from mcmc_engine.model.labels import Labels
from mcmc_engine.model.named_bounds import with_axes_of_bounds
from mcmc_engine.model.objects import digests
from mcmc_engine.model.space import Space, check_params
from mcmc_engine.model.supports import Support

STARTS_AS_EXAMPLES = 4
BASES = ("log_density", "log_prior")  # The labels that a model's first term may have.
_EXAMPLES = 300


def _taken_by(functions: Mapping[str, Function], names: Collection[str]) -> set[str]:
    arguments = [item for label, own in functions.items() for item in signature_of(own, label).parameters.values()]
    # With no density, it is a sweep's steps that take the data.
    if functions.keys().isdisjoint(BASES) or any(item.kind is item.VAR_KEYWORD for item in arguments):
        return set(names)
    return {name for item in arguments if (name := stands_for(item.name, names))}


class ModelVariables:
    def __init__(
        self, params: Mapping[str, Support], data: Data, functions: Mapping[str, Function], labels: Labels
    ) -> None:
        """A tuple of data takes its names from the first of the labelled `functions` that takes every item."""
        check_params(params)
        params = with_axes_of_bounds(params)
        self.is_positional = isinstance(data, tuple | list)
        if isinstance(data, tuple | list):
            given = dict(zip(name_items(len(data), functions, tuple(params)), data, strict=True))
        else:
            given = by_name(data)
        if shared := params.keys() & given.keys():
            raise ModelError(f"`{shared.pop()}` is in both params and data. Rename one of them.")
        self.data_names = tuple(given)
        self.taken = set(given) if self.is_positional else _taken_by(functions, given)  # By any function.
        self.labels, self.declared = labels, dict(params)  # Those that the user declared. Missing data may add others.
        columns = labels.first_columns(given, params, self.taken)
        labels.check_given_lengths(params)
        self.data: dict[str, np.ndarray] = {}  # The arrays of real numbers, and the codes of labels.
        self.objects: dict[str, object] = {}  # The rest of the data.
        self.object_digests: dict[str, list[str]] = {}
        self.masked: set[str] = set()  # The arrays whose NaNs were masked entries.
        self._row_labels: dict[str, Any] = {}
        self._checksums: dict[str, int] = {}  # Of the arrays that were not copied.
        self._take_data(given, columns)
        self.gaps = Gaps()
        self._starts: list[Mapping[str, np.ndarray]] = []

    def column(self, name: str) -> Column:
        return self.labels.coding.column(name, self.data[name])

    def given_data(self, replaced: Mapping[str, np.ndarray]) -> Data:
        """The data in the form in which they were given, with some arrays replaced."""
        self._require_places(replaced)
        arrays = self.with_labels({**self.data, **replaced})
        ordered = {name: {**arrays, **self.objects}[name] for name in self.data_names}
        return tuple(ordered.values()) if self.is_positional else ordered

    def with_labels(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray | Column]:
        """Arrays like the model's, with each array of codes as the column that it stands for."""
        coding = self.labels.coding
        return {name: coding.column(name, item) if name in coding.axis_of else item for name, item in arrays.items()}

    def named_changes(self, data: Any) -> dict[str, Any]:
        """From a dict, or from a frame, which may have columns that the model has no use for."""
        given = by_name(data)
        return {name: given[name] for name in given if name in self.data_names} if is_frame(data) else given

    def changes_in(self, items: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """By name, from the arguments of `with_data`."""
        table = items[0] if len(items) == 1 and not self.is_positional else None
        if is_frame(table) or isinstance(table, Mapping):
            return self.named_changes(table) | dict(named)
        if items and (named or not self.is_positional or len(items) != len(self.data_names)):
            other_way = ", or all of them in order" if self.is_positional else ", or a data frame"
            raise ModelError(f"with_data takes any of {', '.join(self.data_names)} by name{other_way}.")
        return dict(zip(self.data_names, items, strict=True) if items else named)

    def suspect_data(self) -> dict[str, object]:
        """Those that a function takes, with 0 for the missing values that are dealt with."""
        arrays = {name: np.where(mask, 0, self.data[name]) for name, mask in self.gaps.elements.items()}
        return {name: item for name, item in (self.data | arrays | self.objects).items() if name in self.taken}

    def conformed(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Clean arrays, to replace the model's. Integers become floats where the model has floats."""
        floats = [name for name in arrays if name in self.data and self.data[name].dtype == float]
        whole = {name: arrays[name].astype(float) for name in floats if arrays[name].dtype != float}
        return {**arrays, **clean_data(whole)}

    def with_other_data(self, given: Mapping[str, Any]) -> Self:
        """A copy with some data replaced, and with room in its parameters for new labels. Nothing is compiled."""
        self._require_places(given)
        other = self._shallow_copy()
        other.labels, columns = self.labels.for_new_data(given)
        other._take_data(given, columns)
        other.labels.drop_coords(name for name in given if other._shape(name) != self._shape(name))
        if other._has_other_shapes(self):
            other._starts = []
        for name in columns.keys() - self.taken:
            other._require_same_groups(name, self)
        return other

    def require_unchanged_data(self) -> None:
        for name, checksum in self._checksums.items():
            if zlib.crc32(self.data[name].data) != checksum:
                raise ModelError(
                    f"data[{name!r}] has changed since the model was built. An array that is large, and read-only or "
                    "mapped from a file, is not copied. Build the model again, or give it a copy."
                )

    def points(self) -> Iterator[np.ndarray]:
        """Values at which to try the functions: any that a run was started from, and then random ones."""
        for attempt, values in enumerate(islice(self.space.scatter(np.random.default_rng(0)), _EXAMPLES)):
            if self._starts and attempt < STARTS_AS_EXAMPLES:
                start = self._starts[attempt % len(self._starts)]
                declared = {name: value for name, value in start.items() if name in self.declared}
                self.space.insert(values, declared, np.random.default_rng(attempt))
            yield values

    def examples(self, *, rng: bool = False) -> Iterator[dict[str, Any]]:
        """Arguments on which to try a function before it is compiled."""
        for values in self.points():
            yield self.space.views(values) | self.data | ({"rng": Rng.seeded(0)} if rng else {})

    def _shallow_copy(self) -> Self:
        """`copy.copy` would go through a pickle."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def _shape(self, name: str) -> tuple[int, ...] | None:
        return self.data[name].shape if name in self.data else None

    def _has_other_shapes(self, earlier: Self) -> bool:
        return any(support.shape != earlier.declared[name].shape for name, support in self.declared.items())

    def _require_same_groups(self, name: str, earlier: Self) -> None:
        """A column that only labels an axis pairs rows with elements by position."""
        axis = self.labels.coding.axis_of[name]
        is_only_one = not any(self.labels.coding.axis_of.get(other) == axis for other in self.taken)
        is_axis = any(axis in support.dims for support in self.declared.values())
        if is_axis and is_only_one and not np.array_equal(self.data[name], earlier.data[name]):
            raise ModelError(
                f"The labels in `{name}` have changed, but no function takes that column, so rows would meet other "
                f"groups' values. Index the parameters by it, as in `theta[{name}]`."
            )

    def _require_places(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.data_names:
                raise ModelError(f"There is no place for {unknown_name(name, self.data_names, 'data array')}")

    def _take_data(self, given: Mapping[str, Any], columns: Mapping[str, Column]) -> None:
        """No dict is changed in place, since a copy of the model may share it."""
        coding = self.labels.coding
        codes = clean_data({name: coding.coded(name, column) for name, column in columns.items()})
        all_codes = {name: array for name, array in self.data.items() if name in coding.axis_of} | codes
        indexes = self._row_labels | row_labels({name: given[name] for name in codes}, {})
        of_rows = [index for name, index in indexes.items() if name in all_codes]
        others = {name: item for name, item in given.items() if name not in codes}
        others = {name: aligned(name, item, coding, all_codes, of_rows) for name, item in others.items()}
        arrays, objects = copy_data(others, positional=self.is_positional)
        self._row_labels = row_labels({**given, **others}, self._row_labels)
        self.masked = (self.masked - given.keys()) | {name for name in arrays if has_masked(others[name])}
        kept = {name: array for name, array in self.data.items() if name not in objects}
        arrays = kept | self.conformed(arrays) | codes
        self.data = {name: arrays[name] for name in self.data_names if name in arrays}
        borrowed = {
            name: zlib.crc32(arrays[name].data) for name in others if name in arrays and large.is_borrowed(arrays[name])
        }
        self._checksums = {name: value for name, value in self._checksums.items() if name not in given} | borrowed
        self.objects = {name: value for name, value in self.objects.items() if name not in arrays} | objects
        self.object_digests = {
            name: digests(value) if name in objects else self.object_digests[name]
            for name, value in self.objects.items()
        }
        self.declared = self.labels.sized(self.declared)
        self._lay_out({})

    def _lay_out(self, added: Mapping[str, Support]) -> None:
        self.space = Space({**self.declared, **added})
        self.params = self.space.params
