import numpy as np
import pytest

from likemind._core.compiler import kernel
from likemind._core.simd import dot, load, prefetch, store, zeros


def arithmetic(length):
    @kernel
    def compute(table, shorts, out):
        prefetch(table, 1, 3, length)
        first, second = load(table, 0, 1, length), load(table, 1, 3, length)
        total = zeros(length)
        total += 2 * first - second / 4 + first * load(shorts, 0, 0, length)
        total -= 1.5
        store(out, 0, 2, total)
        return dot(first, second)

    return compute


@pytest.mark.parametrize("length", [4, 48])
def test_arithmetic_matches_numpy_and_a_store_stops_at_the_end_of_its_row(length):
    random = np.random.default_rng(0)
    table = random.normal(size=(2, 60)).astype(np.float32)
    shorts = random.integers(-99, 99, (1, length), np.int16)
    first, second = table[0, 1 : 1 + length], table[1, 3 : 3 + length]
    expected = 2 * first - second / 4 + first * shorts[0] - 1.5
    compute = arithmetic(length)
    for width in (length + 2, length + 1):
        out = np.zeros((2, width), np.float32)
        assert compute(table, shorts, out) == pytest.approx(first @ second, abs=1e-5)
        assert np.allclose(out[0, 2:], expected[: width - 2], atol=1e-4)
        assert not out[0, :2].any()
        assert not out[1].any()
