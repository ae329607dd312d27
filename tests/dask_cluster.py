"""A real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *QUIET]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        self.start("scheduler", "--port", 0, "--scheduler-file", file)
        for _ in range(6000):
            if file.exists() and file.read_text().endswith("}"):
                break
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *options):
        from distributed import Client

        with Client(self.address, timeout=300, set_as_default=False) as client:
            before = len(client.nthreads())
            worker = self.start("worker", self.address, "--nthreads", 1, "--no-nanny", *options)
            client.wait_for_workers(before + 1, timeout=300)
        return worker


@contextmanager
def running_cluster(folder, workers=2):
    cluster = Cluster(folder)
    try:
        cluster.start_scheduler()
        for _ in range(workers):
            cluster.add_worker()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
