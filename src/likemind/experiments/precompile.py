"""Compiling a comparison's kernels on the spare cores, while it runs for the first time.

Numba compiles one kernel at a time in each process. So other processes fit the later models on a
few rows, which leaves their kernels in the cache on disk. No result depends on these processes:
whatever they have not finished, the comparison compiles itself.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from numba.core.event import Event, Listener, install_listener

from likemind._core.cluster import cluster_threads
from likemind._core.pool import thread_count, threads
from likemind.data.dataset import Dataset
from likemind.experiments.lineup import sample_of_users
from likemind.models.base import Model
from likemind.models.hybrid.profiled import ProfiledModel

# Each process takes about 300 MB, and needs a few models to make up for its start.
_MOST_PROCESSES, _MODELS_PER_PROCESS = 3, 4
# Beyond these, compiling is a small part of the run, and a copy of the data is not small.
_MOST_ROWS, _MOST_IDS = 2_000_000, 200_000
_SAMPLE_ROWS = 3000


@contextmanager
def precompiling(models: Iterable[Model], data: Dataset) -> Iterator[None]:
    """Start the processes once this block misses the cache, and stop them when it ends.

    `models` are not fitted, and come in the order in which the block will fit them.
    """
    # A plug-in may not expect to be fitted anywhere else.
    built_in = {each.name: each for each in models if each.__module__.startswith("likemind.")}
    # From the last, to meet the comparison halfway. But PART takes by far the longest to compile.
    queue = sorted(built_in.values(), key=lambda each: isinstance(each, ProfiledModel))[::-1]
    count = min(thread_count() - 1, len(queue) // _MODELS_PER_PROCESS - 1, _MOST_PROCESSES)
    if len(data) > _MOST_ROWS or sum(data.shape) > _MOST_IDS or cluster_threads():
        count = 0
    launcher = _Launcher([queue[first::count] for first in range(count)], data)
    try:
        with install_listener("numba:compile", launcher):
            yield
    finally:
        for process in launcher.processes:
            process.kill()
            process.wait()


class _Launcher(Listener):  # type: ignore[misc]
    """Starts a process for each share of the models, when the first kernel is compiled."""

    def __init__(self, shares: list[list[Model]], data: Dataset) -> None:
        self._shares, self._data = shares, data
        self.processes: list[subprocess.Popen[bytes]] = []

    def on_start(self, _: Event) -> None:
        while self._shares:
            share = self._shares.pop()
            with suppress(OSError), tempfile.TemporaryFile() as job:
                pickle.dump((share, self._data), job)
                job.seek(0)
                command, silent = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
                self.processes.append(
                    subprocess.Popen(command, stdin=job, stdout=silent, stderr=silent)
                )

    def on_end(self, _: Event) -> None:
        pass


def _fit_on_a_sample(models: list[Model], data: Dataset) -> None:
    sample = sample_of_users(data, _SAMPLE_ROWS, seed=0)
    user, item = sample.users.ids[int(sample.rows.user[0])], sample.items.ids[0]
    for model in models:
        with suppress(Exception):  # the comparison reports a model's failure
            model.fit(sample).recommend([user])
            model.predict(user, item)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)  # so that the comparison's timings are not disturbed
    with threads(1):
        _fit_on_a_sample(*pickle.load(sys.stdin.buffer))
