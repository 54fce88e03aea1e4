"""The memory in which a gradient keeps what its loops overwrite. It grows with the work, up to a limit."""

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_kernels.calls import PythonCall
from mcmc_kernels.struct import Routine, fixed, own
from mcmc_kernels.tape import CAPACITY, IS_FULL, CallWithTape

MOST_BYTES = 2**30

_FIRST_CAPACITY, _GROWTH = 2**11, 4


class Tape:
    def __init__(self) -> None:
        self.entries, self.status = np.empty(_FIRST_CAPACITY), own([_FIRST_CAPACITY, 0], np.int64)

    def behind(self, compiled: Routine, address: np.ndarray) -> Routine:
        """A routine that runs `compiled`, which finds the entries through the one element of `address`."""

        def lengthen() -> None:
            self.status[IS_FULL] = 0
            if self.entries.nbytes >= MOST_BYTES:
                raise ModelError(
                    f"The gradient of a function's loops needs a tape of more than {MOST_BYTES / 2**20:,.0f} MB. If a "
                    "`while` loop may never end at these values, bound its passes and return -np.inf. Otherwise sample "
                    "with mc.Metropolis() or mc.Slice(), which need no gradient."
                )
            self.entries = np.empty(min(_GROWTH * self.entries.size, MOST_BYTES // 8))
            self.status[CAPACITY], address[0] = self.entries.size, self.entries.ctypes.data

        status = self.status.view()
        status.flags.writeable = False  # So that no snapshot holds it.
        python = PythonCall(identity=fixed([id(lengthen)], np.int64)).holding(lengthen)
        return CallWithTape(compiled=compiled, lengthen=python, status=status)
