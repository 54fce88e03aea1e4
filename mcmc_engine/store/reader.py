"""Opens a store, and maps users' names to the names of its arrays."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from mcmc_engine.chains.trace import Groups, Trace, to_arviz
from mcmc_engine.errors import StoreError
from mcmc_engine.store.chunks import Chunks
from mcmc_engine.store.files import READY, StorePath, read_root

_LONGEST_NAME = 255  # Bytes.
_UNSAFE = re.compile(r"[^\w\- ]|^_(?=_)|^ | $")


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


def array_names(names: Iterable[str]) -> dict[str, str]:
    """An array's name is a folder's, so anything that a file system or Zarr might act on is percent-encoded."""
    stored: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        safe = _UNSAFE.sub(lambda match: _percent(match[0]), name)
        stored[name] = _percent(name) if safe.casefold() in taken else safe  # Some file systems ignore case.
        if len(stored[name].encode()) > _LONGEST_NAME:
            raise StoreError(f"The name `{name[:30]}...` is too long for a folder in a store. Shorten it.")
        taken.add(stored[name].casefold())
    return stored


def open_trace(store: StorePath) -> Trace:
    """The draws that a store has committed, also while a run is writing to it. They are read only when used."""
    return to_arviz(open_groups(store))


def open_groups(store: StorePath) -> Groups:
    import pandas as pd
    import xarray as xr

    from mcmc_engine.store.strict import StrictStore  # It subclasses Zarr's store.

    path = Path(store).expanduser().resolve()
    if (path / READY).exists():
        raise StoreError(f"{path} is in the middle of being rebuilt. If its run has died, resume it first.")
    root = read_root(path)
    if not root:
        if not path.exists():
            raise FileNotFoundError(f"There is no store at {path}.")
        raise StoreError(f"{path} is not a store that `sample` wrote, or its run has only just begun.")
    groups = {}
    for name, group in xr.open_groups(
        StrictStore(Chunks.open(path, root)), engine="zarr", consolidated=True, chunks=None, cache=False
    ).items():
        if name != "/":
            group = group.rename({key: unquote(key) for key in map(str, {*group.variables, *group.dims}) if "%" in key})
            groups[name[1:]] = (
                group.assign_coords(draw=pd.RangeIndex(group.sizes["draw"])) if "draw" in group.dims else group
            )
    return groups
