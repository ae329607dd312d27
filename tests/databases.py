"""Stores on both databases. A test module takes the fixtures with

from tests.databases import postgres, store_url  # noqa: F401
"""

import pytest

from benchmarks.postgres import Cluster, find_binaries


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if find_binaries() is None:
        pytest.skip("PostgreSQL's server is not installed")
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    """The URL of a store that does not exist yet."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()
