"""The Wishart conditional of a precision matrix, and the inverse Wishart one of a covariance."""

from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import is_positive
from mcmc_kernels.random.matrices import bartlett_factor, scale_by_root
from mcmc_kernels.random.roots import cholesky
from mcmc_kernels.struct import Matrix, Routine, Vector


class WishartMatrix(Routine):
    """If the conditional is improper, or the draw is singular to rounding, the matrix stays as it is."""

    update: Update
    is_inverse: bool
    df: Vector  # Of one element.
    root: Matrix  # The lower factor of the scale.
    work: Matrix
    product: Matrix
    drawn: Matrix


@WishartMatrix.runs
@kernel
def draw_matrix(step: WishartMatrix) -> None:
    point, size = step.update.point, len(step.root)
    begin(step.update)
    if is_positive(step.df[0] - size + 1):
        bartlett_factor(point.stream, step.df[0], step.is_inverse, step.work)
        scale_by_root(step.root, True, step.work, step.product, step.drawn)
        if cholesky(step.drawn, step.work):
            for i in range(size * size):
                point.values[step.update.slots[i]] = step.drawn[i // size, i % size]
    finish(step.update)
