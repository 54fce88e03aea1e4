"""The `rng` that users' functions get, in Python and in compiled code alike."""

from typing import Self

import numpy as np

from mcmc_kernels.native import StructType, register_struct_type
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Struct


@register_struct_type
class RngType(StructType):
    """The Numba type that carries the methods."""


class Rng(Struct, numba_class=RngType):
    """Draws from one stream, with the method names and parameters of NumPy's `Generator`."""

    stream: Stream

    @classmethod
    def seeded(cls, seed: np.random.SeedSequence | int) -> Self:
        return cls(stream=Stream.seeded(seed))
