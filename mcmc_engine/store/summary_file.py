"""The file that holds `posterior_summary`. Unlike draws it changes, so it is one archive that is replaced whole."""

import io
import zipfile
from pathlib import Path

from mcmc_engine.chains.trace import Dataset
from mcmc_engine.errors import StoreError
from mcmc_engine.store.names import as_given, as_stored


def pack_summary(group: Dataset) -> memoryview:
    from zarr.abc.buffer import Buffer
    from zarr.storage import MemoryStore

    files: dict[str, Buffer] = {}
    group = as_stored(group)
    encoding = {name: {"compressors": None} for name in group.data_vars}
    group.to_zarr(MemoryStore(files), zarr_format=3, consolidated=False, encoding=encoding)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(files):
            archive.writestr(name, files[name].to_bytes())
    return content.getbuffer()


def read_summary(file: Path) -> Dataset:
    import xarray as xr
    from zarr.buffer.cpu import Buffer
    from zarr.storage import MemoryStore

    try:
        with zipfile.ZipFile(file) as archive:
            store = MemoryStore({name: Buffer.from_bytes(archive.read(name)) for name in archive.namelist()})
        return as_given(xr.load_dataset(store, engine="zarr", consolidated=False))
    except Exception as error:  # The archive has checksums of its own, and fails in many ways.
        raise StoreError(f"{file} is damaged, so the trace lacks it. Resume the run to write it again.") from error
