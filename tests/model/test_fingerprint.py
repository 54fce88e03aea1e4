import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, stats

from mcmc_engine.compiler.functions.fingerprint import bytecode, digest, syntax


@dataclasses.dataclass
class Prior:
    centre: float

    def __call__(self, x):
        return -((x - self.centre) ** 2)


def reading(value):
    return lambda x: (x, value)


@pytest.mark.parametrize("spell", [bytecode, syntax])
@pytest.mark.parametrize(
    "make",
    [
        lambda n: n,
        lambda n: np.arange(3.0) * n,
        lambda n: {"scale": [1, n]},
        lambda n: [[1] * n, [1] * (3 - n)],
        lambda n: pd.DataFrame({"y": [1.0, n]}),
        lambda n: stats.norm(n),
        lambda n: stats.multivariate_normal([0, 0], n),
        lambda n: interpolate.CubicSpline([0, 1, 2], [0, n, 0]),
        lambda n: dataclasses.make_dataclass("Slotted", ["scale"], slots=True)(n),
        lambda n: type("Child", (type("Parent", (), {"scale": n}),), {})(),
        lambda n: Prior(n),
        lambda n: Prior(n).__call__,
        lambda n: type("Settings", (), {"scale": n}),
        lambda n: lambda x, scale=n: x * scale,
    ],
)
def test_a_digest_follows_whatever_a_function_reads(make, spell):
    assert digest(reading(make(1)), spell) == digest(reading(make(1)), spell) != digest(reading(make(2)), spell)
