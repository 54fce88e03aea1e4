"""Draws variables from their factors, for many draws of the other variables at once."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mcmc_engine.analysis.conditioning import conditioned
from mcmc_engine.analysis.cutting import draw_within
from mcmc_engine.analysis.ordering import NoOrder, Step, in_order
from mcmc_engine.analysis.replay import require_memory
from mcmc_engine.analysis.row_parameters import RowParameters, Values
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_engine.model.division import family_of
from mcmc_engine.model.supports import Support

_BLOCK_VALUES = 2**22
_MOST_FAILURES = 0.5


def generator(seed: int) -> Rng:
    """Its stream is no chain's, so the seed of a run may be used again."""
    return Rng.seeded(np.random.SeedSequence(seed, spawn_key=(0, 3)))


def repeated(name: str, array: np.ndarray, count: int, *, writeable: bool) -> np.ndarray:
    """Data, as the same values at every draw."""
    table = np.broadcast_to(array.astype(float if array.dtype == float else np.int64), (count, *array.shape))
    if writeable:
        require_memory(8 * table.size, f"`{name}`")
    return table.copy() if writeable else table


class Simulation:
    """`supports` has those of the parameters. `hint` says what may be wrong if a family refuses its parameters.

    The tails of a wide prior may give an outcome parameters that overflow. Such draws are marked in `is_failed`.
    """

    def __init__(self, supports: Mapping[str, Support], rng: Rng, count: int, hint: str, *, is_prior: bool) -> None:
        self._supports, self._rng, self._count, self._hint, self._is_prior = supports, rng, count, hint, is_prior
        self._parameters: dict[int, tuple[Factor, RowParameters]] = {}
        self.is_failed, self.failure = np.zeros(count, bool), ""

    def fill(self, factors: Sequence[Factor], values: Values, unknown: Mapping[str, np.ndarray]) -> None:
        """Draw the elements in these masks, in place, each given all that it reads. Raises `NoOrder`."""
        self.run(in_order(factors, unknown), values, values, unknown)

    def run(self, steps: Iterable[Step], values: Values, out: Values, unknown: Mapping[str, np.ndarray]) -> None:
        """A few draws at a time, so that their parameters take little memory.

        If a variable has a mask in `unknown`, the rest of a vector keeps its values, and the draw is given those.
        """
        steps = list(steps)
        widest = max((self._parameters_of(step.factor).size_for(len(step.rows)) for step in steps), default=1)
        length = max(_BLOCK_VALUES // widest, 1)
        for start in range(0, self._count, length):
            block = slice(start, min(start + length, self._count))
            given, count = {name: table[block] for name, table in values.items()}, block.stop - start
            assumed = []
            for step in steps:
                parameters = self._parameters_of(step.factor).at(step.rows, given, count)
                table = out[step.factor.variable][block].reshape(count, -1)
                drawn, elements = (
                    self._draw(step, parameters, range(start, block.stop)),
                    step.factor.elements[step.rows],
                )
                if (mask := unknown.get(step.factor.variable)) is not None and not mask.ravel()[elements].all():
                    drawn = conditioned(drawn, table[:, elements], mask.ravel()[elements], parameters)
                table[:, _places(elements)] = drawn.reshape(count, -1)
                if step.is_assumed:
                    assumed.append((step, parameters))
            self._confirm(assumed, given, count)

    def _parameters_of(self, factor: Factor) -> RowParameters:
        if id(factor) not in self._parameters:  # The entry keeps the factor alive, so no other can take its id.
            self._parameters[id(factor)] = factor, RowParameters(factor)
        return self._parameters[id(factor)][1]

    def _draw(self, step: Step, parameters: dict[str, np.ndarray], draws: range) -> np.ndarray:
        factor, count = step.factor, len(draws)
        shape = (count, len(step.rows), *factor.elements.shape[1:])
        try:
            if support := self._supports.get(factor.variable):
                return draw_within(self._rng, step, support, parameters, count, is_prior=self._is_prior)
            return np.asarray(family_of(factor).draw_variate(self._rng, shape, parameters))
        except ValueError as error:
            cause = f"{factor.density.family}: {str(error).rstrip('.')}"
            self.failure = f"`{factor.variable}` cannot be drawn from {cause}. {self._hint}".rstrip()
        if not self._is_prior or factor.variable in self._supports or self.is_failed.mean() > _MOST_FAILURES:
            raise ModelError(self.failure)
        if count == 1:
            self.is_failed[draws.start] = True
            return np.zeros(shape)
        halves = []
        for half in (slice(count // 2), slice(count // 2, count)):
            own = {name: table[half] if len(table) > 1 else table for name, table in parameters.items()}
            halves.append(self._draw(step, own, draws[half]))
        return np.concatenate(halves)

    def _confirm(self, assumed: Sequence[tuple[Step, dict[str, np.ndarray]]], values: Values, count: int) -> None:
        """Rows that were drawn in the order of their index must have the same parameters now that all are known."""
        final: dict[int, dict[str, np.ndarray]] = {}
        for (factor, rows, _), used in assumed:
            if id(factor) not in final:
                final[id(factor)] = self._parameters_of(factor).at(np.arange(len(factor.rows)), values, count)
            for name, table in final[id(factor)].items():
                if not np.allclose(table[:, rows % table.shape[1]], used[name], rtol=1e-9, atol=0, equal_nan=True):
                    raise NoOrder(factor.variable, "a row of its factor reads itself or a later row")


def _places(elements: np.ndarray) -> slice | np.ndarray:
    """A slice if that will do, since it is far quicker to write to."""
    places = elements.ravel()
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
