"""How generated code hands a piece of its work to a routine, such as a solver, and how it lets Python look up."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from mcmc_kernels.fallback import Undecided
from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.routines import call_python, invoke
from mcmc_kernels.struct import Routine, Struct, Vector

Integers = Annotated[NDArray[np.int64], types.CPointer(types.int64)]


class Delegate(Struct):
    """A routine that reads `inputs` and writes `outputs`."""

    routine: Routine
    inputs: Vector
    outputs: Vector


@kernel
def delegate(task: Delegate, wanted: Floats, source: Floats, target: Floats, cases: int) -> None:
    """Run it for each case that is wanted. The results of the others are zeros."""
    inputs, outputs = task.inputs, task.outputs
    for case in range(cases):
        if wanted[case]:
            for i in range(inputs.size):
                inputs[i] = source[case * inputs.size + i]
            invoke(task.routine)
        for i in range(outputs.size):
            target[case * outputs.size + i] = outputs[i] if wanted[case] else 0.0


@kernel
def visit_python(identity: int, failures: Integers) -> None:
    """Call the Python object with this `id`. To end a loop it may raise, or note a failure."""
    call_python(identity)
    if failures[0]:
        raise Undecided
