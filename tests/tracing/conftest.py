import numpy as np
import pytest

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.traced_route import TracedCode


class Subject:
    """A function, compiled on examples near `point`, and ways to compare it with Python."""

    def __init__(self, function, point, data=None, *, spread=0.05, **options):
        self.function, self.data = function, {name: np.array(value, order="C") for name, value in (data or {}).items()}
        self.point, self.spread = {name: np.array(value) for name, value in point.items()}, spread
        self.rng = np.random.default_rng(0)
        examples = [self.nearby() | self.data for _ in range(3)]
        self.compiled = Compiled(function, "f", examples, constant=self.data, **options)
        self.names = [name for name in point if name in self.compiled.names and self.point[name].dtype == float]

    @property
    def traced(self):
        return isinstance(self.compiled.code, TracedCode)

    def nearby(self):
        def moved(value):
            return np.array(value + self.spread * self.rng.normal(size=value.shape)) if value.dtype == float else value

        return {name: moved(value) for name, value in self.point.items()}

    def arguments(self, values):
        point = {name: np.array(values.get(name, value), value.dtype) for name, value in self.point.items()}
        return point | self.data

    def python(self, **values):
        arguments = self.arguments(values)
        with np.errstate(all="ignore"):
            return self.function(**{name: arguments[name][()] for name in self.compiled.names})

    def outputs(self, **values):
        outputs = self.compiled.new_outputs()
        self.compiled.bind(self.arguments(values), outputs)()()
        return outputs

    def value(self, **values):
        return self.outputs(**values)[0]

    def gradient(self, **values):
        """The value, then each gradient. It runs twice, on dirty outputs, as it would in a chain."""
        code = self.compiled.gradient(self.names)
        outputs = [np.full(output.shape, np.nan) for output in code.outputs]
        code.bind(self.arguments(values), outputs)()()
        return outputs

    def difference(self, at, name, index, step=1e-4):
        """The five-point finite difference, whose error is of order step**4."""

        def shifted(multiple):
            value = np.array(at[name])
            value[index] += multiple * step
            return np.sum(self.python(**{**at, name: value}))

        return (8 * (shifted(1) - shifted(-1)) - (shifted(2) - shifted(-2))) / (12 * step)

    def check(self, **values):
        """At a point that the compiler has not seen, the value is Python's and the gradient its finite difference."""
        assert self.traced, self.compiled.obstacles
        at = self.nearby() | values
        value, *slopes = self.gradient(**at)
        np.testing.assert_allclose(value, np.sum(self.python(**at)), rtol=1e-11, atol=1e-12)
        for name, slope in zip(self.names, slopes, strict=True):
            indices = list(np.ndindex(slope.shape))[:: 1 + slope.size // 24]
            expected = [self.difference(at, name, index) for index in indices]
            noise = 1e-9 * max(1, abs(value))
            np.testing.assert_allclose([slope[index] for index in indices], expected, 1e-6, noise, err_msg=name)
        assert self.traced, self.compiled.obstacles


@pytest.fixture(scope="session")
def subject():
    return Subject
