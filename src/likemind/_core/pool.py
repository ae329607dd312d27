"""The thread pool that spreads serial kernels over the cores.

Numba's own `parallel=True` aborts under concurrent calls or after a fork. This survives both,
and leaves room for progress bars and Ctrl-C between chunks.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from likemind._core.errors import LikemindError
from likemind._core.progress import Progress

Result = TypeVar("Result")


class _Shared:
    """What the threads of one process share. A forked child starts afresh."""

    def __init__(self) -> None:
        self.helpers = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="likemind")
        self.this_thread = threading.local()
        self.lock = threading.Lock()
        self.blas: Any = None
        self.blas_limit: Any = None
        self.blas_holders = 0


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(_shared).update(vars(_Shared())))


def thread_count() -> int:
    """The threads that work started from this thread may use."""
    if limit := getattr(_shared.this_thread, "limit", 0):
        return limit
    if wanted := os.environ.get("LIKEMIND_THREADS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise LikemindError(f"LIKEMIND_THREADS should be a number from 1 up, not {wanted!r}.")
        return int(wanted)
    return _usable_cores()


@cache
def _usable_cores() -> int:
    """The cores within this process's affinity and its container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def is_inside_chunk() -> bool:
    return getattr(_shared.this_thread, "inside", False)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use `count` threads for the work started in this block. Results do not depend on it."""
    before = getattr(_shared.this_thread, "limit", 0)
    _shared.this_thread.limit = count
    try:
        yield
    finally:
        _shared.this_thread.limit = before


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that its own pool does not fight ours."""
    with _shared.lock:
        if _shared.blas is None:
            # SciPy has a BLAS of its own, and the controller sees only what is loaded.
            import scipy.linalg  # noqa: F401

            _shared.blas = ThreadpoolController().select(user_api="blas")
        if _shared.blas_holders == 0:
            _shared.blas_limit = _shared.blas.limit(limits=1)
        _shared.blas_holders += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_holders -= 1
            if _shared.blas_holders == 0:
                _shared.blas_limit.restore_original_limits()


def map_chunks(
    work: Callable[[int, int], Result], total: int, size: int, label: str = "Working"
) -> list[Result]:
    """`work(start, stop)` for each chunk of `range(total)`, on all cores, in order of `start`.

    The chunks never depend on the number of threads, so neither do sums over their results.
    A call from inside a chunk runs on that chunk's thread.
    """
    if total <= size:
        return [work(0, total)]
    starts = range(0, total, size)
    waiting = iter(starts)
    results: dict[int, Result] = {}
    abandoned = threading.Event()

    def drain() -> None:
        was_inside, _shared.this_thread.inside = is_inside_chunk(), True
        try:
            with threads(1):
                while not abandoned.is_set() and (start := next(waiting, None)) is not None:
                    results[start] = work(start, min(start + size, total))
                    progress.advance()
        except BaseException:
            abandoned.set()
            raise
        finally:
            _shared.this_thread.inside = was_inside

    with serial_blas(), Progress(label, len(starts)) as progress:
        helpers = [_shared.helpers.submit(drain) for _ in starts[1 : thread_count()]]
        try:
            drain()
        finally:
            wait(helpers)
    for helper in helpers:
        helper.result()
    return [results[start] for start in starts]
