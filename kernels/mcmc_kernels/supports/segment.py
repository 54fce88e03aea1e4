"""How a block's supports are described to kernels."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar, NamedTuple, get_args

from numba import types

from mcmc_kernels.jit import inline
from mcmc_kernels.native.routines import kernel_address
from mcmc_kernels.struct import Struct, Vector

TOLERANCE = 1e-8  # For a given value's sum that should be 1 or 0, or its entries that should be equal.


class Segment(Struct):
    """A run of values with one kind of support."""

    constant: ClassVar[bool] = True

    kind: int
    value_start: int  # Its place in the model's values,
    value_stop: int
    position_start: int  # and in the block's position.
    position_stop: int
    width: int  # The length of its last axis.
    constrain: int = 0  # The addresses of its `Kernels`, unless its elements are transformed one by one.
    pull_back: int = 0
    unconstrain: int = 0
    admit: int = 0


class Domain(Struct):
    """The supports of a block. Threads cannot share one, since they would share `work`."""

    constant: ClassVar[bool] = True

    segments: list[Segment]  # Each comes after any that bounds it.
    low: Vector  # Laid out like all of the model's values.
    high: Vector
    work: Vector  # For any segment's kernels.
    has_links: bool  # Whether some values are the bounds of others.
    follows_others: bool  # Whether the values at a position depend on parameters outside the block.


class Kernels(NamedTuple):
    """Those of a support whose elements are transformed together. Each takes the domain, the segment and whole vectors.

    They are called by address, so a model waits for the compiler only for the supports that it has.
    """

    constrain: Callable[..., float]  # (position, values) sets the values, and returns the log Jacobian.
    pull_back: Callable[..., None]  # (position, values, gradient, out)
    unconstrain: Callable[..., None]  # (values, position)
    admit: Callable[..., bool]  # (values) says whether they have whatever the support asks besides its bounds.


@cache
def addresses(kernels: Kernels, segment: type[Segment]) -> dict[str, int]:
    """Compile or load them for this class of segment, and give its fields for them."""
    first, vector = (Domain._numba_type_, segment._numba_type_), get_args(Vector)[1]
    return {
        "constrain": kernel_address(kernels.constrain, types.float64(*first, vector, vector)),
        "pull_back": kernel_address(kernels.pull_back, types.none(*first, vector, vector, vector, vector)),
        "unconstrain": kernel_address(kernels.unconstrain, types.none(*first, vector, vector)),
        "admit": kernel_address(kernels.admit, types.boolean(*first, vector)),
    }


@inline
def value_slice(segment: Segment) -> slice:
    return slice(segment.value_start, segment.value_stop)


@inline
def position_slice(segment: Segment) -> slice:
    return slice(segment.position_start, segment.position_stop)
