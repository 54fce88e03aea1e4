"""Independent draws of a model, by the names of its variables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mcmc_engine.analysis.pointwise import pointwise_groups
from mcmc_engine.analysis.replay import Draws, replay
from mcmc_engine.analysis.supplied import Supplied
from mcmc_engine.arguments import Seed
from mcmc_engine.chains.options import DEFAULT_CHAINS
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.chains.trace import Trace, data_groups, dataset, object_attrs, to_arviz
from mcmc_engine.compiler.functions.probing import BadResult
from mcmc_engine.compiler.functions.request import Keys
from mcmc_engine.direct.models.density import ModelDensity
from mcmc_engine.direct.pieces import Size, shape_of
from mcmc_engine.direct.weights import Estimate, ImportanceResult, Weighted
from mcmc_engine.errors import ModelError, show
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model

Variables = dict[str, np.ndarray]

_LEAST_WEIGHT = 1e-30  # A draw with less may have values at which any function overflows.
_USUAL_DRAWS = 1000


def _one_chain(variables: Variables) -> Draws:
    return Draws({name: array[None] for name, array in variables.items()}, 1, len(next(iter(variables.values()))))


def variables_at(model: Model, density: ModelDensity, points: np.ndarray, seed: int) -> Variables:
    """The parameters and the derived values, with a first axis along the points."""
    values = density.values(points)
    variables = {
        name: values[:, place].reshape(-1, *model.params[name].shape) for name, place in model.space.places.items()
    }
    if model.derived and len(points):
        tables = replay(_one_chain(variables), model.data, model.derived, seed=seed)
        variables |= {str(out.path[0]): table[0] for out, table in zip(model.derived.outputs, tables, strict=True)}
    return variables


def _as_trace(model: Model, variables: Variables, shape: tuple[int, ...]) -> Trace:
    """`shape` is that of the draws. Its last axis is `draw` and any others are chains, or else it is cut into some."""
    count = math.prod(shape)
    chains = math.prod(shape[:-1]) if len(shape) > 1 else math.gcd(count, DEFAULT_CHAINS)
    draws = shape[-1] if len(shape) > 1 else count // chains
    arrays = {name: array.reshape(chains, draws, *array.shape[len(shape) :]) for name, array in variables.items()}
    posterior = dataset(model.labels, arrays, {"chain": range(chains), "draw": range(draws)}, object_attrs(model))
    return to_arviz({POSTERIOR: posterior} | data_groups(model) | pointwise_groups(posterior, model))


def _one_array(result: object) -> list[Keys]:
    if isinstance(result, Mapping | tuple):
        raise BadResult(f"returned a {type(result).__name__}. Return one number, or one array.")
    return [()]


@dataclass(frozen=True)
class ModelRejectionResult:
    """Exact draws of each parameter and derived variable, by name, and the share of proposals that were accepted."""

    draws: Variables = field(repr=False)
    acceptance_rate: float
    _model: Model = field(repr=False)
    _shape: tuple[int, ...] = field(repr=False)

    def to_trace(self) -> Trace:
        """The draws as ArviZ and `mc.predict` take them."""
        return _as_trace(self._model, self.draws, self._shape)


class ModelImportanceResult(Weighted):
    """Draws of a model, weighted towards its posterior. It has the other attributes of an `ImportanceResult`.

    Attributes
    ----------
    draws : dict of ndarrays
        Each parameter and derived variable, with a first axis along `weights`. Draws whose weight is under 1e-30 are
        left out of both.
    """

    def __init__(self, model: Model, density: ModelDensity, found: ImportanceResult, seed: int) -> None:
        super().__init__(found.log_weights, seed, found.threads)
        self.is_bounded = found.is_bounded
        kept = self.weights > _LEAST_WEIGHT
        self.weights, self.log_weights = self.weights[kept], self.log_weights[kept]
        self.draws, self._model, self._seed = variables_at(model, density, found.draws[kept], seed), model, seed

    def expectation(self, f: Function) -> Estimate:
        """The posterior mean of `f`, which takes variables and data by name, and its error."""
        return self._mean(self._values(f), self.weights)

    def integral(self, f: Function) -> Estimate:
        """The integral of `f` times the model's density, which is not normalised, and its error."""
        return self._integral(self._values(f), self.weights)

    def resample(self, size: Size, *, seed: Seed = None) -> Variables:
        """Unweighted draws, taken with replacement. Without a seed, they follow from the seed of the run."""
        chosen = self._choose(size, seed)
        return {name: array[chosen] for name, array in self.draws.items()}

    def to_trace(self, size: Size | None = None, *, seed: Seed = None) -> Trace:
        """Resampled draws, as ArviZ and `mc.predict` take them.

        By default `size` is four chains of 1,000, or of fewer if that would be more than the weights are worth.
        """
        if size is None:
            size = DEFAULT_CHAINS, min(_USUAL_DRAWS, 1 + int(self.ess / DEFAULT_CHAINS))
        return _as_trace(self._model, self.resample(size, seed=seed), shape_of(size))

    def _values(self, f: Function) -> np.ndarray:
        supplied = Supplied(self._model, f, "f", self.draws)
        (table,) = supplied.tables(_one_chain(self.draws), _one_array, self._seed).values()
        values = table[0].astype(float)
        finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if not finite.all():
            place = show({name: self.draws[name][finite.argmin()] for name in self._model.params})
            raise ModelError(f"f is {values[finite.argmin()]} at {place}, where the posterior has mass.")
        return values
