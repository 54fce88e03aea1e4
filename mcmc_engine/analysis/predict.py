"""Predictions from each draw, at the data that were fitted or at new ones."""

from collections.abc import Collection, Iterator

import numpy as np

from mcmc_engine.analysis.replay import draws_of, group_like, replay, start_from_trace
from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.chains.trace import Dataset, Groups, Trace, dataset, groups_of, object_digests, to_arviz
from mcmc_engine.compiler.compiled import Compiled, warn_if_slow
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.functions.probing import argument_names
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.policy import for_jit
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.model import results
from mcmc_engine.model.model import Function, Model
from mcmc_engine.model.objects import same_content

_LABEL = "The prediction"
_EXAMPLES = 10


def predict(trace: Trace, model: Model, function: Function, *, seed: Seed = None) -> Trace:
    """The trace with a group of predictions, from calling `function` at each draw.

    The function takes `rng`, the trace's variables and the model's data by name, and returns a dict. At the data that
    were fitted, the group is `posterior_predictive`. To predict at others, pass `model.with_data(...)`: the group is
    then `predictions`, beside `predictions_constant_data`. Derived values are computed afresh from the model's data.
    """
    groups, number = groups_of(trace), resolve_seed(seed)
    posterior = groups[POSTERIOR]
    start_from_trace(model, posterior)
    variables = [*map(str, posterior.data_vars), *model.shapes(), "rng"]
    function = model.bound(function, _LABEL, variables)
    taken = argument_names(function, _LABEL, dict.fromkeys([*variables, *model.data]))
    new_data = _has_new_data(groups, model, taken)
    inputs = _with_derived(posterior, model, taken, new_data)
    compiled = Compiled(
        function, _LABEL, _examples(inputs, model, taken), results.named, constant=model.data, policy=for_jit(model.jit)
    )
    warn_if_slow([compiled])
    tables = replay(inputs, model, compiled, seed=number)
    arrays = {str(output.path[0]): table for output, table in zip(compiled.outputs, tables, strict=True)}
    predicted = group_like(posterior, model, arrays, {"seed": number})
    if not new_data:
        return to_arviz(groups | {"posterior_predictive": predicted})
    constant = {name: array for name, array in model.data.items() if name not in model.likelihoods}
    groups |= {"predictions": predicted, "predictions_constant_data": dataset(model.labels, constant, {}, {})}
    return to_arviz(groups)


def _has_new_data(groups: Groups, model: Model, taken: Collection[str]) -> bool:
    held = [groups[name].variables for name in ("observed_data", "constant_data") if name in groups]
    fitted = {name: variable for variables in held for name, variable in variables.items()}
    for name, array in model.data.items():
        if name in fitted:
            if not np.array_equal(fitted[name].values, array, equal_nan=True):
                return True
        elif held and name in taken:
            return True
    fitted_objects = object_digests(groups)
    if any(name in fitted for name in model.objects) or any(name in model.data for name in fitted_objects):
        return True
    shared = fitted_objects.keys() & model.objects.keys()
    return not all(same_content(fitted_objects[name], model.object_digests[name]) for name in shared)


def _with_derived(posterior: Dataset, model: Model, taken: Collection[str], new_data: bool) -> Dataset:
    """The draws, with the derived values that are taken computed afresh."""
    derived = model.derived
    if not derived:
        return posterior
    names = [str(output.path[0]) for output in derived.outputs]
    wanted = {k: name for k, name in enumerate(names) if name in taken and name not in model.data}
    computable = all(name in posterior or name in model.data for name in derived.names)
    # If `keep` left out what they come from, the trace's own will do, unless they read data that may have changed.
    takes_objects = isinstance(derived.function, Bound) and derived.function.objects
    still_right = not new_data or (model.data.keys().isdisjoint(derived.names) and not takes_objects)
    if not wanted or (not computable and still_right and all(name in posterior for name in wanted.values())):
        return posterior
    inputs = posterior.drop_vars(wanted.values(), errors="ignore")
    for name, table in zip(wanted.values(), replay(posterior, model, derived, wanted=wanted), strict=True):
        inputs[name] = (("chain", "draw", *(f"{name}/{axis}" for axis in range(table.ndim - 2))), table)
    return inputs


def _examples(inputs: Dataset, model: Model, taken: Collection[str]) -> Iterator[Arguments]:
    for draw in range(min(inputs.sizes["draw"], _EXAMPLES)):
        values = {name: draws_of(inputs, name, (0, draw)) for name in inputs.data_vars if name in taken}
        yield values | model.data | {"rng": Rng.seeded(0)}
