"""Lays out a store that has no draws yet."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mcmc_engine.chains.tables import Key, Variable, new_tables
from mcmc_engine.chains.trace import build_groups, data_groups
from mcmc_engine.methods.base import Attributes
from mcmc_engine.model.model import Model
from mcmc_engine.store.chunks import Chunks
from mcmc_engine.store.disk import replace, sync
from mcmc_engine.store.files import CHECKSUMS, METADATA, RUN, Json
from mcmc_engine.store.names import array_names, as_stored

_CHUNK_BYTES = (2**18, 2**23)  # The least and the most, for the widest variable.


def chunk_rows(variables: Mapping[Key, Variable], planned: int | None) -> int:
    widest = max(variable.nbytes for variable in variables.values())
    return max(int(np.clip((planned or 0) * widest or 2**20, *_CHUNK_BYTES)) // widest, 1)


def lay_out(
    path: Path,
    model: Model,
    variables: Mapping[Key, Variable],
    chains: int,
    run: Json,
    attrs: Attributes,
) -> Json:
    """Have xarray lay out the trace in memory, and write that down. Returns the root's metadata, which goes last."""
    import xarray as xr
    from zarr.abc.buffer import Buffer
    from zarr.storage import MemoryStore

    groups = build_groups(model, new_tables(variables, chains, 0), attrs) | data_groups(model)
    arrays: dict[str, dict[str, str]] = {}
    for name, group in groups.items():
        group = group.drop_vars("draw", errors="ignore")  # It would have to grow too, and xarray would load it.
        names = array_names(group.variables)
        groups[name] = group = as_stored(group)
        arrays[name] = {own: f"{name}/{names[own]}" for where, own in variables if where == name}
        for own in arrays[name]:
            chunks = (1, run["chunk_rows"], *variables[name, own].shape)
            group[names[own]].encoding = {"chunks": chunks, "compressors": None, "_FillValue": None}
    files: dict[str, Buffer] = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={RUN: {**run, "arrays": arrays}}), **groups})
        tree.to_zarr(MemoryStore(files), zarr_format=3, consolidated=True)
    root = files.pop(METADATA).to_bytes()
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.to_bytes())
    sync({path / part for name in files for part in (Path(name), *Path(name).parents)})
    replace(path / CHECKSUMS, json.dumps(Chunks(path, json.loads(root), None).take_stock({})).encode())
    replace(path / METADATA, root)
    sync([path, path.parent])
    return json.loads(root)
