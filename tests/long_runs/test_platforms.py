"""What a store does for macOS and Windows, against stand-ins for the rules of each."""

import errno
import os
import stat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.store import disk
from mcmc_engine.store.files import claim
from tests.long_runs.kinds import assert_same
from tests.platforms import needs_posix

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
OPTIONS = {"method": mc.Metropolis(), "chains": 2, "seed": 1}


@pytest.fixture
def macos(monkeypatch):
    """`cached` has the files that `fsync` has left in the drive's cache, and `durable` those that got further."""
    drive = SimpleNamespace(cached=set(), durable=set(), flushes=0, error=None)

    def control(descriptor, request):
        assert request == 51
        if drive.error:
            raise OSError(drive.error, os.strerror(drive.error))
        drive.cached, drive.durable, drive.flushes = set(), drive.durable | drive.cached, drive.flushes + 1

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(disk, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=control))
    monkeypatch.setattr(os, "fsync", lambda descriptor: drive.cached.add(os.fstat(descriptor).st_ino))
    return drive


@pytest.fixture
def windows(monkeypatch):
    """Each move is refused `refusals` times, as if a reader had the file open."""
    import fcntl

    system = SimpleNamespace(durable=set(), refusals=2, refused=0, waited=[])

    def flush(descriptor):
        is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        if not is_writable or stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EBADF, "Bad file descriptor")
        system.durable.add(os.fstat(descriptor).st_ino)

    def when_closed(move):
        def attempt(source, target):
            if system.refused < system.refusals:
                system.refused += 1
                raise PermissionError(errno.EACCES, "Access is denied")
            system.refused = 0
            return move(source, target)

        return attempt

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk, "time", SimpleNamespace(sleep=system.waited.append))
    monkeypatch.setattr(os, "fsync", flush)
    monkeypatch.setattr(Path, "replace", when_closed(Path.replace))
    monkeypatch.setattr(Path, "rename", when_closed(Path.rename))
    return system


@needs_posix
@pytest.mark.parametrize("platform", ["macos", "windows"])
def test_every_file_of_a_resumed_run_reaches_the_drive(platform, normal, tmp_path, request):
    whole = mc.sample(normal, draws=300, **OPTIONS)
    system = request.getfixturevalue(platform)
    mc.sample(normal, draws=100, store=tmp_path, **OPTIONS)
    assert_same(whole, mc.sample(normal, draws=300, store=tmp_path, **OPTIONS))
    files = [file for file in tmp_path.rglob("*") if file.is_file() and file.name != "writer.lock"]
    assert len(files) > 10 and [file for file in files if file.stat().st_ino not in system.durable] == []


@needs_posix
def test_macos_empties_the_cache_once_after_all_the_files(macos, tmp_path):
    (tmp_path / "file").touch()
    disk.sync([tmp_path / "file", tmp_path])
    disk.sync([])
    assert (len(macos.durable), macos.flushes) == (2, 1)


@needs_posix
def test_macos_writes_to_a_network_share_but_reports_a_failing_drive(macos, tmp_path):
    macos.error = errno.ENOTSUP
    disk.replace(tmp_path / "file", b"old")
    assert macos.cached == {(tmp_path / "file").stat().st_ino}
    macos.error = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        disk.replace(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"old"


@needs_posix
def test_windows_waits_for_readers_before_one_store_replaces_another(windows, normal, tmp_path):
    mc.sample(normal, draws=10, store=tmp_path, **OPTIONS)
    with claim(tmp_path) as folder:
        with folder.successor() as draft:
            (draft / "checkpoint.npz").write_bytes(b"new")
        aside = folder.clear(keep=True)
    assert (aside / "checkpoint.npz").read_bytes() == b"new"
    assert mc.open_trace(aside).posterior.sizes["draw"] == 10


@needs_posix
def test_windows_gives_up_on_a_file_that_stays_open_and_leaves_it_whole(windows, tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    windows.refusals = np.inf
    with pytest.raises(PermissionError):
        disk.replace(tmp_path / "file", b"new")
    assert 5 < sum(windows.waited) < 10
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"file": b"old"}


def test_names_that_a_file_system_reserves_or_confuses_get_folders_of_their_own(tmp_path):
    tonos, oxia = "\N{GREEK SMALL LETTER ALPHA WITH TONOS}", "\N{GREEK SMALL LETTER ALPHA WITH OXIA}"
    names = ["aux", "Con", "COM1", "a:b", "auxiliary", tonos, oxia]
    model = mc.Model(
        lambda x: -x * x, params={"x": mc.Real()}, derived=lambda x: {name: x + k for k, name in enumerate(names)}
    )
    assert_same(mc.sample(model, draws=10, **OPTIONS), mc.sample(model, draws=10, store=tmp_path, **OPTIONS))
    folders = {path.name for path in (tmp_path / "posterior").iterdir()}
    assert folders >= {"%61%75%78", "%43%6F%6E", "%43%4F%4D%31", "a%3Ab", "auxiliary", tonos, "%E1%BD%B1"}
