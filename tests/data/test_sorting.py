import numpy as np
import pytest

from likemind.data.bulk import MANY_ROWS
from likemind.data.interactions import Interactions
from likemind.data.ordering import by_pair


@pytest.mark.parametrize("count", [500, 2**30], ids=["one key", "two passes"])
def test_many_rows_sort_by_user_item_time_and_place(count):
    random = np.random.default_rng(0)
    user, item = random.integers(500, size=(2, MANY_ROWS), dtype=np.int32) * np.int32(count // 500)
    time = random.integers(3, size=MANY_ROWS).astype(np.float64)
    expected = np.lexsort([time, item, user])
    rows, order = by_pair(Interactions(user.copy(), item.copy(), time=time), count, count)
    assert np.array_equal(order, expected)
    assert np.array_equal([rows.user, rows.item, rows.time], np.array([user, item, time])[:, order])
