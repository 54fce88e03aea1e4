"""Matches a trace with a model that may have other data: which data have changed, and which groups are new."""

from collections.abc import Collection

import numpy as np

from mcmc_engine.analysis.replay import Draws
from mcmc_engine.chains.trace import Groups, fitted_data, labels_in, object_digests
from mcmc_engine.errors import ModelError
from mcmc_engine.model.columns import listed
from mcmc_engine.model.gaps import imputed_name
from mcmc_engine.model.objects import same_content
from mcmc_engine.model.parts import ModelParts


def new_labels(groups: Groups, model: ModelParts) -> dict[str, list[str]]:
    """For each column that has any, the labels that were not fitted. The others must have kept their codes."""
    found = {}
    for name, variable in fitted_data(groups).items():
        if (fitted := labels_in(variable)) is not None and name in model.labels.coding.axis_of:
            labels = model.labels.coding.labels_as_text(name)
            if labels[: len(fitted)] != fitted:
                raise ModelError(
                    f"The model codes the labels of `{name}` otherwise than the one that was fitted, so rows would "
                    "meet other groups' values. Pass that model, with `data=` or `with_data` for what has changed."
                )
            if len(labels) > len(fitted):
                found[name] = labels[len(fitted) :]
    return found


def require_same_labels(groups: Groups, model: ModelParts) -> None:
    for name, labels in new_labels(groups, model).items():
        raise ModelError(
            f"`{name}` has the labels {listed(labels)}, for which the trace has no draws. To score new groups, use "
            f"`mc.kfold(model, groups={name!r})`."
        )


def is_as_fitted(groups: Groups, model: ModelParts, name: str) -> bool:
    """Of an array in the model's data."""
    variable = fitted_data(groups).get(name)
    if variable is None:
        return False
    if name in model.labels.coding.axis_of and name not in groups.get("observed_data", ()):
        return np.array_equal(variable.values, model.column(name).values())
    return variable.dtype.kind in "biuf" and np.array_equal(variable.values, model.data[name], equal_nan=True)


def has_new_data(groups: Groups, model: ModelParts, taken: Collection[str]) -> bool:
    """`taken` has what a prediction reads. An array that the trace lacks is new only if it is among those."""
    fitted = fitted_data(groups)
    compared = [name for name in model.data if name in fitted or (fitted and name in taken)]
    is_spare = model.labels.coding.axis_of.keys() - model.taken  # No trace holds these.
    if not all(is_as_fitted(groups, model, name) for name in compared if name not in is_spare):
        return True
    fitted_objects = object_digests(groups)
    if any(name in fitted for name in model.objects) or any(name in model.data for name in fitted_objects):
        return True
    shared = fitted_objects.keys() & model.objects.keys()
    return not all(same_content(fitted_objects[name], model.object_digests[name]) for name in shared)


def with_room_for_new_groups(groups: Groups, model: ModelParts, draws: Draws) -> tuple[Draws, dict[str, np.ndarray]]:
    """The draws in the model's shapes, and for each parameter that has grown, a mask of the elements that are new."""
    coding, grown, unknown = model.labels.coding, {}, {}
    new = new_labels(groups, model)
    axes = {coding.axis_of[name] for name in new}
    for name, labels in new.items():
        if not any(coding.axis_of[name] in support.dims for support in model.declared.values()):
            raise ModelError(
                f"`{name}` has the new labels {listed(labels)}, but no parameter lies along it. Declare the ones that "
                f"it indexes with dims, as in mc.Real(dims={coding.axis_of[name]!r})."
            )
    for name, support in model.declared.items():
        if name in draws.variables and not axes.isdisjoint(support.dims):
            fitted = draws.read(name)
            known = tuple(map(slice, fitted.shape[2:]))
            padding = [(0, 0), (0, 0), *((0, n - m) for n, m in zip(support.shape, fitted.shape[2:], strict=True))]
            grown[name], unknown[name] = np.pad(fitted, padding, mode="edge"), np.ones(support.shape, bool)
            unknown[name][known] = False
    return draws.updated(grown), unknown


def imputed_data(groups: Groups, model: ModelParts, draws: Draws) -> dict[str, np.ndarray]:
    """Each array that is still as fitted and whose missing values were sampled, made whole at every draw."""
    whole = {}
    for name, array in model.data.items():
        parameter = imputed_name(name)
        if parameter in draws.variables and parameter not in model.declared and is_as_fitted(groups, model, name):
            whole[name] = np.array(np.broadcast_to(array, (draws.chains, draws.length, *array.shape)))
            whole[name][:, :, np.isnan(array)] = draws.read(parameter)
    return whole
