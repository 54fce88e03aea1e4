"""The `.npz` files of a store: arrays, and a description of them in JSON. None holds a pickle."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mcmc_engine.errors import StoreError
from mcmc_engine.store.files import Json

Archive = Mapping[str, np.ndarray]


def packed(about: Json, arrays: Json) -> memoryview:
    content = io.BytesIO()
    np.savez(content, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)
    return content.getbuffer()


@contextmanager
def opened(file: Path, if_damaged: StoreError) -> Iterator[Archive]:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            yield archive
    except Exception as error:  # The archive has checksums of its own, and fails in many ways.
        raise if_damaged from error


def about_in(archive: Archive) -> Json:
    return json.loads(archive["about"].tobytes())
