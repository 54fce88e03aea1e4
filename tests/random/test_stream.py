"""NumPy's `Generator(SFC64)` is the oracle for the stream, to the bit."""

import numpy as np
import pytest

from mcmc_engine.distributions.rng import Rng
from mcmc_kernels.random.stream import Stream, fill_exponential, fill_normal
from tests.random.fit import assert_counts

SIZE = 1_000_000  # Enough to pass through the ziggurats' wedges and tails hundreds of times.


@pytest.mark.parametrize("method", ["random", "standard_normal", "standard_exponential"])
@pytest.mark.parametrize("seed", [0, np.random.SeedSequence(7).spawn(2)[1]], ids=["integer", "spawned"])
def test_same_bits_as_numpy(method, seed):
    rng, oracle = Rng.seeded(seed), np.random.Generator(np.random.SFC64(seed))
    np.testing.assert_array_equal(getattr(rng, method)(SIZE), getattr(oracle, method)(SIZE))
    stream = rng.stream
    assert [stream.a, stream.b, stream.c, stream.counter] == oracle.bit_generator.state["state"]["state"].tolist()


@pytest.mark.parametrize(
    ("fill", "method"), [(fill_normal, "standard_normal"), (fill_exponential, "standard_exponential")]
)
def test_filling_in_pieces_gives_numpys_values(fill, method):
    stream, out = Stream.seeded(3), np.empty(SIZE)
    for piece in np.array_split(out, 7):
        fill(stream, piece)
    np.testing.assert_array_equal(out, getattr(np.random.Generator(np.random.SFC64(3)), method)(SIZE))


def test_integers_have_no_modulo_bias():
    # Three quarters of 2^64 values: a plain remainder would hit the first third twice as often.
    draws = Rng.seeded(1).integers(-(2**63), 2**62, 30_000)
    assert_counts(np.bincount((draws >> 62) + 2), [1, 1, 1])
    whole_range = Rng.seeded(1).integers(-(2**63), 2**63 - 1, 30_000, endpoint=True)
    assert_counts(np.bincount((whole_range >> 62) + 2), [1, 1, 1, 1])
