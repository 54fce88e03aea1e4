"""Bound methods and callable objects are traced if they only read their attributes."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.compiler.compiled import whole
from mcmc_engine.distributions.rng import Rng


@dataclass(frozen=True)
class Prior:
    sd: float

    def __call__(self, x):
        return logpdf.normal(x, 0, self.sd)


class Base:
    noise = 2.0

    @property
    def variance(self):
        return self.noise**2

    @staticmethod
    def square(x):
        return x * x


class Fit(Base):
    def __init__(self):
        self.y, self.prior, self.calls, self.seen = np.arange(5.0), Prior(3.0), 0, []
        self.itself = self

    def density(self, x):
        return self.prior(x) - 0.5 * self.square(self.itself.y - x).sum() / self.variance

    def counts(self, x):
        self.calls += 1
        return x

    def counts_quietly(self, x):
        self.__dict__["calls"] += 1
        return x

    def appends(self, x):
        self.seen.append(1)
        self.calls = len(self.seen)
        return x

    def writes(self, x):
        self.y[0] += 1
        return x

    def inherits(self, x):
        return x * super().variance


FIT = Fit()


@pytest.mark.parametrize("function", [FIT.density, Prior(2.0), lambda x: FIT.density(x) + FIT.prior.sd])
def test_an_object_that_is_only_read_has_a_gradient(subject, function):
    subject(function, {"x": 1.0}).check()


@pytest.mark.parametrize("name", ["counts", "counts_quietly", "appends", "writes"])
def test_an_object_that_changes_runs_in_python_and_sees_its_changes(subject, name):
    fit = Fit()
    item = subject(getattr(fit, name), {"x": 1.0})
    before = fit.calls + fit.y[0]
    assert item.value(x=3) == 3
    assert fit.calls + fit.y[0] == before + 2


def test_super_runs_in_python(subject):
    assert subject(Fit().inherits, {"x": 1.0}).value(x=3) == 12


def test_objects_still_work_as_keys(subject):
    @dataclass(frozen=True)
    class Key:
        number: int

    table = {FIT: 2.0, (FIT, 1): 3.0, Key(1): 5.0}
    subject(lambda x: x * table[FIT] * table[FIT, 1], {"x": 1.0}).check()
    assert subject(lambda x: x * table[Key(1)], {"x": 1.0}).value(x=2) == 10


def test_a_model_keeps_the_object_as_it_was():
    fit = Fit()
    model, expected = mc.Model(fit.density, params={"x": mc.Real()}, data={"unused": 1}), fit.density(0.5)
    fit.y += 1
    fit.noise = 5.0
    for other in (model, model.with_data(unused=2), pickle.loads(pickle.dumps(model))):
        assert other.log_density(x=0.5) == pytest.approx(expected)
        assert other.source


@pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")
def test_a_conditional_sees_a_change_to_its_class():
    class Conditional:
        mean = 0.0

        def __call__(self, rng):
            return rng.normal(self.mean)

    model, step = mc.Model(params={"x": mc.Real()}), Conditional()
    for Conditional.mean in (0.0, 100.0):
        routine = model.compile_step(step, "step", whole).bind({"rng": Rng.seeded(1)}, [out := np.zeros(())])
        routine()
        assert out == Rng.seeded(1).normal(Conditional.mean)


def test_an_object_that_owns_a_resource_is_never_copied(subject):
    closed = []

    class Owner:
        def __call__(self, x):
            return x

        def __del__(self):
            closed.append(self)

    owner = Owner()
    assert subject(owner, {"x": 1.0}).compiled.frozen is owner
    assert not closed
