"""Spreading work over a Dask cluster, where one is in use, and over this machine otherwise.

A job's function, with all that it refers to, is written once to a folder that the workers share.
Each task loads it from there, so a lost worker costs only a retry of its tasks.
"""

import math
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import likemind
from likemind._core.archive import read_archive, write_archive
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind._core.pool import is_inside_chunk, map_chunks, threads
from likemind._core.progress import Progress

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_CONNECT_SECONDS, _FIRST_WORKER_SECONDS = 10, 60
_TASKS_PER_THREAD = 4  # evens out the load, and bounds what a lost worker takes with it
_this_thread = threading.local()


@dataclass(frozen=True)
class _Cluster:
    client: Any
    folder: Path


@contextmanager
def cluster(scheduler: Any, shared_folder: PathLike = ".") -> Iterator[None]:
    """Run the work of this block on Dask. `scheduler` is an address, a `Client`, or None for here.

    Every worker must see `shared_folder` under the same path. It holds the jobs' input meanwhile.
    """
    before = _current()
    with ExitStack() as stack:
        if scheduler is not None:
            client = (
                stack.enter_context(_connect(scheduler))
                if isinstance(scheduler, str)
                else scheduler
            )
            _check_workers(client)
            _this_thread.cluster = _Cluster(client, Path(shared_folder).resolve())
        try:
            yield
        finally:
            _this_thread.cluster = before


def cluster_threads() -> int:
    """How many tasks the cluster runs at once, or 0 if work from here stays on this machine."""
    current = _current()
    return 0 if current is None else max(sum(current.client.nthreads().values()), 1)


def spread(
    function: Callable[[Argument], Result], arguments: Iterable[Argument]
) -> Iterator[Result]:
    """`map(function, arguments)`. On a cluster, each worker thread has its own `function`."""
    if (current := _current()) is None:
        yield from map(function, arguments)
        return
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    with tempfile.TemporaryDirectory(prefix=".likemind-job-", dir=current.folder) as folder:
        job = Path(folder) / "job"
        _stage(function, job)
        # Workers may run under another account. Whoever can read the shared folder can read the
        # job, and only its owner can change it.
        readers = current.folder.stat().st_mode & 0o055
        job.parent.chmod(0o700 | readers)
        job.chmod(0o600 | readers & 0o044)
        futures = [
            current.client.submit(_perform, job, pickle.dumps(argument), pure=False)
            for argument in arguments
        ]
        try:
            yield from (future.result() for future in futures)
        except KilledWorker:
            raise LikemindError(
                "Every worker that took one of the tasks died. They may be short of memory."
            ) from None
        except FutureCancelledError as error:
            raise LikemindError(f"The cluster dropped the job: {error}") from None
        finally:
            current.client.cancel(futures)


def spread_chunks(
    work: Callable[[int, int], Result], total: int, size: int, label: str = "Working"
) -> list[Result]:
    """`map_chunks`, for `work` that only returns its result and so can run on another machine."""
    if total <= size or not (parallel := cluster_threads()):
        return map_chunks(work, total, size, label)
    span = size * math.ceil(total / size / (parallel * _TASKS_PER_THREAD))

    def run_of_chunks(first: int) -> list[Result]:
        count = min(span, total - first)
        return map_chunks(lambda start, stop: work(first + start, first + stop), count, size, label)

    results: list[Result] = []
    with Progress(label, math.ceil(total / size)) as progress:
        for run in spread(run_of_chunks, range(0, total, span)):
            results += run
            progress.advance(len(run))
    return results


def _current() -> _Cluster | None:
    return None if is_inside_chunk() else getattr(_this_thread, "cluster", None)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise LikemindError(
            "A scheduler needs Dask: install likemind with its extra `cluster`."
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LikemindError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def _check_workers(client: Any) -> None:
    def installed_version() -> str:
        # Defined here so that it travels whole, and runs on a worker that lacks likemind.
        from importlib import import_module, util

        return import_module("likemind").__version__ if util.find_spec("likemind") else "none"

    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise LikemindError(
            "The scheduler has no workers. Start some with `dask worker`."
        ) from None
    for worker, version in client.run(installed_version, on_error="ignore").items():
        _require_version(likemind.__version__, version, f"The worker {worker}")


def _require_version(wanted: str, found: str, who: str) -> None:
    if found != wanted:
        raise LikemindError(
            f"{who} should have likemind {wanted} like the caller, and has {found}."
        )


def _stage(function: Callable[..., Any], job: Path) -> None:
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(function, protocol=5, buffer_callback=buffers.append)
    parts = [pickled, *(buffer.raw() for buffer in buffers)]
    members = {f"{place}.npy": np.frombuffer(part, np.uint8) for place, part in enumerate(parts)}
    write_archive(job, {"likemind": likemind.__version__}, members)


def _perform(job: Path, argument: bytes) -> Any:
    """One task, on a worker. Its threads share the job's arrays through a memory map."""
    if getattr(_this_thread, "job", None) != job:
        _this_thread.job = _this_thread.function = None
        if not os.access(job, os.R_OK):
            raise LikemindError(
                f"A worker cannot read {job.parents[1]}. Name a folder that all can read under "
                "one path, with --shared-folder (in Python, shared_folder=)."
            )
        manifest, members = read_archive(job, memory_map=True)
        _require_version(manifest["likemind"], likemind.__version__, "A worker")
        pickled, *buffers = (np.asarray(member).data for member in members.values())
        _this_thread.job, _this_thread.function = job, pickle.loads(pickled, buffers=buffers)
    with threads(1):
        return _this_thread.function(pickle.loads(argument))
