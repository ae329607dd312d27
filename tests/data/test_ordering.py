import numpy as np
import pytest

import likemind as lm
from likemind.data.interactions import Interactions


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("count", [1, 500, 2**26], ids=["one pair", "dense", "wide keys"])
def test_many_rows_sort_by_user_item_time_and_arrival(count, threads):
    random, size = np.random.default_rng(0), 50_000
    user, item = (random.integers(500, size=(2, size)) * count // 500).astype(np.int32)
    time = random.integers(3, size=size).astype(np.float64)
    arrival = random.permutation(size).astype(np.int32)
    with lm.threads(threads):
        rows = Interactions(user, item, time=time, arrival=arrival).sorted()
        in_time = rows.arrival[rows.time_order]
    assert np.array_equal(rows.arrival, arrival[np.lexsort([arrival, time, item, user])])
    assert np.array_equal(in_time, arrival[np.lexsort([arrival, time, user])])
