"""What one tool achieved on one job, and how its time and memory are taken."""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.environments import CACHE

_SECONDS_BETWEEN_LOOKS = 0.1


class Outcome(NamedTuple):
    seconds: float
    quality: str = ""
    peak_bytes: int = 0
    finished: bool = True
    speed: str = ""  # what to show, where that is not the seconds


def environment():
    """That of an ordinary install: bytecode is kept, and OpenBLAS picks this processor's code."""
    hidden = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if name not in hidden}
    return kept | {"PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"), "LIKEMIND_QUIET": "1"}


def peak_bytes(pid="self"):
    """The peaks of a process and its living descendants, added up."""
    total, folder = 0, Path("/proc", str(pid))
    with suppress(OSError, IndexError):  # it has just ended
        total = int((folder / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        for children in folder.glob("task/*/children"):
            total += sum(map(peak_bytes, children.read_text().split()))
    return total


def whole_command(command):
    """The output, seconds and peak memory of a command, from its start to its exit."""
    with tempfile.TemporaryFile("w+") as output, ThreadPoolExecutor() as pool:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env=environment())
        ended, peak = pool.submit(lambda: (process.wait(), time.perf_counter())), 0
        while not ended.done():
            peak = max(peak, peak_bytes(process.pid))
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        status, moment = ended.result()
        if status:
            raise subprocess.CalledProcessError(status, command)
        output.seek(0)
        return output.read(), moment - started, peak
