"""The one kind of argument that is not an array: a source of random numbers."""

from typing import Self

import numpy as np

from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Struct


class Generator(Struct):
    """A stream with methods that draw from it. The compiler needs only the stream, and a subclass adds the methods."""

    stream: Stream

    @classmethod
    def seeded(cls, seed: np.random.SeedSequence | int) -> Self:
        return cls(stream=Stream.seeded(seed))

    def traced(self, name: str) -> object:
        """What a traced function gets for its argument of this name: the same methods, which record their draws."""
        raise NotImplementedError
