"""Running means, variances and sketches of the values that the trace leaves out."""

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.point import LabelledCall, Point, run
from mcmc_kernels.sketch import Masses, add_to_sketches
from mcmc_kernels.struct import Bytes, Indices, Matrix, Routine, Struct, Vector

_DRAWS_A_STRIDE = 1024  # The stride grows by one after each so many draws,
_DRAWS_A_LONGER_STRIDE = 2**16  # and from its usual length only so fast that a float32 mass still feels each addition.


class Source(Struct):
    """The elements of one variable, in whichever array has its type. The others are empty."""

    floats: Vector
    integers: Indices
    flags: Bytes


class Summary(Routine):
    """Run at every draw. The sketches take a subsample, in which a draw stands for those since the one before."""

    point: Point
    calls: list[LabelledCall]  # What writes the sources, if the loop does not.
    sources: list[Source]
    values: Vector  # The sources, end to end.
    origins: Vector  # The first values. Moments are taken about them, so that no digits go to a large mean.
    means: Vector
    squares: Vector  # Sums of squared deviations from the means.
    edges: Matrix
    masses: Masses
    work: Vector
    stride: int  # The usual one, in a long run.
    is_costly: bool  # Whether the values cost so much that the moments take the subsample too.
    draws: int = 0  # Those that it has been run at,
    sampled: int = 0  # those of them in the subsample,
    covered: int = 0  # and how many there were at the last of those.


@inline
def _gather(summary: Summary) -> None:
    start = 0
    for k in range(len(summary.sources)):
        source, values = summary.sources[k], summary.values[start:]
        floats, integers, flags = source.floats, source.integers, source.flags
        for i in range(floats.size):
            values[i] = floats[i]
        for i in range(integers.size):
            values[i] = integers[i]
        for i in range(flags.size):
            values[i] = flags[i]
        start += floats.size + integers.size + flags.size


@inline
def _add_to_moments(summary: Summary, weight: int) -> None:
    """Welford's update, with weights."""
    values, origins, means, squares = summary.values, summary.origins, summary.means, summary.squares
    if summary.draws == 1:
        for i in range(values.size):
            origins[i], means[i], squares[i] = values[i], 0.0, 0.0
    share = weight / summary.draws
    factor = weight * (1 - share)
    for i in range(values.size):
        deviation = (values[i] - origins[i]) - means[i]
        means[i] += share * deviation
        squares[i] += factor * deviation * deviation


@Summary.runs
@kernel
def summarise(summary: Summary) -> None:
    covered = summary.covered
    stride = min(1 + covered // _DRAWS_A_STRIDE, summary.stride + covered // _DRAWS_A_LONGER_STRIDE)
    is_sampled = summary.draws + 1 == covered + stride
    if summary.is_costly and not is_sampled:
        summary.draws += 1
        return
    for k in range(len(summary.calls)):  # First, so that nothing has changed if one raises.
        run(summary.point, summary.calls[k])
    summary.draws += 1
    _gather(summary)
    _add_to_moments(summary, stride if summary.is_costly else 1)
    if is_sampled:
        add_to_sketches(summary.edges, summary.masses, summary.values, stride, summary.draws, summary.work)
        summary.sampled, summary.covered = summary.sampled + 1, summary.draws
