import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import random_array

from likemind._core import sparse
from likemind._core.pool import map_chunks, threads
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import dense_scores
from likemind.neighbours.top_k_kernels import strongest

SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 150))


def every_cell(table):
    rows, columns = np.indices(table.shape, np.int32).reshape(2, -1)
    return Sparse.from_sorted(rows, columns, table.ravel(), table.shape)


@given(
    arrays(np.float32, SHAPES, elements=st.floats(-1, 2.0**100, width=32) | st.just(0.5)),
    st.integers(1, 30),
)
def test_the_strongest_entries_equal_a_full_sort(table, k):
    kept = strongest(every_cell(table), k)
    for row, line in enumerate(table):
        best = np.argsort(-line, kind="stable")[:k]
        assert kept.row(row)[0].tolist() == sorted(best[line[best] > 0])


@pytest.mark.parametrize("density", [0.002, 0.3])
def test_sparse_operations_agree_with_scipy(density):
    left, right = (random_array((300, 300), density=density, rng=seed) for seed in (0, 1))
    ours = Sparse.from_scipy(left)
    scores = SparseProduct(ours, Sparse.from_scipy(right))
    assert np.allclose(dense_scores(scores).clip(0), (left @ right).toarray(), atol=1e-4)
    assert np.allclose(ours.transposed().to_scipy().toarray(), left.T.toarray())
    taken = ours.take(np.array([7, -1, 299], np.int32)).to_scipy().toarray()
    assert np.allclose(taken, left.toarray()[[7, 0, 299]] * [[1], [0], [1]])


def test_a_read_only_array_compiles_nothing_more():
    matrix = every_cell(np.ones((2, 2), np.float32))
    matrix.row_sums()
    signatures = len(sparse._row_sums.signatures)
    matrix.data.flags.writeable = False
    assert matrix.row_sums().tolist() == [2, 2]
    assert len(sparse._row_sums.signatures) == signatures


def test_kernels_compile_once_and_again_after_a_helper_changes(python, tmp_path):
    header = "from likemind._core.compiler import inline, kernel\n"
    (tmp_path / "outer.py").write_text(
        f"{header}from likemind.kernels.probe import inner\n@kernel\ndef outer(): return inner()"
    )
    script = (
        "import likemind.kernels as k; k.__path__.append('.'); import outer; print(outer.outer())"
    )
    runs = []
    for value in (1, 1, 22):
        (tmp_path / "probe.py").write_text(f"{header}@inline\ndef inner(): return {value}")
        done = python("-c", script, LIKEMIND_QUIET="")
        runs.append((done.stdout.strip(), "Compiling" in done.stderr))
    assert runs == [("1", True), ("1", False), ("22", True)]


def test_kernels_run_where_no_cache_folder_is_writable(python, tmp_path):
    (tmp_path / "job.py").write_text(
        "from likemind._core.compiler import kernel\n@kernel\ndef two(): return 2\nprint(two())"
    )
    (tmp_path / "__pycache__").touch()
    blocked = str(tmp_path / "job.py" / "cache")
    done = python("job.py", NUMBA_CACHE_DIR=blocked, XDG_CACHE_HOME=blocked, HOME=blocked)
    assert done.stdout == "2\n"


def chunk_starts(_=None):
    with threads(2):
        return map_chunks(lambda start, _: start, 10, 3)


def test_chunks_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(2, timeout=120)
    with threads(2):
        assert sorted(map_chunks(lambda *_: meeting.wait(), 2, 1)) == [0, 1]
    assert chunk_starts() == [0, 3, 6, 9]


def test_an_error_in_a_chunk_reaches_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        map_chunks(lambda start, _: 1 / (start - 50), 100, 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_pool_survives_concurrent_callers_and_a_fork():
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(chunk_starts, range(20))) == [[0, 3, 6, 9]] * 20
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(chunk_starts).get(120) == [0, 3, 6, 9]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_large_transpose_is_the_same_on_any_number_of_threads(count):
    matrix = random_array((3000, 900), density=0.3, dtype=np.float32, rng=0)
    with threads(count):
        turned = Sparse.from_scipy(matrix).transposed()
    for ours, expected in zip(turned, Sparse.from_scipy(matrix.T), strict=True):
        assert np.array_equal(ours, expected)
