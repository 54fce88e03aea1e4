"""The last route: call the function in Python, for what cannot be compiled."""

from collections.abc import Callable, Sequence

import numpy as np

from mcmc_engine.compiler.functions.request import WRONG_SHAPE, Arguments, Request, as_passed, part
from mcmc_engine.inputs import huge_as_float, nan_where_masked
from mcmc_kernels.calls import PythonCall
from mcmc_kernels.faults import Fault, WrongShape
from mcmc_kernels.struct import Routine, fixed


class PythonCode:
    """Calls the user's own function, not a frozen copy, since it may keep state or hold what cannot be copied."""

    def __init__(self, function: Callable[..., object], request: Request) -> None:
        self._caught = (request.range_error,) if request.range_error else ()
        self._request = request
        self._function = np.errstate(all="ignore")(function)
        self.outputs = request.outputs

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        function, total = self._function, self._request.total
        passed = {name: as_passed(arguments[name]) for name in self._request.example}
        varying = {name: arguments[name] for name in passed.keys() - self._request.constant}
        arrays = [(name, array) for name, array in varying.items() if isinstance(array, np.ndarray)]
        targets = [(output.path, array) for output, array in zip(self.outputs, outputs, strict=True)]

        def call() -> None:
            # Copies, because a function that keeps its argument (in a cache, say) must not see it change.
            for name, array in arrays:
                passed[name] = as_passed(array.copy()) if array.ndim else array[()]
            try:
                result = function(**passed)
            except self._caught:
                for _, array in targets:
                    array[...] = np.nan
                return
            for path, array in targets:
                value = part(result, path)
                if type(value) not in (float, np.float64) or array.ndim or array.dtype != np.float64:
                    value = huge_as_float(nan_where_masked(value))
                    value = _checked(np.sum(value) if total else value, array)
                array[...] = value

        return PythonCall(identity=fixed([id(call)], np.int64)).holding(call)


def _checked(value: np.ndarray, array: np.ndarray) -> np.ndarray:
    if value.shape != array.shape:
        raise WrongShape(f"{WRONG_SHAPE}: {value.shape}, not {array.shape}")
    if value.dtype.kind not in "biuf":
        raise Fault(f"returned {value}, which is not a real number")
    if array.dtype != np.float64 and not np.array_equal(value, value.astype(array.dtype)):
        raise Fault(f"returned {value} where it had returned {array.dtype} before; always return floats")
    return value
