"""Refusing a job that cannot fit in memory before it starts."""

import os
from collections.abc import Iterator
from pathlib import Path

from likemind._core.errors import LikemindError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroup v2 and v1


def free_bytes() -> int:
    import psutil

    # Inside a container, psutil reports the host's memory.
    used = psutil.Process().memory_info().rss
    return int(min([psutil.virtual_memory().available, *(limit - used for limit in _limits())]))


def _limits() -> Iterator[int]:
    """The memory limits of this process's control group and of each group above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in _LIMIT_FILES else ():
            file = _CGROUPS / controller / folder / _LIMIT_FILES[controller]
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    if needed_bytes > (free := free_bytes()):
        raise LikemindError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )
