"""What the peers' models share."""

from collections.abc import Callable, Mapping

import numpy as np

from bench.datasets import Data, wells_design

Run = Callable[[int], tuple[float, Mapping[str, np.ndarray]]]  # From a seed to seconds, and draws by chain.


def inputs(name: str, data: Data) -> dict:
    """The arrays that every peer's version of a model takes."""
    match name:
        case "kidiq":
            found = {"X": data["mom_iq"][:, None], "y": data["kid_score"]}
        case "wells":
            found = {"X": wells_design(data), "y": data["switched"]}
        case "radon":
            found = {
                "X": data["floor_measure"][:, None],
                "y": data["log_radon"],
                "county": data["county_idx"],
                "J": int(data["J"]),
            }
        case "diamonds":
            found = {"X": data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0), "y": data["Y"]}
        case _:
            found = {key: data[key] for key in ("X", "y", "sigma", "sigma1") if key in data}
    return found | {"N": len(found.get("y", ()))}
