"""How a worker proves that it holds the run's functions: it must give their values at a few points.

Pickle sends an importable module or class by its name alone, so a worker misses what the script has set in it.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.judge import Judge, outcome_of
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError, show
from mcmc_engine.model.model import Model

_POINTS = 2  # Of those that a function was first tried at, and of the run's starts.


class Witness(NamedTuple):
    function: int  # Among those of a chain.
    values: Arguments
    result: list[np.ndarray]


def _in_python(model: Model, function: Compiled, values: Arguments) -> list[np.ndarray]:
    return function.in_python({**values, **model.data, "rng": Rng.seeded(0)})


def witnesses(chain: Chain) -> list[Witness]:
    model, found = chain.job.model, []
    starts = [model.space.views(values) for values in islice(model.points(), _POINTS)]
    for index, function in enumerate(chain.state.functions):
        for point in [function.example, *starts]:
            values = {name: np.array(point[name]) for name in function.names if name in model.params}
            result = outcome_of(_in_python, model, function, values)
            if not isinstance(result, Exception):
                found.append(Witness(index, values, list(result)))
    return found


def require_same_functions(chain: Chain, expected: list[Witness], is_exact: bool) -> None:
    model = chain.job.model
    for index, values, result in expected:
        function = chain.state.functions[index]

        def here(point: Arguments, function: Compiled = function) -> list[np.ndarray]:
            return _in_python(model, function, point)

        if is_exact:
            differs = [part.tobytes() for part in here(values)] != [part.tobytes() for part in result]
        else:
            differs = bool(Judge(here, values, log_density=function in model.terms).difference(values, result))
        if differs:
            raise different_function(
                f"{function.label} gives {here(values)[0]} there and {result[0]} here"
                + (f", at {show(values)}" if values else "")
            )


def different_function(evidence: str) -> ModelError:
    return ModelError(
        f"A worker does not hold the same model: {evidence}. It imports modules and classes afresh, and reads its own "
        "files. Pass what the script has changed as data, and have the same versions everywhere."
    )
