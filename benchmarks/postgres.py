"""A private PostgreSQL server for tests and benchmarks, reached through a socket in its folder."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def find_binaries() -> Path | None:
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(each).resolve().parent for each in found if each), None)


class Cluster:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="likemind-pg-"))
        # PostgreSQL refuses to run as root.
        self._owner = "postgres" if os.getuid() == 0 else None
        if self._owner:
            shutil.chown(self.folder, self._owner)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=shop", "--encoding=UTF8")
        self._start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self.folder)

    def new_database(self) -> str:
        name = f"store_{secrets.token_hex(4)}"
        self._run("createdb", f"--host={self.folder}", "--username=shop", name)
        return f"postgresql://shop@/{name}?host={self.folder}"

    @contextmanager
    def crashed(self):
        """Down without a checkpoint for the length of the block, then recovered from its log."""
        self._run("pg_ctl", "stop", "--mode=immediate")
        try:
            yield
        finally:
            self._start()

    def _start(self):
        options = f"-c listen_addresses='' -c unix_socket_directories={self.folder}"
        self._run("pg_ctl", "start", "--log", self.folder / "log", "--options", options)

    def _run(self, program, *arguments):
        subprocess.run(
            [find_binaries() / program, *arguments],
            env={"PGDATA": str(self.folder / "data"), "PGCTLTIMEOUT": "600", "LC_ALL": "C"},
            cwd=self.folder,
            user=self._owner,
            stdout=subprocess.DEVNULL,
            check=True,
        )
