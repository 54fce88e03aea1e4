import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.analysis.kfold import _folds
from tests import gaussian
from tests.exact import CASE_LIMIT
from tests.gaussian import FRAME

ESS = 8000


def assert_closed_form(result, folds, frame=FRAME):
    expected, spreads = gaussian.held_out(folds, frame)
    assert np.abs((result.loo_i.values - expected) / spreads * np.sqrt(ESS)).max() < CASE_LIMIT
    assert result.elpd_loo == pytest.approx(result.loo_i.sum())
    assert result.se == pytest.approx(np.sqrt(len(frame) * result.loo_i.var()))


@pytest.mark.parametrize("form", gaussian.FORMS)
def test_folds_of_rows_match_the_closed_form(form):
    result = mc.kfold(gaussian.build(form), k=3, seed=1, ess=ESS)
    assert_closed_form(result, _folds(np.arange(36), 3, seed=1))
    within = sum(law.logpdf(y) for law, y in zip(gaussian.marginals(FRAME), FRAME["y"], strict=True))
    assert result.p_loo + result.elpd_loo == pytest.approx(within, abs=0.1)


def test_folds_of_groups_match_the_closed_form():
    model = gaussian.build()
    assert_closed_form(mc.kfold(model, groups="site", seed=1, ess=ESS), FRAME["site"].to_numpy())
    same = [mc.kfold(model, 2, groups, seed=1).elpd_loo for groups in ("site", list(FRAME["site"]))]
    assert same[0] == same[1]


@pytest.mark.parametrize("form", ["single", "split"])
def test_missing_rows_are_in_no_fold(form):
    is_known = FRAME.index % 3 > 0
    with pytest.warns(UserWarning, match="missing"):
        model = gaussian.build(form, FRAME.assign(y=FRAME["y"].where(is_known)))
    assert_closed_form(mc.kfold(model, 2, seed=1, ess=ESS), _folds(np.arange(24), 2, seed=1), FRAME[is_known])


def test_fits_that_fail_give_one_warning():
    with pytest.warns(mc.ConvergenceWarning, match="3 of 3 fits") as caught:
        assert mc.kfold(gaussian.build(), 2, seed=1, draws=20).warning
    assert len(caught) == 1


def test_mistakes_are_named():
    def two(mu, y, z):
        return logpdf.normal(y, mu, 1).sum() + logpdf.normal(z, mu, 1).sum()

    model = mc.Model(two, params={"mu": mc.Real()}, data={"y": [1, 2, 3], "z": [1, 2]})
    for options, message in [
        ({}, "Choose one with var_name: y, z"),
        ({"var_name": "y", "groups": [1, 2]}, "a label for each observation, of which there are 3"),
        ({"var_name": "y", "groups": "site"}, "no data array"),
        ({"var_name": "y", "groups": [1, 1, 1]}, "at least two"),
        ({"var_name": "y", "k": 1}, "k must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            mc.kfold(model, **options)
