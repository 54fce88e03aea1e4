"""Finds values for latents that the data constrain, by their own steps."""

from collections.abc import Callable, Sequence

_PATIENT_ATTEMPTS = 3
_ROUNDS = 1000  # A walk reaches a billion in half of them.


def mend(steps: Sequence[Callable[[], object]], is_valid: Callable[[], bool], attempt: int) -> bool:
    """Take the steps until the point is valid. After the first few attempts, the fault is likely to lie elsewhere."""
    for _ in range(_ROUNDS if steps and attempt <= _PATIENT_ATTEMPTS else 1):
        for step in steps:
            step()
        if is_valid():
            return True
    return False
