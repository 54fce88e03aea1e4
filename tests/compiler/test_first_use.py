"""Code is compiled when it is first bound, which several threads may do at once."""

import time

import numpy as np

import mcmc_engine as mc
from mcmc_engine.compiler import traced_route
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.threads import run_jobs


def test_threads_that_bind_together_share_one_code(monkeypatch):
    """A second one could take the place of the first before it was loaded, and be called at address 0."""
    made, results = [], []

    def slowly(*arguments):
        made.append(GraphCode(*arguments))
        time.sleep(0.1)
        return made[-1]

    (term,) = mc.Model(lambda x: -np.sum(x**4), params={"x": mc.Real(2)}).terms
    monkeypatch.setattr(traced_route, "GraphCode", slowly)

    def evaluate():
        outputs = term.new_outputs()
        term.bind({"x": np.array([1.0, 2.0])}, outputs)()
        results.append(float(outputs[0]))

    run_jobs([evaluate] * 4, 4)
    assert len(made) == 1 and results == [-17] * 4
