"""Finds values for latents that the data constrain, by their own steps."""

from collections.abc import Callable, Sequence

from mcmc_kernels.derived.colours import ColouredSweep
from mcmc_kernels.derived.labels import LabelDraw
from mcmc_kernels.struct import Routine

_PATIENT_ATTEMPTS = 3
_EXACT_ROUNDS, _SWEPT_ROUNDS = 3, 50
_WALKED_ROUNDS = 1000  # A walk reaches a billion in half of them.


def _rounds(step: Routine) -> int:
    if isinstance(step, ColouredSweep) and step.is_walk:
        return _WALKED_ROUNDS
    return _EXACT_ROUNDS if isinstance(step, LabelDraw) else _SWEPT_ROUNDS


def mend(steps: Sequence[Routine], is_valid: Callable[[], bool], attempt: int) -> bool:
    """Take the steps until the point is valid. After the first few attempts, the fault is likely to lie elsewhere."""
    for _ in range(max(map(_rounds, steps), default=1) if attempt <= _PATIENT_ATTEMPTS else 1):
        for step in steps:
            step()
        if is_valid():
            return True
    return False
