import pytest

import mcmc_engine as mc
from mcmc_engine import limits
from mcmc_engine.threads import thread_count

MEGABYTE = 2**20


def control_groups(monkeypatch, folder, membership, files):
    (folder / "membership").write_text(membership)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", folder / "membership")
    monkeypatch.setattr(limits, "_GROUPS", folder)


VERSION_2 = {
    "job/memory.max": 300 * MEGABYTE,
    "job/memory.current": 250 * MEGABYTE,
    "job/memory.stat": f"anon {200 * MEGABYTE}\ninactive_file {50 * MEGABYTE}",
    "job/step/memory.max": "max",
    "job/step/memory.current": 0,
}
VERSION_1 = {
    "memory/memory.limit_in_bytes": 300 * MEGABYTE,
    "memory/memory.usage_in_bytes": 250 * MEGABYTE,
    "memory/memory.stat": f"total_active_file {50 * MEGABYTE}",
}


@pytest.mark.parametrize(
    ("membership", "files"), [("0::/job/step\n", VERSION_2), ("5:cpu:/\n4:memory:/docker/abc\n", VERSION_1)]
)
def test_a_containers_memory_limit_refuses_a_run(monkeypatch, tmp_path, normal, membership, files):
    control_groups(monkeypatch, tmp_path, membership, files)
    assert 80 * MEGABYTE < limits.free_memory() < 100 * MEGABYTE
    with pytest.raises(MemoryError, match=r"0\.1 GB is free"):
        mc.sample(normal, draws=2_000_000)


def test_a_schedulers_grant_bounds_memory_and_threads(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert (limits.free_memory(), thread_count(None), thread_count(3)) == (0, 1, 3)


def test_a_setting_that_is_no_number_is_ignored(monkeypatch):
    cores = thread_count(None)
    monkeypatch.setenv("NCPUS", "all")
    assert thread_count(None) == cores
