"""What a store of format version 1 does not say for itself."""

from collections.abc import Mapping

import numpy as np

# The default settings of the methods that wrote it. All the others were None.
DEFAULTS: dict[str, dict[str, object]] = {
    "NUTS": {"target_accept": 0.8, "max_depth": 10},
    "Gibbs": {"scan": "systematic"},
}


def lasting_state(arrays: Mapping[str, np.ndarray], thin: int) -> dict[str, np.ndarray]:
    """A chain's lasting state, which this version holds under paths that depend on the method."""

    def last(ending: str) -> np.ndarray:
        # Tempering has a point for each rung, and the target's comes last.
        return next(arrays[name] for name in reversed(list(arrays)) if name.endswith(ending))

    return {
        "position": last("point.values"),
        "placed": arrays["started"],
        "draws": (arrays["due"] - last("clock.warmup")) // thin - 1,
        "moves": arrays["moves"],
        **{name: last(f"point.{name}") for name in ("nans", "late_nans", "nan_example", "nan_distance")},
    }
