"""The one compiled form of a kernel that its annotations describe."""

import inspect
from functools import cache
from typing import get_args

from numba import types

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.native.dispatchers import Dispatcher, Specialisation, specialise
from mcmc_kernels.random.stream import Stream

_PLAIN = {float: types.float64, int: types.int64, bool: types.boolean}
_PLAIN |= {struct: struct._numba_type_ for struct in (Stream, Delegate)}


def parameter_types(kernel: Dispatcher) -> dict[str, types.Type]:
    """Numba's type for each parameter. The annotation of an array or a pointer holds it."""
    parameters = inspect.signature(kernel.py_func).parameters.values()
    return {item.name: _PLAIN.get(item.annotation) or get_args(item.annotation)[1] for item in parameters}


@cache
def as_annotated(kernel: Dispatcher) -> Specialisation:
    return specialise(kernel, tuple(parameter_types(kernel).values()))
