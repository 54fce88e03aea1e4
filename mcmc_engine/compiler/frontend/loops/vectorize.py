"""`np.vectorize` of a function of numbers, as a captured loop."""

from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend import scalars
from mcmc_engine.compiler.frontend.array import Value, call, node_of
from mcmc_engine.compiler.frontend.loops import running
from mcmc_engine.compiler.frontend.loops.lists import TracedList
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import ADAPTERS


def _mapped(vectorized: np.vectorize, *arguments: Value, **keywords: Value) -> Value:
    if vectorized.signature or vectorized.otypes not in (None, "d"):
        refuse("`np.vectorize` is traced only for a function that gives one float")
    given = dict(enumerate(arguments)) | keywords
    arrays = {key: call(np.asarray, value) for key, value in given.items() if key not in vectorized.excluded}
    shape, results = np.broadcast_shapes(*(array.shape for array in arrays.values())), TracedList()

    def apply(elements: tuple[Value, ...]) -> Value:
        values = given | {key: scalars.in_python(node_of(item)) for key, item in zip(arrays, elements, strict=True)}
        return vectorized.pyfunc(*(values[k] for k in range(len(arguments))), **{key: values[key] for key in keywords})

    def body(elements: tuple[Value, ...]) -> None:
        result = apply(elements)
        # With no `otypes`, NumPy gives every result the type of the first.
        if not scalars.is_scalar(result) or not (vectorized.otypes or scalars.number_of(result).whole is scalars.NO):
            refuse("`np.vectorize` is traced only for a function that gives one float")
        results.append(call(float, result))

    columns = (call(np.broadcast_to, array, shape).ravel() for array in arrays.values())
    running.run_for(running.iterable(zip, *columns), body, unrolls=False)
    return call(np.array, results).reshape(shape)


ADAPTERS.append(lambda value: partial(_mapped, value) if type(value) is np.vectorize else None)
