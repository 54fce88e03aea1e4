"""What a model is made of. States, checks and the default choice read this, and `Model` builds on them all."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.errors import ModelError
from mcmc_engine.model.binding import Function, bind_by_name, bind_by_position, name_items
from mcmc_engine.model.data import Data, by_name, clean_data, copy_data, row_labels, unknown_name
from mcmc_engine.model.objects import digests
from mcmc_engine.model.space import Space
from mcmc_engine.model.structure import Structure
from mcmc_engine.model.supports import Support

STARTS_AS_EXAMPLES = 4
_EXAMPLES = 300


class ModelParts:
    """The parameters, the data and the compiled functions."""

    def __init__(self, params: Mapping[str, Support], data: Data, functions: Mapping[str, Function]) -> None:
        """A tuple of data takes its names from the first of the labelled `functions` that takes every item."""
        self.space = Space(params)
        self.params = self.space.params
        self.is_positional = isinstance(data, tuple | list)
        if isinstance(data, tuple | list):
            given = dict(zip(name_items(len(data), functions, tuple(self.params)), data, strict=True))
        else:
            given = by_name(data)
        if shared := self.params.keys() & given.keys():
            raise ModelError(f"`{shared.pop()}` is in both params and data. Rename one of them.")
        self.data_names = tuple(given)
        self.data: dict[str, np.ndarray] = {}  # The arrays of real numbers.
        self.objects: dict[str, object] = {}  # The rest of the data.
        self.object_digests: dict[str, list[str]] = {}
        self._row_labels: dict[str, Any] = {}
        self._replace_data(given)
        self.base: Compiled | None = None  # The log-density, or the prior.
        self.likelihoods: dict[str, Compiled] = {}
        self.derived: Compiled | None = None
        self.given_gradient: Compiled | None = None
        # Why no sampler may use the gradient, once a run has found it wrong or not finite.
        self.withdrawn_gradient: str | None = None
        self._starts: list[Mapping[str, np.ndarray]] = []
        self._structure: Structure | None = None

    @property
    def terms(self) -> list[Compiled]:
        """The functions whose sum is the log-density."""
        return [self.base, *self.likelihoods.values()] if self.base else []

    @property
    def functions(self) -> list[Compiled]:
        return [*self.terms, *(item for item in (self.derived, self.given_gradient) if item)]

    @property
    def structure(self) -> Structure:
        """That of the terms on their present routes."""
        if self._structure is None or self._structure.routes != [(term, term.route) for term in self.terms]:
            self._structure = Structure(self.space, self.terms)
        return self._structure

    @property
    def lost_gradient(self) -> bool:
        """Whether a run has found fault with code that gave a gradient."""
        return bool(self.withdrawn_gradient) or any(term.demoted for term in self.terms)

    def bound(self, function: Function, label: str, others: Collection[str] = ()) -> Function:
        """The function, ready to be called with arrays by name. It may take parameters, data and these `others`."""
        variables = list(dict.fromkeys(name for name in [*self.params, *others] if name not in self.data_names))
        if self.is_positional:
            return bind_by_position(function, label, tuple(self.params), variables, self.data_names, self.objects)
        return bind_by_name(function, label, [*variables, *self.data_names], self.objects)

    def given_data(self, replaced: Mapping[str, object]) -> Data:
        """The data in the form in which they were given, with some replaced."""
        self._require_places(replaced)
        values = {**self.data, **self.objects, **replaced}
        ordered = {name: values[name] for name in self.data_names}
        return tuple(ordered.values()) if self.is_positional else ordered

    def _require_places(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.data_names:
                raise ModelError(f"There is no place for {unknown_name(name, self.data_names, 'data array')}")

    def _replace_data(self, given: Mapping[str, Any]) -> None:
        """No dict is changed in place, since a copy of the model may share it."""
        self._require_places(given)
        arrays, objects = copy_data(given, positional=self.is_positional)
        self._row_labels = row_labels(given, self._row_labels)
        self.data = {name: array for name, array in self.data.items() if name not in objects} | self.conformed(arrays)
        self.objects = {name: value for name, value in self.objects.items() if name not in arrays} | objects
        self.object_digests = {
            name: digests(value) if name in objects else self.object_digests[name]
            for name, value in self.objects.items()
        }

    def conformed(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Clean arrays, to replace the model's. Integers become floats where the model has floats."""
        floats = [name for name in arrays if name in self.data and self.data[name].dtype == float]
        return {**arrays, **clean_data({name: arrays[name].astype(float) for name in floats})}

    def points(self) -> Iterator[np.ndarray]:
        """Values at which to try the functions: any that a run was started from, and then random ones."""
        for attempt, values in enumerate(islice(self.space.scatter(np.random.default_rng(0)), _EXAMPLES)):
            if self._starts and attempt < STARTS_AS_EXAMPLES:
                views = self.space.views(values)
                for name, value in self._starts[attempt % len(self._starts)].items():
                    views[name][...] = value
            yield values

    def gradient_obstacle(self, names: Sequence[str]) -> Obstacle | None:
        """What stands in the way of a gradient in these parameters, if anything does."""
        return Obstacle(self.withdrawn_gradient) if self.withdrawn_gradient else self._why_no_gradient(names)

    def _why_no_gradient(self, names: Sequence[str]) -> Obstacle | None:
        if self.given_gradient:
            return None
        for term in self.terms:
            taken = [name for name in names if name in term.names]
            if taken and (obstacle := term.gradient_obstacle(taken)):
                return Obstacle(f"{term.label}: {obstacle}")
        return None
