"""Maps users' names to the names of a store's arrays, and back."""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

from mcmc_engine.chains.trace import Dataset
from mcmc_engine.errors import StoreError

_LONGEST_NAME = 255  # Bytes.
_UNSAFE = re.compile(r"[^\w\- ]|^_(?=_)|^ | $")
_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9¹²³]", re.IGNORECASE)  # No folder on Windows may have such a name.


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


def _folded(name: str) -> str:
    """Some file systems ignore case, and the way in which an accented letter is composed."""
    return unicodedata.normalize("NFD", name).casefold()


def array_names(names: Iterable[str]) -> dict[str, str]:
    """An array's name is a folder's, so anything that a file system or Zarr might act on is percent-encoded."""
    stored: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        safe = _UNSAFE.sub(lambda match: _percent(match[0]), name)
        stored[name] = _percent(name) if _folded(safe) in taken or _DEVICE.fullmatch(safe) else safe
        if len(stored[name].encode()) > _LONGEST_NAME:
            raise StoreError(f"The name `{name[:30]}...` is too long for a folder in a store. Shorten it.")
        taken.add(_folded(stored[name]))
    return stored


def as_stored(group: Dataset) -> Dataset:
    """With safe names, and with text of any length, which is the kind that Zarr 3 specifies."""
    group = group.assign({own: item.astype(object) for own, item in group.variables.items() if item.dtype.kind == "U"})
    return group.rename({old: new for old, new in array_names(map(str, group.variables)).items() if old != new})


def as_given(group: Dataset) -> Dataset:
    """Without Zarr's encoding, whose type for text xarray before 2026 cannot write to netCDF."""
    for variable in group.variables.values():
        variable.encoding = {}  # There, `drop_encoding` would read every draw.
    return group.rename({key: unquote(key) for key in map(str, {*group.variables, *group.dims}) if "%" in key})
