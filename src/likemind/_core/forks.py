"""Polars waits forever in a process that was forked after its thread pool had started."""

import os
from contextlib import suppress
from pathlib import Path

from likemind._core.errors import LikemindError

_pool_is_running = _pool_is_lost = False


def _before_fork() -> None:
    """Polars has no call that tells, but it names its threads. Only Linux forks by default."""
    global _pool_is_running
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            _pool_is_running = _pool_is_running or name.read_text().startswith("polars")


def _in_child() -> None:
    global _pool_is_lost
    _pool_is_lost = _pool_is_running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def polars_is_usable() -> bool:
    return not _pool_is_lost


def require_polars(job: str) -> None:
    """Call this before work that runs on Polars' threads, so that it fails instead of hanging."""
    if _pool_is_lost:
        raise LikemindError(
            f"{job} needs Polars, which hangs in a forked process. Start processes with "
            "multiprocessing.get_context('spawn'), or use threads."
        )
