"""Routines that stand for a user's function. Each reads its arguments from arrays and writes its results to arrays."""

from collections.abc import Sequence

import numba
import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.native.layout import array_words
from mcmc_kernels.native.routines import call_python
from mcmc_kernels.struct import Indices, Routine, Struct, fixed


class CompiledCall(Routine):
    """Runs code compiled for one function, given as `code`. `table` says where its arrays are."""

    table: Indices


def argument_type(value: np.ndarray | Struct) -> numba.types.Type:
    """The type that `table_reader` should give an argument: arrays are contiguous and read-only."""
    if isinstance(value, Struct):
        return value._numba_type_
    return numba.types.Array(numba.from_dtype(value.dtype), value.ndim, "C", readonly=True)


def bind_table(code: int, values: Sequence[np.ndarray | Struct]) -> CompiledCall:
    """A call of the code at this address on these arrays and structs, which it keeps alive."""
    if not all(isinstance(value, Struct) or value.flags.c_contiguous for value in values):
        raise TypeError("compiled code takes contiguous arrays")
    words = [[value.address] if isinstance(value, Struct) else array_words(value) for value in values]
    return CompiledCall(code=code, table=fixed([word for item in words for word in item], np.int64)).holding(values)


class PythonCall(Routine):
    """Calls a Python object, which holds the arrays itself."""

    identity: Indices  # The object's id, in a read-only array so that no snapshot holds it.


@PythonCall.runs
@kernel
def call_back(call: PythonCall) -> None:
    call_python(call.identity[0])
