import json
import os
import signal

import polars as pl
import pytest
from distributed import Client, get_task_stream
from polars.testing import assert_frame_equal

import likemind as lm
from tests.dask_cluster import running_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The last test kills one of its two workers."""
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def assert_same(ours, theirs):
    for name in ("by_fold", "comparisons", "per_user", "trials", "sample_lists"):
        tables = (getattr(each, name).select(pl.exclude("^.*_seconds$")) for each in (ours, theirs))
        assert_frame_equal(*tables, check_exact=True)


def test_tuned_results_equal_the_local_run_and_resume_it(cluster, ratings, tmp_path, fits):
    options = {"models": ["user-knn:k=10/20", "ease"], "split": "kfold:folds=2", "tune": 6}
    with Client(cluster.address) as client, get_task_stream() as stream:
        spread = lm.benchmark(
            ratings, **options, out=tmp_path / "out", scheduler=client, shared_folder=tmp_path
        )
    assert len({task["worker"] for task in stream.data}) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert_same(spread, lm.benchmark(ratings, **options, out=tmp_path / "out"))
    assert not fits
    assert_same(spread, lm.benchmark(ratings, **options))


def test_the_command_takes_a_scheduler(cluster, cli, fits):
    arguments = ["bench", "demo:rows=5k", "-m", "item-knn:k=5/10", "--json"]
    spread = json.loads(cli(*arguments, "--scheduler", cluster.address).stdout)
    assert [each.name for each in fits] == ["popular"]  # for the placements that need no model
    assert spread["rankings"] == json.loads(cli(*arguments, "--fresh").stdout)["rankings"]


@pytest.mark.parametrize("spec", ["next-item:max_size=0", "ranker:trees=4,split=last"])
def test_sequence_models_fit_and_list_as_they_do_here(cluster, spec, tmp_path, fits):
    data = lm.load("demo:rows=6k,users=600,items=200")
    client = Client(cluster.address)
    with client, get_task_stream() as stream, lm.cluster(client, tmp_path):
        spread = lm.model(spec).fit(data).recommend()
    assert len({task["worker"] for task in stream.data}) == 2
    assert [each.spec for each in fits] == [lm.model(spec).spec]  # no member was fitted here
    assert_frame_equal(spread, lm.model(spec).fit(data).recommend(), check_exact=True)


def test_a_worker_killed_midway_changes_nothing(cluster, ratings, tmp_path):
    first_attempt = tmp_path / "first attempt"

    class Fatal(lm.ItemKNN):
        def learn(self, data):
            if not first_attempt.exists():
                first_attempt.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    spread = lm.benchmark(ratings, Fatal(), scheduler=cluster.address, shared_folder=tmp_path)
    assert [process.poll() for process in cluster.processes].count(-signal.SIGKILL) == 1
    assert_same(spread, lm.benchmark(ratings, "item-knn"))
