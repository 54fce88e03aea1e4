"""One process writes to a store at a time, and its lock ends when it does."""

import errno
import multiprocessing
import shutil
import subprocess
import sys
import time

import pytest

import mcmc_engine as mc
from mcmc_engine.store.files import claim
from tests import scripts
from tests.platforms import needs_posix


def is_locked(folder):
    source = f"from mcmc_engine.store.files import claim\nwith claim({str(folder)!r}): pass"
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert result.returncode == 0 or "holds its lock" in result.stderr
    return result.returncode != 0


def test_the_lock_dies_with_its_process_and_its_file_stays(tmp_path):
    source = """
        import os
        from mcmc_engine.store.files import claim
        with claim("run"):
            print("locked", flush=True)
            sys.stdin.read()
            os._exit(1)
    """
    with scripts.start(source, tmp_path, stdin=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == "locked\n"
            with pytest.raises(mc.StoreError, match="holds its lock"), claim(tmp_path / "run"):
                pass
        finally:
            process.stdin.close()
    with claim(tmp_path / "run"):
        pass
    assert {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir()} == {"writer.lock": b""}


@needs_posix
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_the_lock_survives_a_backup_and_is_not_kept_by_a_forked_worker(tmp_path):
    folder = tmp_path / "run"
    with claim(folder):
        shutil.copytree(folder, tmp_path / "backup")
        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True)
        worker.start()
        assert is_locked(folder)
    assert not is_locked(folder)
    worker.kill()


@needs_posix
def test_the_lock_is_the_flock_that_the_format_names(tmp_path):
    import fcntl

    with claim(tmp_path), (tmp_path / "writer.lock").open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@needs_posix
def test_nothing_is_written_to_a_file_system_without_locks(normal, tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with pytest.raises(mc.StoreError, match=r"cannot be locked .*not implemented.* Choose a folder"):
        mc.sample(normal, store=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["writer.lock"]
