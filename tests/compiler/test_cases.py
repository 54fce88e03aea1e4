"""Each posterior in `cases` is right, and is so because its compiled density is Python's."""

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.compiler.functions.request import as_passed
from tests.compiler.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")


def in_python(model, point):
    arguments = {name: as_passed(np.asarray(value)) for name, value in (point | model.data).items()}
    with np.errstate(all="ignore"):
        return model.base.function(**arguments)


@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_right(name):
    case = CASES[name]
    model = case.model()
    assert model.base.compiled == (name != "handler")
    if case.raises:
        with pytest.raises(case.raises):
            model.log_density(**case.witness)
        with pytest.raises(case.raises):
            mc.sample(model, seed=1, **case.options)
    else:
        assert model.log_density(**case.witness) == pytest.approx(in_python(model, case.witness), rel=1e-12)
        case.check(mc.sample(model, draws=2000, seed=1, **case.options))
    assert not model.base.demoted


@pytest.mark.parametrize("name", CASES)
def test_unmending_brings_the_fault_back(name, monkeypatch):
    case = CASES[name]
    case.unmend(monkeypatch)
    model = case.model()
    found = model.log_density(**case.witness)
    if case.raises:
        assert np.isfinite(found)
    else:
        assert found != pytest.approx(in_python(model, case.witness), abs=0.1)


@pytest.mark.parametrize("name", CASES)
def test_with_the_fault_back_the_audit_alone_gets_it_right(name, monkeypatch):
    case = CASES[name]
    case.unmend(monkeypatch)
    model = case.model()
    if case.raises:
        with pytest.raises(case.raises) as caught:
            mc.sample(model, seed=1, **case.options)
        assert "log_density in Python" in caught.value.__notes__[0]
        return
    with pytest.warns(mc.PerformanceWarning, match="where Python gives .*, at ") as warned:
        case.check(mc.sample(model, draws=2000, seed=1, **case.options))
    assert model.base.demoted and sum("Starting again" in str(item.message) for item in warned) == 1
