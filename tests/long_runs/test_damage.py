"""Damage to a store is an error that names the file, and never a draw."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.store import sink as store_module
from tests.long_runs.kinds import METHODS, assert_same, build
from tests.long_runs.test_released_stores import HERE
from tests.long_runs.test_store import contents

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
OPTIONS = {"method": mc.Metropolis(), "chains": 2, "seed": 1}


def flipped(content):
    return content[:20] + bytes([content[20] ^ 1]) + content[21:]


DAMAGE = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "emptied": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "flipped": lambda file: file.write_bytes(flipped(file.read_bytes())),
    "deleted": lambda file: file.unlink(),
}


@pytest.fixture(scope="module")
def model():
    return build()


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    mc.sample(model, draws=10, store=folder, **OPTIONS)  # Which makes the chunks small.
    return folder, mc.sample(model, draws=20_000, store=folder, **OPTIONS)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "run")


def naming(file):
    return re.escape(str(Path(file)))


def assert_resume_is_refused(model, folder, name, options=OPTIONS):
    before = contents(folder)
    with pytest.raises(mc.StoreError, match=naming(name)):
        mc.sample(model, draws=30_000, store=folder, **options)
    assert contents(folder) == before


@pytest.mark.arviz
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("chunk", ["posterior/mu/c/1/0/0", "posterior/mu/c/1/1/0", "observed_data/y/c/0"])
def test_a_damaged_chunk_is_neither_read_nor_continued(model, original, folder, chunk, damage):
    DAMAGE[damage](folder / chunk)
    assert_resume_is_refused(model, folder, chunk)
    trace, (group, name, *_) = mc.open_trace(folder), chunk.split("/")
    with pytest.raises(mc.StoreError, match=naming(chunk)):
        trace[group][name].load()
    np.testing.assert_array_equal(trace.posterior["mu"][0], original[1].posterior["mu"][0])
    np.testing.assert_array_equal(trace.posterior["sigma"], original[1].posterior["sigma"])


@pytest.mark.parametrize("damage", ["cut short", "emptied", "zeroed", "deleted"])
@pytest.mark.parametrize("name", ["checkpoint.npz", "checksums.json"])
def test_damage_to_our_own_files_is_named(model, original, folder, name, damage):
    DAMAGE[damage](folder / name)
    assert_resume_is_refused(model, folder, name)
    if name == "checkpoint.npz":
        assert_same(mc.open_trace(folder), original[1])


def test_one_wrong_bit_in_a_state_or_a_cut_root_is_noticed(model, folder):
    whole = (folder / "checkpoint.npz").read_bytes()
    (folder / "checkpoint.npz").write_bytes(whole[:-900] + flipped(whole[-900:]))
    assert_resume_is_refused(model, folder, "checkpoint.npz")
    DAMAGE["cut short"](folder / "zarr.json")
    assert_resume_is_refused(model, folder, "zarr.json")


def test_a_checkpoint_from_an_earlier_copy_is_refused(model, folder):
    earlier = (folder / "checkpoint.npz").read_bytes()
    mc.sample(model, draws=21_000, store=folder, **OPTIONS)
    (folder / "checkpoint.npz").write_bytes(earlier)
    assert_resume_is_refused(model, folder, "checkpoint.npz is older")


def test_checksums_that_ran_ahead_of_the_checkpoint_are_no_damage(model, folder, monkeypatch):
    def crash_at_the_checkpoint(path, content, replace=store_module.replace):
        if path.name == "checkpoint.npz":
            raise OSError("crash")
        replace(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="crash"):
        patch.setattr(store_module, "replace", crash_at_the_checkpoint)
        mc.sample(model, draws=40_000, store=folder, **OPTIONS)
    assert mc.open_trace(folder).posterior["mu"].load().sizes["draw"] == 20_000
    assert_same(mc.sample(model, draws=25_000, **OPTIONS), mc.sample(model, draws=25_000, store=folder, **OPTIONS))


def test_the_first_format_shows_a_short_chunk_and_gains_checksums_when_it_is_resumed(model, tmp_path):
    shutil.unpack_archive(HERE / "version_1.zip", tmp_path)
    options, chunk = {"method": METHODS["nuts"], "chains": 2}, "posterior/sigma/c/0/0"
    short = shutil.copytree(tmp_path / "nuts", tmp_path / "short")
    DAMAGE["cut short"](short / chunk)
    assert_resume_is_refused(model, short, chunk, options)
    with pytest.raises(mc.StoreError, match=naming(chunk)):
        mc.open_trace(short).posterior["sigma"].load()

    mc.sample(model, draws=30, store=tmp_path / "nuts", **options)
    assert {chunk, "observed_data/y/c/0"} <= json.loads((tmp_path / "nuts/checksums.json").read_text()).keys()
    DAMAGE["flipped"](tmp_path / "nuts" / chunk)
    assert_resume_is_refused(model, tmp_path / "nuts", chunk, options)


def test_a_run_that_failed_before_any_draw_gives_way_to_the_corrected_model(model, tmp_path):
    with pytest.raises(mc.ModelError, match="no finite start"):
        mc.sample(mc.Model(lambda x: x - np.inf, params={"x": mc.Real()}), store=tmp_path)
    assert_same(mc.sample(model, draws=50, store=tmp_path, **OPTIONS), mc.sample(model, draws=50, **OPTIONS))
    assert not (tmp_path / "posterior/x").exists()


def test_a_name_too_long_for_a_folder_is_refused_before_the_run(model, tmp_path):
    named = mc.Model(lambda x: -x * x, params={"x": mc.Real()}, derived=lambda x: {"é" * 150: x})
    with pytest.raises(mc.StoreError, match="too long"):
        mc.sample(named, store=tmp_path)
    assert mc.sample(model, draws=10, store=tmp_path).posterior.sizes["draw"] == 10
