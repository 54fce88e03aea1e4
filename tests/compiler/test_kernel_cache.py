"""The cache of the kernels never serves code that is damaged or out of date, and is never needed."""

import os
import subprocess
import sys

import pytest

from tests.platforms import needs_posix

KERNEL = """
import sys, tempfile
from mcmc_kernels.jit import kernel

if "full" in sys.argv:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))
if "unwritable" in sys.argv:
    def refuse(*arguments, **options):
        raise PermissionError
    tempfile.TemporaryFile = refuse  # How Numba finds out, and permissions do not bind the superuser.
    import mcmc_engine

@kernel
def shift(x):
    return x + {}

print(shift(1), len(shift.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    def run(shift, *conditions):
        (tmp_path / "shifting.py").write_text(KERNEL.format(shift))
        command, folder = [sys.executable, "shifting.py", *conditions], {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | folder, text=True).split()

    return run


@needs_posix
def test_an_edit_is_seen_even_if_the_next_write_fails(run):
    assert run(1) == ["2", "0"]
    assert run(1) == ["2", "1"]
    assert run(5, "full") == ["6", "0"]
    assert run(5) == ["6", "0"]


def test_a_damaged_file_is_compiled_again(run, tmp_path):
    run(1)
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-50] + bytes([whole[-50] ^ 1]) + whole[-49:]):
        file.write_bytes(damaged)
        assert run(1) == ["2", "0"]


def test_with_nowhere_to_write_code_is_compiled_in_memory(run, tmp_path):
    assert run(1, "unwritable") == ["2", "0"]
    assert not list(tmp_path.rglob("*.nbc"))
