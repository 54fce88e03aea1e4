"""Packs arrays into what the installed ArviZ reads. xarray and ArviZ are slow to import, so that waits until here."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, lru_cache
from importlib import import_module, metadata
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mcmc_engine.chains.tables import POSTERIOR, STATS, Tables
from mcmc_engine.methods.base import Attributes
from mcmc_engine.model.labels import Labels
from mcmc_engine.model.model import Model
from mcmc_engine.model.parts import ModelParts

if TYPE_CHECKING:
    import arviz as az
    import pandas as pd
    import xarray as xr

Dataset: TypeAlias = "xr.Dataset"
Groups = dict[str, Dataset]
Trace: TypeAlias = "xr.DataTree | az.InferenceData"  # With ArviZ 1 and 0.23.
_Axis: TypeAlias = "range | np.ndarray | pd.Index"  # The labels along it.

_OBJECTS = "data_objects"  # An attribute of the posterior.
_LABELS = "labels"  # One of a variable in the data.


def _as_tree(groups: Groups) -> Trace:
    import xarray as xr

    tree = xr.DataTree()  # Given the children, its constructor would copy each.
    tree.children = {name: xr.DataTree(group) for name, group in groups.items()}
    return tree


@cache
def converter() -> Callable[[Groups], Trace]:
    """From datasets to ArviZ's own type. A run calls this first, so that Ctrl-C does not wait for an import."""
    import_module("xarray")
    if not metadata.version("arviz").startswith("0."):
        return _as_tree
    arviz = import_module("arviz")
    return lambda groups: arviz.InferenceData(**groups)


@cache
def library_attrs() -> dict[str, str]:
    return {"inference_library": "mcmc_engine", "inference_library_version": metadata.version("mcmc-engine")}


def _coordinates(*axes: tuple[str, _Axis]) -> "xr.Coordinates":
    import pandas as pd
    import xarray as xr

    indexes = {axis: pd.RangeIndex(len(along)) if isinstance(along, range) else along for axis, along in axes}
    return xr.Coordinates(indexes)


_remembered_coordinates = lru_cache(maxsize=64)(_coordinates)  # They take as long to build as the rest of a dataset.


def dataset(labels: Labels, arrays: Mapping[str, np.ndarray], lead: Mapping[str, _Axis], attrs: Attributes) -> Dataset:
    """`lead` has the labels along the axes that all the arrays begin with."""
    layout, coords = [], dict(lead)
    for name, array in arrays.items():
        own = axes_of(labels, name, array.shape[len(lead) :], arrays)
        layout.append((name, (*lead, *own), array.shape))
        coords |= own
    build: Callable[..., Dataset] = _remembered_blank if _are_numbered(coords) else _blank
    group = build(tuple(layout), *coords.items()).copy(data=arrays)
    group.attrs = {**attrs, **library_attrs()}
    return group


def _blank(layout: Sequence[tuple[str, tuple[str, ...], tuple[int, ...]]], *coords: tuple[str, _Axis]) -> Dataset:
    """One whose variables have these names, axes and shapes, and take no memory."""
    import xarray as xr

    variables = {name: xr.Variable(axes, np.broadcast_to(0.0, shape), fastpath=True) for name, axes, shape in layout}
    return assembled(variables, dict(coords), {})


_remembered_blank = lru_cache(maxsize=64)(_blank)  # A copy takes half as long to make.


def _are_numbered(coords: Mapping[str, _Axis]) -> bool:
    return all(isinstance(along, range) for along in coords.values())


def axes_of(labels: Labels, name: str, shape: tuple[int, ...], variables: Collection[str]) -> dict[str, _Axis]:
    """The name of each of a variable's own axes, with the labels along it, in a group of these variables."""
    axes = [f"{name}_dim_{i}" if axis in variables else axis for i, axis in enumerate(labels.axes(name, shape))]
    return {axis: labels.coords.get(axis, range(length)) for axis, length in zip(axes, shape, strict=True)}


def assembled(variables: Mapping[str, "xr.Variable"], coords: Mapping[str, _Axis], attrs: Attributes) -> Dataset:
    import xarray as xr

    coordinates: Callable[..., xr.Coordinates] = _remembered_coordinates if _are_numbered(coords) else _coordinates
    return xr.Dataset(variables, coordinates(*coords.items()), {**attrs, **library_attrs()})


def build_groups(model: Model, tables: Tables, attrs: Attributes) -> Groups:
    chains, draws = next(iter(tables.values())).shape[:2]
    lead, groups = {"chain": range(chains), "draw": range(draws)}, {}
    for group in dict.fromkeys([POSTERIOR, STATS, *(group for group, _ in tables)]):
        labels = model.labels if group.endswith(POSTERIOR) else Labels(None, None)
        groups[group] = dataset(
            labels, {name: table for (own, name), table in tables.items() if own == group}, lead, attrs
        )
    return groups


def data_groups(model: Model) -> Groups:
    observed = model.outcomes
    groups = {
        "observed_data": data_group(model, observed, as_codes=True),
        "constant_data": data_group(model, [name for name in model.data if name not in observed]),
    }
    return {name: group for name, group in groups.items() if group is not None}


def data_group(model: ModelParts, names: Sequence[str], *, as_codes: bool = False) -> "Dataset | None":
    """A column of labels is left out unless a function takes it. Its attribute lists the labels in order of code."""
    coded = model.labels.coding.axis_of
    columns = {name: model.column(name) for name in names if name in coded and name in model.taken}
    arrays = {
        name: columns[name].values() if name in columns and not as_codes else model.data[name]
        for name in names
        if name in columns or name not in coded
    }
    if not arrays:
        return None
    group = dataset(model.labels, arrays, {}, {})
    for name, column in columns.items():
        group.variables[name].attrs[_LABELS] = json.dumps(list(map(str, column.labels)))
    return group


def fitted_data(groups: Groups) -> dict[str, "xr.Variable"]:
    held = [groups[name] for name in ("observed_data", "constant_data") if name in groups]
    return {str(name): group.variables[name] for group in held for name in group.data_vars}


def labels_in(variable: "xr.Variable") -> list[str] | None:
    """Those of a column of labels in the fitted data, as text and in order of code."""
    return json.loads(variable.attrs[_LABELS]) if _LABELS in variable.attrs else None


def object_attrs(model: Model) -> Attributes:
    """No dataset can hold the objects in a model's data, so their digests stand in."""
    return {_OBJECTS: json.dumps(model.object_digests)} if model.objects else {}


def object_digests(groups: Groups) -> dict[str, list[str]]:
    """Those of the objects in the data that were fitted."""
    return json.loads(groups[POSTERIOR].attrs.get(_OBJECTS, "{}"))


def groups_of(trace: Trace) -> Groups:
    import xarray as xr

    return {name: xr.Dataset(dict(group.data_vars), group.coords, group.attrs) for name, group in trace.items()}


def to_arviz(groups: Groups) -> Trace:
    from mcmc_engine.chains.lazy import widened  # It subclasses xarray's arrays.

    return converter()({name: widened(group) for name, group in groups.items()})
