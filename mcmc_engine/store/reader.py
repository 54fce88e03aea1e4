"""Opens a store."""

from pathlib import Path

from mcmc_engine.chains.summary_group import POSTERIOR_SUMMARY
from mcmc_engine.chains.trace import Groups, Trace, to_arviz
from mcmc_engine.errors import StoreError, warn
from mcmc_engine.store.chunks import Chunks
from mcmc_engine.store.files import FITS, READY, RUN, SUMMARY_FILE, StorePath, read_root
from mcmc_engine.store.fits import open_fits
from mcmc_engine.store.names import as_given
from mcmc_engine.store.summary_file import read_summary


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
    if FITS in (run := root["attributes"][RUN]):
        return open_fits(path, run)
    groups = {}
    for name, group in xr.open_groups(
        StrictStore(Chunks.open(path, root)), engine="zarr", consolidated=True, chunks=None, cache=False
    ).items():
        if name != "/":
            group = as_given(group)
            groups[name[1:]] = (
                group.assign_coords(draw=pd.RangeIndex(group.sizes["draw"])) if "draw" in group.dims else group
            )
    if (path / SUMMARY_FILE).exists():
        try:
            groups[POSTERIOR_SUMMARY] = read_summary(path / SUMMARY_FILE)
        except StoreError as error:  # It must not cost the draws.
            warn(str(error))
    return groups
