"""The cores and the memory that this process may use, which a container or a scheduler may limit."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")  # Slurm, Grid Engine, PBS and LSF.
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_USABLE = 0.85  # Of the free memory.


class _MemoryFiles(NamedTuple):
    """Those of one version of Linux's control groups."""

    limit: str
    usage: str
    reclaimable: tuple[str, ...]  # Entries of `memory.stat`, for the cache of files.


# By the controller that `_MEMBERSHIP` names, which is also the folder. Version 2 names none.
_FILES = {
    "": _MemoryFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _MemoryFiles(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
}


def _granted(variable: str) -> int:
    """0 if a scheduler has not set it."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def core_count() -> int:
    import joblib  # Slow to import. It knows of affinity, and of a container's quota.

    return min([joblib.cpu_count(), *filter(None, map(_granted, _CORE_VARIABLES))])


def _room_in_control_groups() -> Iterator[int]:
    """In the process's own group and in each above it, if it has a limit."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents) if controller in _FILES else ():
            folder, files = _GROUPS / controller / group, _FILES[controller]
            with suppress(OSError, ValueError):  # A container sees only its own folder, and no limit reads "max".
                limit, usage = (int((folder / name).read_text()) for name in (files.limit, files.usage))
                entries = (entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                yield limit - usage + sum(int(size) for name, size in entries if name in files.reclaimable)


def free_memory() -> int:
    """The bytes that it is safe to take."""
    import psutil  # Slow to import, and most runs never ask.

    process, rooms = psutil.Process(), [psutil.virtual_memory().available, *_room_in_control_groups()]
    used = process.memory_info()
    if hasattr(psutil, "RLIMIT_AS") and (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        rooms.append(addresses - used.vms)
    if megabytes := _granted("SLURM_MEM_PER_NODE") or _granted("SLURM_MEM_PER_CPU") * _granted("SLURM_CPUS_ON_NODE"):
        rooms.append(megabytes * 2**20 - used.rss)
    return max(int(_USABLE * min(rooms)), 0)
