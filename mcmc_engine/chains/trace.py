"""Packs arrays into what the installed ArviZ reads. xarray and ArviZ are slow to import, so that waits until here."""

import json
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from importlib import import_module, metadata
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mcmc_engine.chains.tables import POSTERIOR, STATS, Tables
from mcmc_engine.methods.base import Attributes
from mcmc_engine.model.labels import Labels
from mcmc_engine.model.model import Model

if TYPE_CHECKING:
    import arviz as az
    import pandas as pd
    import xarray as xr

Dataset: TypeAlias = "xr.Dataset"
Groups = dict[str, Dataset]
Trace: TypeAlias = "xr.DataTree | az.InferenceData"  # With ArviZ 1 and 0.23.
_Axis: TypeAlias = "range | np.ndarray | pd.Index"  # The labels along it.

_OBJECTS = "data_objects"  # An attribute of the posterior.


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
    import xarray as xr

    variables, coords = {}, dict(lead)
    for name, array in arrays.items():
        shape = array.shape[len(lead) :]
        axes = [f"{name}_dim_{i}" if axis in arrays else axis for i, axis in enumerate(labels.axes(name, shape))]
        variables[name] = xr.Variable((*lead, *axes), array, fastpath=True)
        coords |= {axis: labels.coords.get(axis, range(n)) for axis, n in zip(axes, shape, strict=True)}
    numbered = all(isinstance(along, range) for along in coords.values())
    coordinates: Callable[..., xr.Coordinates] = _remembered_coordinates if numbered else _coordinates
    return xr.Dataset(variables, coordinates(*coords.items()), {**attrs, **library_attrs()})


def build_groups(model: Model, tables: Tables, attrs: Attributes) -> Groups:
    chains, draws = next(iter(tables.values())).shape[:2]
    lead, groups = {"chain": range(chains), "draw": range(draws)}, {}
    for group in dict.fromkeys([POSTERIOR, STATS, *(group for group, _ in tables)]):
        labels = model.labels if group.endswith(POSTERIOR) else Labels(None, None)
        groups[group] = dataset(
            labels, {name: table for (own, name), table in tables.items() if own == group}, lead, attrs
        )
    for group, observed in (("observed_data", True), ("constant_data", False)):
        if arrays := {name: array for name, array in model.data.items() if (name in model.likelihoods) == observed}:
            groups[group] = dataset(model.labels, arrays, {}, {})
    return groups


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
    from mcmc_engine.chains.widening import widened  # It subclasses xarray's arrays.

    return converter()({name: widened(group) for name, group in groups.items()})
