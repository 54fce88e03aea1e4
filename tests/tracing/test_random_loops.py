"""Random programs of loops, mutation and branches have Python's value, and the gradient of that value."""

import numpy as np
import pytest

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.policy import IN_PYTHON
from mcmc_engine.compiler.traced_route import TracedFunction
from tests.tracing import programs
from tests.tracing.random_loops import NAMES, random_loops

STEP = 1e-6


def check(seed):
    body, rng = random_loops(seed), np.random.default_rng(seed)
    function = programs.function_of(body)
    function.__globals__.update(NAMES)
    compiled = Compiled(function, "program", [programs.arguments_at()], dtype=float, policy=IN_PYTHON)
    trace = TracedFunction(compiled.request, compiled.probes)
    names, compared = ["x", "y", "v"], 0
    for _ in range(6):
        point = {"x": rng.uniform(-1, 1), "y": rng.uniform(-1, 1), "v": rng.uniform(-1, 1, 3), "k": rng.integers(9)}
        direction = {name: rng.normal(size=np.shape(point[name])) for name in names}

        def in_python(step, point=point, direction=direction):
            moved = {name: point[name] + step * direction[name] for name in names}
            return programs.in_python(function, programs.arguments_at(gate=2.0, **point | moved))

        arguments, outputs = (
            programs.arguments_at(gate=2.0, **point),
            [np.zeros(()), np.zeros(()), np.zeros(()), np.zeros(3)],
        )
        # The bare code, which raises where it would leave the call to Python.
        trace.gradient(names)._checked_code.bind(arguments, outputs)()
        value, *slopes = outputs
        assert value == pytest.approx(in_python(0), rel=1e-9, abs=1e-9), body
        near, far = ((in_python(step) - in_python(-step)) / (2 * step) for step in (STEP, 3 * STEP))
        if near == pytest.approx(far, rel=1e-5, abs=1e-6):  # Otherwise the edge of a branch lies between.
            slope = sum(np.sum(slope * direction[name]) for name, slope in zip(names, slopes, strict=True))
            assert slope == pytest.approx(near, rel=1e-4, abs=1e-5), body
            compared += 1
    assert compared, body


@pytest.mark.parametrize("seed", range(40))
def test_value_and_gradient(seed, monkeypatch):
    monkeypatch.setattr(paths, "LONGEST_LOOP", 4)  # So that nothing passes by being unrolled.
    check(seed)
