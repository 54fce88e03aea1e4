"""Applies a scalar function over broadcast arrays inside compiled code, as one loop with one allocation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_kernels.jit import inline
from mcmc_kernels.native.codegen import Type


@inline
def _extent(so_far: int, length: int) -> int:
    if length != so_far and length != 1 and so_far != 1:
        raise ValueError("operands could not be broadcast together")
    return so_far if length == 1 else length


@inline
def _fit(size: int, length: int) -> int:
    if length != size and length != 1:
        raise ValueError("the parameters could not be broadcast to the size asked for")
    return size


def elementwise(
    scalar: Callable[..., object], dtype: type, size: int | tuple[int, ...] | None, *arguments: object
) -> Any:
    """In compiled code, `scalar(*arguments)` over the broadcast of those that are arrays. Others pass as they are.

    `size` is None, an integer or a tuple, as in NumPy's `Generator`. With no size and no array the result is a scalar.
    """
    raise NotImplementedError("for compiled code only")


@overload(elementwise, strict=False)
def _elementwise(scalar: Type, dtype: Type, size: Type, *arguments: Type) -> Callable[..., object] | None:
    ranks = {i: kind.ndim for i, kind in enumerate(arguments) if isinstance(kind, types.Array)}
    sized = not isinstance(size, types.NoneType | types.Omitted)
    if isinstance(size, types.BaseTuple):
        lengths = [f"size[{axis}]" for axis in range(len(size))]
    elif sized:
        lengths = ["size"]
    else:
        lengths = ["1"] * max(ranks.values(), default=0)  # Each grows to the longest of the arguments'.
    rank, combine = len(lengths), "fit" if sized else "extent"
    if any(other > rank for other in ranks.values()):
        return None
    lines = [f"{', '.join(f'a{i}' for i in range(len(arguments)))}, = arguments"]
    indices: dict[int, list[str]] = {i: [] for i in ranks}
    for axis in range(rank):
        lines.append(f"n{axis} = {lengths[axis]}")
        for i in ranks:
            own = axis - rank + ranks[i]
            if own >= 0:
                lines.append(f"n{axis} = {combine}(n{axis}, a{i}.shape[{own}])")
                lines.append(f"step{i}_{axis} = np.int64(a{i}.shape[{own}] != 1)")
                indices[i].append(f"np.uint64(i{axis} * step{i}_{axis})")
    passed = (f"a{i}[{', '.join(indices[i]) or '()'}]" if i in ranks else f"a{i}" for i in range(len(arguments)))
    call = f"scalar({', '.join(passed)})"
    if rank:
        lines.append(f"out = np.empty(({', '.join(f'n{axis}' for axis in range(rank))},), dtype)")
        lines += [f"{'    ' * axis}for i{axis} in range(n{axis}):" for axis in range(rank)]
        lines.append(f"{'    ' * rank}out[{', '.join(f'i{axis}' for axis in range(rank))}] = {call}")
    lines.append("return out" if rank else f"return {call}")
    return define("scalar, dtype, size, *arguments", lines, extent=_extent, fit=_fit)


def define(parameters: str, lines: list[str], **names: object) -> Callable[..., Any]:
    """The function with this body, which may use `np` and `names`."""
    namespace: dict[str, Any] = {"np": np, **names}
    exec(compile("\n    ".join([f"def generated({parameters}):", *lines]), "<engine>", "exec"), namespace)
    return namespace["generated"]
