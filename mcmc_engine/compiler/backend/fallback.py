"""Where compiled code raises, the Python function decides: the user gets its value, or its error."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from mcmc_engine.compiler.backend.python_route import PythonCode
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.request import Arguments, Request
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.errors import PerformanceWarning, warn
from mcmc_kernels.calls import PythonCall
from mcmc_kernels.fallback import CallWithFallback, failure
from mcmc_kernels.struct import Routine, fixed

_MANY_CALLS = 10_000
_RELATIVE_STEP = 6e-6  # The cube root of the precision, at which a central difference is most accurate.


class Fallback:
    """The outputs are those of the request, followed by the gradient in each argument in `differentiated`.

    `place` quotes the function's first line.
    """

    def __init__(self, request: Request, place: str, differentiated: Sequence[str] = ()) -> None:
        self._request, self._place, self._differentiated = request, place, differentiated
        self._calls = itertools.count(1)

    def behind(
        self, compiled: Routine, arguments: Arguments, outputs: Sequence[np.ndarray], alarm: Alarm | None = None
    ) -> Routine:
        """A routine that runs `compiled`, which is bound to these arguments, outputs and alarm, or else Python."""

        def call() -> None:
            if alarm and alarm.failures[0]:
                for output in outputs:
                    output[...] = failure(alarm.failures[0]) if output.dtype == float else 0
                alarm.failures[0] = 0
                return
            if next(self._calls) == _MANY_CALLS:
                self._warn()
            if self._differentiated:
                self._differentiate(arguments, *outputs)
            else:
                self._bind(arguments, outputs)()

        streams = [value for name in self._request.example if isinstance(value := arguments[name], Generator)]
        # A view of the field, since a generator may be given another stream.
        address = streams[0].cell("stream").reshape(1) if streams else np.zeros(0, np.int64)
        address.flags.writeable = False
        python = PythonCall(identity=fixed([id(call)], np.int64)).holding(call)
        return CallWithFallback(compiled=compiled, python=python, stream_address=address)

    def _bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Callable[[], object]:
        return PythonCode(self._request.function, self._request).bind(arguments, outputs)

    def _differentiate(self, arguments: Arguments, value: np.ndarray, *gradients: np.ndarray) -> None:
        moved = {name: arguments[name].copy() for name in self._differentiated}
        evaluate = self._bind({**arguments, **moved}, [value])

        def value_at(point: np.ndarray, index: tuple[int, ...], element: float) -> float:
            point[index] = element
            evaluate()
            return float(value)

        evaluate()
        at_centre = float(value)
        for point, gradient in zip(moved.values(), gradients, strict=True):
            for index in np.ndindex(point.shape):
                centre = float(point[index])
                step = _RELATIVE_STEP * (abs(centre) or 1.0)
                rise = value_at(point, index, centre + step) - value_at(point, index, centre - step)
                gradient[index] = rise / (2 * step) if np.isfinite(rise) else 0.0
                point[index] = centre
        value[...] = at_centre

    def _warn(self) -> None:
        warn(
            f"The function in {self._place} often runs in Python, which is far slower, because its "
            "compiled code cannot give the same result. The usual cause is an integer too large for 64 bits: "
            "use a float in its place.",
            PerformanceWarning,
        )
