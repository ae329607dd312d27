import numba
import psutil
import pytest

import likemind as lm
from likemind.experiments.precompile import precompiling
from tests.service.helpers import until

NAMES = ("mean", "bias", "popular", "random", "user-knn", "ease", "rp3beta", "item-knn")


def compilers():
    alive = [each for each in psutil.Process().children() if each.status() != "zombie"]
    return [each for each in alive if "likemind.experiments.precompile" in each.cmdline()]


def compile_something():
    numba.njit(lambda: 1)()


@pytest.fixture(scope="module")
def data():
    return lm.load("demo:rows=2000")


def test_a_second_process_fills_the_cache_and_ends_with_the_block(data, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with lm.threads(2), precompiling(map(lm.model, NAMES), data):
        assert not compilers()
        compile_something()
        compile_something()
        [process] = until(compilers)
        until(lambda: list(tmp_path.rglob("*.nbc")))
    assert not process.is_running()


@pytest.mark.parametrize(("threads", "names"), [(1, NAMES), (8, NAMES[:3])])
def test_one_thread_or_few_models_start_no_process(data, threads, names):
    before = psutil.Process().children()
    with lm.threads(threads), precompiling(map(lm.model, names), data):
        compile_something()
        assert psutil.Process().children() == before
