"""Refusing a job that cannot fit in memory before it starts."""

from pathlib import Path

from likemind._core.errors import LikemindError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    # Inside a container, psutil reports the host's memory.
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    if needed_bytes > (free := free_bytes()):
        raise LikemindError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )
