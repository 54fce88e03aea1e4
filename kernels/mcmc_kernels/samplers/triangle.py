"""A unit triangular matrix, in any order of the coordinates, whose columns are sparse but for some full rows."""

from mcmc_kernels.jit import inline, kernel, vector_subroutine
from mcmc_kernels.struct import Indices, Matrix, Routine, ShortIndices, Struct, Vector


class Triangle(Struct):
    """It is the identity unless it is `active`."""

    active: bool = False
    entries: int = 0  # No entry's column is the row of a later entry.
    rows: ShortIndices
    columns: ShortIndices
    values: Vector
    hubs: int = 0  # The full rows, which come last. Each is zero at its own coordinate, and at the later hubs'.
    hub_places: Indices
    hub_rows: Matrix


@inline
def _add_hub(triangle: Triangle, k: int, factor: float, vector: Vector) -> None:
    row = triangle.hub_rows[k]
    for i in range(vector.size):
        vector[i] += factor * row[i]


@vector_subroutine
def solve(triangle: Triangle, vector: Vector) -> None:
    rows, columns, values = triangle.rows, triangle.columns, triangle.values
    for k in range(triangle.entries):
        vector[rows[k]] -= values[k] * vector[columns[k]]
    for k in range(triangle.hubs):
        row, total = triangle.hub_rows[k], 0.0
        for i in range(vector.size):
            total += row[i] * vector[i]
        vector[triangle.hub_places[k]] -= total


@vector_subroutine
def solve_transposed(triangle: Triangle, vector: Vector) -> None:
    rows, columns, values = triangle.rows, triangle.columns, triangle.values
    for k in range(triangle.hubs - 1, -1, -1):
        _add_hub(triangle, k, -vector[triangle.hub_places[k]], vector)
    for k in range(triangle.entries - 1, -1, -1):
        vector[columns[k]] -= values[k] * vector[rows[k]]


class Decorrelation(Routine):
    """Running it takes each row of positions and of gradients to the coordinates that the triangle decorrelates."""

    triangle: Triangle
    positions: Matrix
    gradients: Matrix


@Decorrelation.runs
@kernel
def decorrelate(job: Decorrelation) -> None:
    triangle = job.triangle
    for row in range(len(job.gradients)):
        solve(triangle, job.gradients[row])
    for row in range(len(job.positions)):
        position = job.positions[row]
        for k in range(triangle.entries):
            position[triangle.columns[k]] += triangle.values[k] * position[triangle.rows[k]]
        for k in range(triangle.hubs):
            _add_hub(triangle, k, position[triangle.hub_places[k]], position)
