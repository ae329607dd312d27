"""Starting a server on loopback, and putting it under load with `wrk`."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

import psutil

from benchmarks.jobs.outcome import environment

LISTS = "/users/%d/recommendations?n=10"
ASK = """
function request() return wrk.format("GET", string.format("PATH", math.random(USERS))) end
"""
SUMMARY = """
function done(run, latency)
  local e = run.errors
  print(string.format("%d %d %d %d %d", run.requests, run.duration, latency:percentile(50),
    latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def wrk(port, script, seconds, connections=16):
    """Requests a second, the median and p99 in milliseconds, and the number of requests."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script + SUMMARY)
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{file.name}"]
        output = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{port}"], text=True)
    requests, microseconds, median, p99, failures = map(int, output.splitlines()[-1].split())
    if failures:
        raise RuntimeError(f"Requests failed:\n{output}")
    return requests / microseconds * 1e6, median / 1000, p99 / 1000, requests


def ask_for_lists(port, path, users, seconds, connections=16):
    """`wrk` on the lists of random users from 1 up, after a second of warming up."""
    script = ASK.replace("PATH", path).replace("USERS", str(users))
    wrk(port, script, 1)
    return wrk(port, script, seconds, connections)


@contextmanager
def running(command, **variables):
    """A server on a free port, which stands for PORT in `command`, in a temporary folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        process = psutil.Popen(
            [str(part).replace("PORT", str(port)) for part in command],
            cwd=folder,
            env=environment() | variables,
            stdout=subprocess.DEVNULL,
        )
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
                    connection.getresponse()
                    connection.close()
                    break
                time.sleep(0.05)
            yield port, process
        finally:
            process.terminate()
            process.wait()


def serving(*arguments):
    return running([sys.executable, "-m", "likemind", "serve", *arguments, "--port", "PORT"])
