"""Fourier transforms and convolutions in traced functions."""

import numpy as np
import pytest
import scipy.fft
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import mcmc_engine as mc
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.fourier import Along, complex_transform, real_inverse, real_transform
from mcmc_engine.compiler.graph.leaves import INPUT
from mcmc_engine.compiler.graph.node import make
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.passes.gradient import gradient
from tests.exact import assert_mean
from tests.tracing.test_complex import weighed

X = np.random.default_rng(0).normal(size=(2, 5, 6))
KERNEL = np.random.default_rng(1).normal(size=(2, 3))

CASES = {
    "one axis": lambda f, x, z: (f.fft(x), f.ifft(z, axis=1), f.fft(z, 9, 0, "ortho"), f.ifft(x, n=4, norm="forward")),
    "real": lambda f, x, z: (f.rfft(x), f.rfft(x, axis=1, norm="ortho"), f.irfft(z), f.irfft(z, 7, 1), f.irfft(x, 16)),
    "hermitian": lambda f, x, z: (f.hfft(z[0]), f.ihfft(x[0], norm="ortho"), f.rfft(x, 1), f.fft([x[0, 0, 0], 1, 2j])),
    "two axes": lambda f, x, z: (f.fft2(z), f.ifft2(z, axes=(0, 2)), f.rfft2(x, (4, 7)), f.irfft2(z, s=(5, 9))),
    "all axes": lambda f, x, z: (f.fftn(x), f.ifftn(z, (3, -1), (0, 1)), f.rfftn(x, norm="forward"), f.irfftn(z)),
    "shifts": lambda f, x, z: (f.fftshift(z), f.ifftshift(x), f.fftshift(x, axes=1), f.ifftshift(z, (0, 1))),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("library", [np.fft, scipy.fft], ids=["numpy", "scipy"])
def test_value_and_gradient(subject, library, case):
    function = CASES[case]
    subject(lambda x: weighed(*function(library, x, x + 1j * np.sin(3 * x))), {"x": X}).check()


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(subject, mode):
    def function(x):
        return weighed(
            signal.fftconvolve(x[0], KERNEL, mode),
            signal.fftconvolve(x[0, 0, :2] * 1j, x[1, 0], mode=mode),
            signal.oaconvolve(x[0], KERNEL[:1], mode, axes=1),
            signal.convolve(x[0], KERNEL, mode),
            signal.convolve(KERNEL[0] + 1j, x[0, 0], mode, method="direct"),
            signal.convolve(x[0, 0], x[1, 1, :4], mode, method="fft"),
        )

    subject(function, {"x": X}).check()


def test_a_direct_convolution_keeps_the_digits_of_its_tails(subject):
    grid = np.arange(-15.0, 16)
    subject(lambda a: np.sum(np.log(signal.convolve(np.exp(-a * grid**2), [1, 2, 1]))), {"a": 1.0}).check()


def test_a_long_signal_of_prime_length(subject):
    times = np.linspace(0, 1, 100_003)
    subject(lambda a: np.mean(np.abs(np.fft.rfft(np.exp(-a * times), norm="ortho")) ** 2), {"a": 2.0}).check()


def test_inside_a_scan(subject):
    def function(x):
        def step(state, row):
            spectrum = np.fft.fft(np.tanh(state) + row)
            return np.fft.irfft(spectrum[:4] * np.exp(-1j * np.arange(4))), spectrum[1].imag

        last, each = mc.scan(step, np.zeros(6), x.reshape(10, 6))
        return weighed(last, each)

    subject(function, {"x": X}).check()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from([complex_transform, real_transform, real_inverse]), st.integers(1, 12), st.integers(0, 2))
def test_a_pullback_is_the_transpose_and_a_batch_is_each_case(transform, length, axis):
    along, generator = Along(axis, length), np.random.default_rng(length)
    shape = along.resized((2, 3, 2), length // 2 + 1 if transform is real_inverse else length)
    names = ["real"] if transform is real_transform else ["real", "imag"]
    inputs = [make(INPUT, (), shape, "f", name) for name in names]
    cases = {name: generator.normal(size=(*shape, 3)) for name in names}
    node, point = transform(along, *inputs), {name: values[..., 1] for name, values in cases.items()}
    weights = generator.normal(size=node.shape)
    result, *slopes = evaluate([node, *gradient(total(node * weights), inputs)], point)
    assert np.isclose(np.sum(result * weights), sum(np.sum(s * point[n]) for s, n in zip(slopes, names, strict=True)))
    many = batched([node], {item: make(INPUT, (), (*shape, 3), "f", item.attr) for item in inputs}, 3)
    np.testing.assert_allclose(evaluate(many, cases)[0][..., 1], result, atol=1e-12)


def test_nuts_samples_a_stationary_field_on_any_threads():
    power = 1 / (1 + (4 * np.fft.fftfreq(11)) ** 2)

    def density(x):
        return -0.5 * np.sum(np.abs(np.fft.fft(x, norm="ortho")) ** 2 / power)

    model = mc.Model(density, params={"x": mc.Real(11)})
    first, second = (mc.sample(model, seed=1, threads=threads).posterior for threads in (1, 2))
    assert first.attrs["method"] == "NUTS"
    np.testing.assert_array_equal(first["x"], second["x"])
    x, covariance = first["x"].values, np.fft.ifft(power).real
    assert_mean(x[..., 0] ** 2, covariance[0])
    assert_mean(x[..., 3] * x[..., 4], covariance[1])
