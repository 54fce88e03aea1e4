"""The types of what formulas and draws take and give."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from mcmc_engine.compiler.frontend.array import Traced

Array: TypeAlias = np.ndarray | Traced
Numbers: TypeAlias = float | Array  # What a formula runs on: one number in Numba, and any of these elsewhere.
Truths: TypeAlias = bool | Array  # The result of comparing those.
Formula: TypeAlias = Callable[..., Numbers]
Tails: TypeAlias = tuple[Numbers, Numbers]  # The probabilities at or below a point and above it, or their logs.
Parameters: TypeAlias = Mapping[str, Numbers]  # By name.
NamedFormula: TypeAlias = Callable[[Numbers, Parameters], Numbers]  # Of the variate and those.

Size: TypeAlias = int | tuple[int, ...] | None
Draws: TypeAlias = Any  # A number, an array or a traced array. Which it is depends on the arguments' values.
