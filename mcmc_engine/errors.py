"""What the engine raises and warns of."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from sys import _getframe

import numpy as np

_PACKAGE = str(Path(__file__).parent)


class ModelError(ValueError):
    """A fault in a model: its functions, its data or its starting point."""


class StoreError(ValueError):
    """A store cannot be used for this run. It has been left as it was."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the target."""


class PerformanceWarning(UserWarning):
    """The result is right, but a function runs far slower than it could."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the engine the cause was found."""
    frame, level = _getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def show(values: Mapping[str, np.ndarray]) -> str:
    """Values on one line, for a message."""
    with np.printoptions(threshold=12, edgeitems=3, linewidth=10**6, precision=6):
        return ", ".join(f"{name}={' '.join(str(value).split())}" for name, value in values.items())
