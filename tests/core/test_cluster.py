import os
import signal
import socket

import numpy as np
import polars as pl
import pytest
from distributed import Client, get_task_stream

import likemind as lm
from likemind._core.cluster import spread, spread_chunks
from tests.dask_cluster import running_cluster


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.address


@pytest.fixture(scope="module")
def data():
    return lm.load("demo:kind=ratings,rows=60000,users=2000,items=900")


def test_both_workers_take_chunks_and_the_folder_is_left_clean(address, tmp_path):
    with lm.cluster(address, tmp_path):
        found = spread_chunks(lambda start, stop: (start, stop, os.getpid()), 1000, 7)
    assert [chunk[:2] for chunk in found] == [(s, min(s + 7, 1000)) for s in range(0, 1000, 7)]
    assert len({chunk[2] for chunk in found} - {os.getpid()}) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("spec", ["item-knn", "user-knn", "ials:factors=8", "upe2"])
def test_one_large_job_equals_the_local_run(address, data, tmp_path, spec):
    def answers():
        model, rows = lm.model(spec).fit(data), data.to_frame()
        return model.recommend(), model.predict(rows["user"], rows["item"].reverse())

    with Client(address) as client, lm.cluster(client, tmp_path), get_task_stream() as stream:
        lists, ratings = answers()
    assert len(stream.data) > 1
    expected = answers()
    assert lists.equals(expected[0])
    assert np.array_equal(ratings, expected[1])


def test_the_command_writes_parquet_parts(address, data, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("likemind.pipeline.batches.USERS_PER_PART", 300)
    model = lm.ItemKNN().fit(data)
    model.save("m")
    assert cli("recommend", "m", "--parts", "lists", "--scheduler", address).returncode == 0
    assert len(list((tmp_path / "lists").iterdir())) == 7
    assert pl.read_parquet("lists/*.parquet").equals(model.recommend())
    assert model.recommend_to_folder("local") == 20_000
    assert pl.read_parquet("local/*.parquet").equals(model.recommend())
    assert "already exists" in cli("recommend", "m", "--parts", "lists").stderr


def test_a_worker_killed_midway_costs_only_a_retry(data, tmp_path):
    model, first_attempt = lm.ItemKNN().fit(data), tmp_path / "first attempt"

    def lists_or_death(start):
        if start == 1000 and not first_attempt.exists():
            first_attempt.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return model.recommend(data.users.ids[start : start + 200])

    with running_cluster(tmp_path) as cluster, lm.cluster(cluster.address, tmp_path):
        lists = pl.concat(spread(lists_or_death, range(0, 2000, 200)))
        assert [process.poll() for process in cluster.processes].count(-signal.SIGKILL) == 1
    assert lists.equals(model.recommend())


def test_a_worker_with_another_version_is_refused(address, tmp_path, monkeypatch):
    monkeypatch.setattr(lm, "__version__", "0.0.1")
    with (
        pytest.raises(lm.LikemindError, match=r"worker tcp.* should have likemind 0\.0\.1"),
        lm.cluster(address, tmp_path),
    ):
        pass


def test_an_unreachable_scheduler_gets_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr("likemind._core.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("train", "demo", "-m", "popular", "--out", "m", "--scheduler", address)
    assert done.returncode == 1
    assert f"Cannot reach a Dask scheduler at {address}" in done.stderr


@pytest.mark.parametrize(("shared", "expected"), [(0o1777, 0o755), (0o770, 0o750), (0o700, 0o700)])
def test_a_job_is_as_readable_as_the_shared_folder(address, tmp_path, shared, expected):
    def modes(_):
        (job,) = tmp_path.glob("*/job")
        return [path.stat().st_mode & 0o777 for path in (job.parent, job)]

    tmp_path.chmod(shared)
    with lm.cluster(address, tmp_path):
        assert list(spread(modes, [0])) == [[expected, expected & 0o644]]
