import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import likemind as lm

COLUMNS = {"userId": [2, 1], "itemId": ["b", "a"], "rating": [3.5, 4.0]}
CONTAINERS = {
    "dict": dict,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "indexed": lambda columns: pd.DataFrame(columns).set_index(["userId", "itemId"]),
    "records": lambda columns: pl.DataFrame(columns).to_dicts(),
    "tuples": lambda columns: pl.DataFrame(columns).rows(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_rows(name):
    assert lm.Dataset(CONTAINERS[name](COLUMNS)).to_frame().rows() == [(1, "a", 4.0), (2, "b", 3.5)]


@pytest.mark.parametrize("name", CONTAINERS)
def test_gaps_are_set_aside(name):
    columns = {
        "userId": [1, None, 3, 4],
        "itemId": ["a", "b", None, "d"],
        "rating": [4.0, 1.0, 1.0, np.nan],
    }
    data = lm.Dataset(CONTAINERS[name](columns))
    assert data.to_frame().rows() == [(1, "a", 4.0)]
    assert data.notes[1] == "Set aside 3 rows: 1 with no user, 1 with no item, 1 with no rating."


def test_mixed_objects():
    frame = pd.DataFrame(
        {
            "user": [7, "7", 7.0, "007"],
            "item": [uuid.UUID(int=1), 2**70, 1.5, "x"],
            "rating": [4, "3,5", 2.0, True],
        }
    )
    data = lm.Dataset(frame)
    assert data.users.ids.to_list() == ["7", "007"]
    assert set(data.items.ids) == {str(uuid.UUID(int=1)), str(2**70), "1.5", "x"}
    assert sorted(data.rows.rating) == [1, 2, 3.5, 4]


@pytest.mark.parametrize(
    "ids", [[" a", "17850.0", "NA"], [-1, 5, 2**62], np.array([1, 2**64 - 1, 2**63], np.uint64)]
)
def test_ids_come_back_as_they_went_in(ids):
    assert set(lm.Dataset({"user": ids, "item": [1, 1, 1]}).users.ids) == set(ids)


def test_pandas_without_pyarrow(python):
    finished = python(
        "-c",
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd, likemind as lm\n"
        "time = pd.to_datetime(['1970-01-01 01:00:07']).tz_localize('Europe/Paris')\n"
        "frame = pd.DataFrame({'user': ['u'], 'item': pd.array([3], 'Int64'), 'time': time})\n"
        "data = lm.Dataset(frame); print(data.users.ids[0], data.items.ids[0], data.end_time)",
    )
    assert finished.stdout == "u 3 7.0\n", finished.stderr


def test_changing_the_frame_later_changes_nothing():
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 1], "rating": np.float32([4, 3])})
    items = pd.DataFrame({"item": [1], "price": [2.0]})
    data = lm.Dataset(frame, items=items)
    frame.iloc[:, :], items.iloc[:, :] = 0, 0
    assert (data.rows.rating.tolist(), data.items.attributes["price"][0]) == ([4, 3], 2)


@pytest.mark.parametrize(
    "frame",
    [
        "ratings.csv",
        7,
        None,
        {"user": [1, 2], "item": [1]},
        pl.DataFrame(),
        {"user": [], "item": []},
    ],
)
def test_what_is_no_table_is_refused(frame):
    with pytest.raises(lm.LikemindError):
        lm.Dataset(frame)


@pytest.mark.parametrize("first", [0, 500_000_000, 2**64 - 9])
def test_ids_in_a_narrow_range_and_in_several_chunks(first):
    ids = pl.Series([first + 5, first, first + 2], dtype=pl.UInt64)
    frame = pl.concat([pl.DataFrame({"user": ids, "item": item}) for item in "ab"], rechunk=False)
    assert lm.Dataset(frame).to_frame().equals(frame.sort("user", "item"))


def test_the_gaps_of_pandas_and_numpy_in_a_list_are_no_ids():
    data = lm.Dataset({"user": ["a", pd.NA, pd.NaT, np.float32("nan")], "item": [1, 2, 3, 4]})
    assert data.users.ids.to_list() == ["a"]


def test_a_column_name_is_never_a_pattern():
    frame = {"user": [1, None], "item": [1, 2], "*": [4, 5], "^u.*$": ["a", "b"]}
    assert lm.Dataset(frame, columns={"rating": "*"}).to_frame().rows() == [(1, 1, 4)]


def test_a_context_called_time_does_not_replace_the_times():
    columns = {"user": [1], "item": [2], "timestamp": [1_700_000_000], "time": ["morning"]}
    frame = lm.Dataset(columns, context=["time"]).to_frame()
    assert frame["time"].dt.year().to_list() == [2023]
    assert frame["context_time"].to_list() == ["morning"]
