import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmc_engine as mc
from mcmc_engine.many.fitter import Fitter
from tests.many import lines


@pytest.fixture(scope="module")
def model():
    return lines.model()


@pytest.fixture
def fitted(monkeypatch):
    numbers, fit = [], Fitter.fit
    monkeypatch.setattr(Fitter, "fit", lambda self, order: numbers.append(order.number) or fit(self, order))
    return numbers


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("labels", [["../a", "b/c", "é", "d"], list(pd.date_range("2020", periods=4)), [0.5, 1, 2, 3]])
def test_a_store_holds_what_memory_would(model, tmp_path, labels):
    datasets = dict(zip(labels, lines.datasets(4), strict=True))
    in_memory = mc.sample_many(model, datasets, seed=1, keep="a")
    for fits in (mc.sample_many(model, datasets, seed=1, keep="a", store=tmp_path), mc.open_trace(tmp_path)):
        assert fits.posterior["a"].sel(fit=labels[2], chain=[1, 3]).equals(in_memory.posterior["a"][2, [1, 3]])
        assert fits.posterior_summary["b"].equals(in_memory.posterior_summary["b"])
        lines.assert_same(in_memory, fits)


def test_a_second_call_runs_only_the_fits_that_are_lost_failed_or_new(model, tmp_path, fitted):
    datasets = lines.datasets(7)
    with pytest.warns(mc.ConvergenceWarning, match="1 of 6 fits failed"):
        first = mc.sample_many(model, [*datasets[:5], None], store=tmp_path).posterior["a"].values
    assert "data frame" in mc.open_trace(tmp_path).fit_stats["error"].values[5]
    (tmp_path / "fits" / "1.npz").unlink()
    assert mc.open_trace(tmp_path).fit_stats["stop_reason"].values[1] == "unfinished"
    fitted.clear()
    fits = mc.sample_many(model, datasets, store=tmp_path)
    assert sorted(fitted) == [1, 5, 6]
    assert fits.fit_stats["converged"].values.all()
    np.testing.assert_array_equal(fits.posterior["a"][[0, 2, 3, 4]], first[[0, 2, 3, 4]])


@pytest.fixture(scope="module")
def store(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    mc.sample_many(model, lines.datasets(4), seed=1, store=folder)
    return folder


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 2}, "seed"),
        ({"ess": 2000}, "ess"),
        ({"method": mc.Slice()}, "method"),
        ({"datasets": lines.datasets(4)[::-1]}, "the data set at position 0"),
        ({"datasets": lines.datasets(3)}, "the number of data sets"),
    ],
)
def test_other_fits_are_refused_and_change_nothing(model, store, changes, message):
    before = files_in(store)
    with pytest.raises(mc.StoreError, match=message):
        mc.sample_many(model, **{"datasets": lines.datasets(4), "store": store} | changes)
    assert files_in(store) == before


def test_the_two_kinds_of_store_are_told_apart(model, store, tmp_path):
    with pytest.raises(mc.StoreError, match="written by sample_many"):
        mc.sample(model, store=store)
    mc.sample(model, store=tmp_path, seed=1)
    with pytest.raises(mc.StoreError, match="written by sample,"):
        mc.sample_many(model, lines.datasets(2), store=tmp_path)


def test_a_damaged_fit_is_named_and_costs_no_other(model, tmp_path):
    whole = mc.sample_many(model, lines.datasets(3), seed=1, store=tmp_path).posterior["a"].values
    cut, flipped = (tmp_path / "fits" / f"{number}.npz" for number in (0, 1))
    cut.write_bytes(cut.read_bytes()[:1000])
    content = bytearray(flipped.read_bytes())
    content[content.index(whole[1, 0, 5].tobytes())] ^= 1
    flipped.write_bytes(content)
    with pytest.warns(UserWarning, match="0.npz is damaged"):
        a = mc.open_trace(tmp_path).posterior["a"]
    np.testing.assert_array_equal(a[2], whole[2])
    with pytest.raises(mc.StoreError, match=r"1\.npz is damaged"):
        a[1].load()


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
def test_a_released_store_opens_whole_and_resumes(model, tmp_path, fitted):
    """Never rewrite the archive. Its second data set was None."""
    shutil.unpack_archive(Path(__file__).parent / "version_2.zip", tmp_path)
    stored, expected = mc.open_trace(tmp_path / "store"), np.load(tmp_path / "a.npy")
    np.testing.assert_array_equal(stored.posterior["a"].sel(fit=["north", "south", "east"]), expected)
    first, second = lines.datasets(2)
    fits = mc.sample_many(model, [first, first, second], draws=20, chains=2, store=tmp_path / "store")
    assert fitted == [1]
    np.testing.assert_array_equal(fits.posterior["a"][::2], expected[::2])
