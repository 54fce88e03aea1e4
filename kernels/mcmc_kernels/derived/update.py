"""What every derived step has."""

from typing import ClassVar

import numpy as np

from mcmc_kernels.jit import inline
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Point
from mcmc_kernels.struct import Indices, Routine, Struct


class Update(Struct):
    constant: ClassVar[bool] = True

    point: Point
    setup: list[Routine]  # They work out whatever depends on the other blocks alone.
    slots: Indices  # Where the block lies in the point's values.
    affected: Indices  # The terms that depend on it.


@inline
def begin(update: Update) -> None:
    for k in range(len(update.setup)):
        invoke(update.setup[k])


@inline
def finish(update: Update) -> None:
    for index in update.affected:
        update.point.log_densities[index] = np.nan
    update.point.version += 1
