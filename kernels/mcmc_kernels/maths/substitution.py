"""Forward substitution through a sparse triangle."""

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.maths.ordering import Integers


@kernel
def substitute_forward(
    starts: Integers, columns: Integers, entries: Floats, given: Floats, out: Floats, rows: int, width: int
) -> None:
    """Solve for `width` right-hand sides. The lower triangle is in compressed rows, each ending at its diagonal."""
    for row in range(rows):
        diagonal = starts[row + 1] - 1
        for k in range(width):
            rest = given[row * width + k]
            for item in range(starts[row], diagonal):
                rest -= entries[item] * out[columns[item] * width + k]
            out[row * width + k] = rest * (1 / entries[diagonal])
