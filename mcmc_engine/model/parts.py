"""What a model is made of. States, checks and the default choice read this, and `Model` builds on them all."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import clean_data
from mcmc_engine.model.space import Space
from mcmc_engine.model.structure import Structure
from mcmc_engine.model.supports import Support

STARTS_AS_EXAMPLES = 4
_EXAMPLES = 300


class ModelParts:
    """The parameters, the data and the compiled functions."""

    def __init__(self, params: Mapping[str, Support], data: Mapping[str, ArrayLike] | None) -> None:
        self.space, self.data = Space(params), clean_data(data)
        self.params = self.space.params
        if shared := self.params.keys() & self.data.keys():
            raise ModelError(f"`{shared.pop()}` is in both params and data. Rename one of them.")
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
