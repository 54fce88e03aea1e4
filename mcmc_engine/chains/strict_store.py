"""A Zarr store in which missing draws are an error. Zarr's own would read them as NaN or 0."""

import re
from typing import Any

from zarr.storage import LocalStore

_DRAWS = re.compile(r"(posterior|sample_stats)/[^/]+/c/\d+/\d+")


class StrictStore(LocalStore):
    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        found = await super().get(key, *arguments, **options)
        if found is None and (_DRAWS.match(key) or not self.root.exists()):
            raise FileNotFoundError(
                f"{self.root / key} is missing. A stored trace is read only when it is used, so keep its folder."
            )
        return found
