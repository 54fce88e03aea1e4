"""The store of `sample_many`: an archive for each fit, which is written whole when that fit ends."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np

from mcmc_engine.chains.job import Job
from mcmc_engine.chains.stopping import Stopping
from mcmc_engine.chains.tables import Key
from mcmc_engine.chains.trace import Groups
from mcmc_engine.errors import StoreError, warn
from mcmc_engine.many.cases import Case
from mcmc_engine.many.fit import UNFINISHED, Fit, Layout, Outcome, failed
from mcmc_engine.many.stacking import stacked
from mcmc_engine.methods.base import Attributes
from mcmc_engine.store.archives import Archive, about_in, opened, packed
from mcmc_engine.store.disk import replace, sync
from mcmc_engine.store.files import FITS, FORMAT_VERSION, METADATA, RUN, Folder, Json
from mcmc_engine.store.identity import data_digests, identify, same_data


def _file(path: Path, number: int) -> Path:
    return path / FITS / f"{number}.npz"


def _as_json(labels: np.ndarray) -> Json:
    if labels.dtype.kind in "biuf":
        return {"dtype": labels.dtype.str, "values": labels.tolist()}
    return {"dtype": labels.dtype.str if labels.dtype.kind == "M" else "U", "values": list(map(str, labels))}


def _from_json(labels: Json) -> np.ndarray:
    return np.array(labels["values"], labels["dtype"])


def _opened(file: Path) -> AbstractContextManager[Archive]:
    return opened(file, StoreError(f"{file} is damaged. Delete it and call sample_many again, to repeat that fit."))


class _Arrays(Mapping[Key, np.ndarray]):
    """Read from a fit's archive each time that they are used."""

    def __init__(self, file: Path, keys: Sequence[Key]) -> None:
        self._file, self._keys = file, keys

    def __getitem__(self, key: Key) -> np.ndarray:
        with _opened(self._file) as archive:
            return archive[f"arr_{self._keys.index(key)}"]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _read(file: Path) -> tuple[Fit, Json]:
    """And the digests of its data."""
    if not file.exists():
        return UNFINISHED, {}
    with _opened(file) as archive:
        about = about_in(archive)
    layouts = {
        (group, name): Layout(tuple(axes), tuple(shape), np.dtype(dtype))
        for group, name, axes, shape, dtype in about["arrays"]
    }
    coords = {axis: _from_json(labels) for axis, labels in about["coords"].items()}
    return Fit(Outcome(**about["outcome"]), layouts, _Arrays(file, list(layouts)), coords), about["data"]


def open_fits(path: Path, run: Json) -> Groups:
    labels, fits = _from_json(run[FITS]["labels"]), []
    for number in range(len(labels)):
        try:
            fits.append(_read(_file(path, number))[0])
        except StoreError as error:  # It must not cost the others.
            warn(str(error))
            fits.append(failed(error))
    return stacked(labels, fits, run[FITS]["attrs"], is_lazy=True)


class FitStore:
    """Making one checks that the folder holds no other fits than these."""

    def __init__(self, folder: Folder, job: Job, stopping: Stopping, cases: Sequence[Case]) -> None:
        self._folder, self._job, self._cases = folder, job, cases
        self._stopping = {"draws": stopping.draws, "ess": stopping.ess, "max_time": stopping.max_time}
        self.ended: set[int] = set()
        if folder.run is None:
            return
        stored = folder.run[FITS]
        for name, value in self._stopping.items():
            if (there := stored["stopping"][name]) != value:
                raise self._refusal(f"{name} ({there} there, {value} here)")
        if len(cases) < (count := len(stored["labels"]["values"])):
            raise self._refusal(f"the number of data sets ({count} there, {len(cases)} here)")
        for number in range(count):
            fit, data = _read(_file(folder.path, number))
            if fit.has_ended:
                if not same_data(data, self._digests(number)):
                    raise self._refusal(f"the data set at position {number}")
                self.ended.add(number)

    def begin(self, labels: np.ndarray, attrs: Attributes) -> None:
        path = self._folder.path
        about = {"labels": _as_json(labels), "stopping": self._stopping, "attrs": attrs}
        run = {"format_version": FORMAT_VERSION, "identity": identify(self._job), FITS: about}
        (path / FITS).mkdir(exist_ok=True)
        root = {"zarr_format": 3, "node_type": "group", "attributes": {RUN: run}}
        replace(path / METADATA, json.dumps(root).encode())
        sync([path])

    def write(self, number: int, fit: Fit) -> None:
        about = {
            "outcome": fit.outcome._asdict(),
            "arrays": [[*key, axes, shape, dtype.str] for key, (axes, shape, dtype) in fit.layouts.items()],
            "coords": {axis: _as_json(labels) for axis, labels in fit.coords.items()},
            "data": self._digests(number),
        }
        arrays = {f"arr_{position}": fit.arrays[key] for position, key in enumerate(fit.layouts)}
        replace(_file(self._folder.path, number), packed(about, arrays))
        sync([self._folder.path / FITS])

    def _digests(self, number: int) -> Json:
        """They are empty for a data set that cannot be read."""
        changes = self._cases[number].changes
        with suppress(Exception):
            return data_digests(self._job.model.with_other_data(changes), changes)
        return {}

    def _refusal(self, difference: str) -> StoreError:
        return StoreError(
            f"{self._folder.path} holds different fits, and has been left as it was. What differs: {difference}. "
            "Undo the change to continue them, or give these a new folder."
        )
