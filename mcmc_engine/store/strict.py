"""A Zarr store in which a missing or damaged chunk is an error. Zarr's own would read it as NaN or 0."""

import asyncio

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import LocalStore

from mcmc_engine.store.chunks import Chunks


class StrictStore(LocalStore):
    def __init__(self, chunks: Chunks) -> None:
        super().__init__(chunks.path, read_only=True)
        self._chunks = chunks

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return await asyncio.to_thread(self.get_sync, key, prototype=prototype, byte_range=byte_range)

    def get_sync(
        self, key: str, *, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if not self.root.exists():
            raise FileNotFoundError(
                f"{self.root / key} is missing. A stored trace is read only when it is used, so keep its folder."
            )
        whole = super().get_sync(key, prototype=prototype)
        self._chunks.verify(key, None if whole is None else whole.as_numpy_array())
        return whole if byte_range is None else super().get_sync(key, prototype=prototype, byte_range=byte_range)
