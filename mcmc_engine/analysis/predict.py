"""Predictions from each draw, at the data that were fitted or at new ones."""

from typing import Any

from mcmc_engine.analysis.alignment import has_new_data, imputed_data, is_as_fitted, with_room_for_new_groups
from mcmc_engine.analysis.column_summaries import refuse_summaries_of
from mcmc_engine.analysis.new_rows import after_the_fitted_rows, stale_arrays
from mcmc_engine.analysis.prediction import LABEL, Prediction
from mcmc_engine.analysis.replay import Draws, group_like, start_from_trace
from mcmc_engine.analysis.supplied import Supplied
from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.chains.tables import POSTERIOR
from mcmc_engine.chains.trace import Trace, data_group, groups_of, to_arviz
from mcmc_engine.errors import ModelError
from mcmc_engine.model.binding import Function
from mcmc_engine.model.data import is_frame
from mcmc_engine.model.model import Model


def predict(trace: Trace, model: Model, function: Function | None = None, data: Any = None, seed: Seed = None) -> Trace:
    """The trace with a group of predictions, which has a draw of each outcome for each draw of the posterior.

    At the data that were fitted the group is `posterior_predictive`, with any missing values filled in. At any others
    it is `predictions`, beside `predictions_constant_data`. A label that was never seen is a new group, whose
    parameters are drawn from their factors.

    Parameters
    ----------
    function
        By default each outcome is drawn from its factor. This takes `rng`, the trace's variables and the data by name,
        and returns a dict. Derived values are computed afresh from the data.
    data
        A dict or a data frame of the arrays that change. The outcomes may be left out.
    """
    if not isinstance(model, Model):
        raise TypeError(f"predict takes a trace and then a Model; got {type(model).__name__}.")
    if function is not None and not callable(function):
        raise TypeError(f"function must be a function; got {type(function).__name__}. Pass new data as data=.")
    groups, number = groups_of(trace), resolve_seed(seed)
    posterior = groups[POSTERIOR]
    draws = Draws.of(posterior)
    start_from_trace(model, draws)
    given = model.named_changes(data)
    if is_frame(data) and not given:
        raise ModelError(f"The data frame has none of the model's columns, which are {', '.join(model.data_names)}.")
    new = model.with_other_data(given)
    sizes = [array.size for name, array in new.data.items() if name in given and array.ndim]
    if sizes and not any(sizes):
        raise ModelError("The new data have no rows.")
    variables = [*draws.variables, *model.shapes()]
    supplied = Supplied(new, function, LABEL, variables) if function else None
    is_new = has_new_data(groups, new, supplied.taken if supplied else new.taken)
    if is_new and not supplied:
        refuse_summaries_of(model, [name for name in model.data if not is_as_fitted(groups, new, name)])
    draws, unknown = with_room_for_new_groups(groups, new, draws)
    imputed = imputed_data(groups, new, draws)
    draws = draws.updated(imputed)
    if supplied:
        arrays = Prediction(model, new, given, draws, number).by_function(supplied, unknown, imputed, is_new)
    elif is_new and (extended := after_the_fitted_rows(model, new, given)):
        whole, count = extended
        longer = new.with_other_data(new.with_labels(whole))
        arrays = Prediction(model, longer, {*given, *whole}, draws, number).by_factors(unknown, ())
        arrays = {name: table[:, :, count:].copy() if name in whole else table for name, table in arrays.items()}
    else:
        prediction = Prediction(model, new, given, draws, number, replaces_rows=is_new and is_frame(data))
        arrays = prediction.by_factors(unknown, imputed)
    predicted = group_like(posterior, new, arrays, {"seed": number})
    if not is_new:
        return to_arviz(groups | {"posterior_predictive": predicted})
    stale = stale_arrays(model, new, given)
    constant = data_group(new, [name for name in new.data if name not in model.outcomes and name not in stale])
    groups.pop("predictions_constant_data", None)
    groups["predictions"] = predicted
    return to_arviz(groups if constant is None else groups | {"predictions_constant_data": constant})
