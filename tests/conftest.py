import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("likemind.models.conformance")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    folder = os.environ.get("LIKEMIND_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LIKEMIND_TEST_DATA does not name a folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `likemind ARGUMENTS` in this process, inside the test's own folder."""
    from likemind.cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            status = exit_.code
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run


@pytest.fixture
def python(tmp_path):
    """Run `python ARGUMENTS` in a process of its own, with extra environment variables."""

    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    return run
