"""A normal block most of whose columns indicators have switched off. Only the others need a matrix."""

import numpy as np

from mcmc_kernels.derived.normal import NormalBlock, draw_within
from mcmc_kernels.derived.update import Update, begin
from mcmc_kernels.jit import kernel, vector_kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.struct import Matrix, Routine, Vector


class SelectedBlock(Routine):
    """The log-density is `diagonal @ x**2 + linear @ x + weights @ ((scales * x) @ columns)**2`, with no bounds."""

    update: Update
    diagonal: Vector
    linear: Vector
    scales: Vector
    columns: Matrix
    weights: Vector  # If there is one for all the rows,
    products: Matrix  # then this is `columns @ columns.T`.
    block: NormalBlock  # It draws those whose scale is not 0, and has no setup of its own.


@vector_kernel
def _weighted_product(step: SelectedBlock, i: int, j: int) -> float:
    if step.weights.size == 1:
        return step.weights[0] * step.products[i, j]
    first, second, weights, total = step.columns[i], step.columns[j], step.weights, 0.0
    for row in range(weights.size):
        total += weights[row] * first[row] * second[row]
    return total


@SelectedBlock.runs
@kernel
def draw_selected(step: SelectedBlock) -> None:
    point, slots, block, size = step.update.point, step.update.slots, step.block, 0
    begin(step.update)
    for i in range(slots.size):
        if step.scales[i] == 0:
            old = point.values[slots[i]]
            point.values[slots[i]] = draw_within(
                point.stream, step.linear[i], -2 * step.diagonal[i], old, -np.inf, np.inf
            )
            continue
        block.slots[size], block.linear[size] = slots[i], step.linear[i]
        for k in range(size + 1):
            j = block.slots[k] - slots[0]
            block.quadratic[size, k] = block.quadratic[k, size] = (
                step.scales[i] * step.scales[j] * _weighted_product(step, i, j)
            )
        block.quadratic[size, size] += step.diagonal[i]
        size += 1
    block.size = size
    invoke(block)
