"""Calls a function of the user's at each draw, to predict or to draw what the density cannot."""

from collections.abc import Collection, Iterator

import numpy as np

from mcmc_engine.analysis.replay import Draws, replay
from mcmc_engine.compiler.compiled import Compiled, warn_if_slow
from mcmc_engine.compiler.functions.probing import Select
from mcmc_engine.compiler.functions.request import Arguments, Keys
from mcmc_engine.compiler.policy import for_jit
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.model import results
from mcmc_engine.model.binding import Function
from mcmc_engine.model.model import Model

_EXAMPLES = 10


class Supplied:
    """It takes `rng`, variables and data by name. The model need not be compiled for its data."""

    def __init__(self, model: Model, function: Function, label: str, variables: Collection[str]) -> None:
        self._model, self._label = model, label
        self._function = model.bound(function, label, [*variables, "rng"])
        self.taken = list(model.as_bound(self._function, label, [*variables, "rng"]).spelling)

    def at(self, draws: Draws, seed: int = 0, varying: Collection[str] = ()) -> dict[str, np.ndarray]:
        """The dict that it returns. `varying` names any data that it is to take from the draws."""
        return {str(path[0]): table for path, table in self.tables(draws, results.named, seed, varying).items()}

    def tables(
        self, draws: Draws, select: Select, seed: int = 0, varying: Collection[str] = ()
    ) -> dict[Keys, np.ndarray]:
        """Each part of its result that `select` names."""
        model = self._model
        data = {name: array for name, array in model.data.items() if name not in varying}
        drawn = [name for name in self.taken if name not in data and name != "rng"]
        for name in drawn:
            shape = model.params[name].shape if name in model.params else None
            if name not in draws.variables or shape:
                draws.require(name, shape or (), self._label)

        def examples() -> Iterator[Arguments]:
            for draw in range(min(draws.length, _EXAMPLES)):
                yield {name: draws.read(name, (0, draw)) for name in drawn} | data | {"rng": Rng.seeded(0)}

        model.check_codes(self._function, self._label, next(examples()))
        compiled = Compiled(self._function, self._label, examples(), select, constant=data, policy=for_jit(model.jit))
        warn_if_slow([compiled])
        tables = replay(draws, data, compiled, seed=seed)
        return {output.path: table for output, table in zip(compiled.outputs, tables, strict=True)}


def derived_function(model: Model) -> Supplied | None:
    function = model.users_functions().get("derived")
    return Supplied(model, function, "derived", ()) if function else None
