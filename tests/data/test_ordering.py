import numpy as np
import pytest

import likemind as lm
from likemind.data.bulk import MANY_ROWS
from likemind.data.interactions import Interactions
from likemind.data.ordering import by_pair


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("count", [1, 500, 2**26], ids=["one pair", "dense", "wide keys"])
def test_many_rows_sort_by_user_item_time_and_place(count, threads):
    random = np.random.default_rng(0)
    user, item = (random.integers(500, size=(2, MANY_ROWS)) * count // 500).astype(np.int32)
    time = random.integers(3, size=MANY_ROWS).astype(np.float64)
    context = random.integers(9, size=(MANY_ROWS, 2), dtype=np.int32)
    with lm.threads(threads):
        rows, order = by_pair(
            Interactions(user.copy(), item.copy(), time=time, context=context), count, count
        )
    assert np.array_equal(order, np.lexsort([time, item, user]))
    assert np.array_equal([rows.user, rows.item, rows.time], np.array([user, item, time])[:, order])
    assert np.array_equal(rows.context, context[order])
