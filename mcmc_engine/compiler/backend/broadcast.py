"""Applies a scalar function over broadcast arrays inside compiled code, as one loop with one allocation."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_kernels.jit import inline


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


def elementwise(scalar: Any, dtype: Any, size: Any, *arguments: Any) -> Any:
    """In compiled code, `scalar(*arguments)` over the broadcast of those that are arrays. Others pass as they are.

    `size` is None, an integer or a tuple, as in NumPy's `Generator`. With no size and no array the result is a scalar.
    """
    raise NotImplementedError("for compiled code only")


@overload(elementwise, strict=False)
def _elementwise(scalar: Any, dtype: Any, size: Any, *arguments: Any) -> Any:
    ranks = {i: kind.ndim for i, kind in enumerate(arguments) if isinstance(kind, types.Array)}
    sized = not isinstance(size, types.NoneType | types.Omitted)
    rank = (len(size) if isinstance(size, types.BaseTuple) else 1) if sized else max(ranks.values(), default=0)
    if any(other > rank for other in ranks.values()):
        return None
    lines = [f"{', '.join(f'a{i}' for i in range(len(arguments)))}, = arguments"]
    indices: dict[int, list[str]] = {i: [] for i in ranks}
    for axis in range(rank):
        lines.append(f"n{axis} = {f'size[{axis}]' if isinstance(size, types.BaseTuple) else 'size' if sized else 1}")
        for i in ranks:
            if (own := axis - rank + ranks[i]) >= 0:
                lines.append(f"n{axis} = {'fit' if sized else 'extent'}(n{axis}, a{i}.shape[{own}])")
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


def define(parameters: str, lines: list[str], **names: Any) -> Any:
    """The function with this body, which may use `np` and `names`."""
    namespace: dict[str, Any] = {"np": np, **names}
    exec(compile("\n    ".join([f"def generated({parameters}):", *lines]), "<engine>", "exec"), namespace)
    return namespace["generated"]
