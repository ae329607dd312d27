from datetime import date

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data.features import AttributeEncoder


def encoded(**columns):
    frame = pl.DataFrame(columns)
    encoder = AttributeEncoder.fit(frame)
    return encoder, encoder.encode(frame).to_scipy().toarray()


def test_categories_and_tags_are_one_hot_blocks_of_length_one():
    encoder, rows = encoded(colour=["red", "blue", None], tags=[["a", "b", "a"], ["b"], []])
    assert encoder.names == ["colour: blue", "colour: red", "tags: a", "tags: b"]
    assert encoder.owners.tolist() == [0, 0, 1, 1]
    half = 0.5**0.5
    assert rows == pytest.approx(np.array([[0, 1, half, half], [1, 0, 0, 1], [0, 0, 0, 0]]))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_close_numbers_are_alike_whatever_their_unit(unit):
    _, rows = encoded(price=np.array([10, 11, 500, 1000, np.nan]) * unit)
    alike = rows @ rows.T
    assert np.diag(alike) == pytest.approx([1, 1, 1, 1, 0])
    assert alike[1, 0] > alike[1, 2] > alike[1, 3]


def test_an_outlier_does_not_make_all_other_numbers_the_same():
    _, rows = encoded(income=[*range(100, 200), 10**12])
    assert rows[0] @ rows[99] < 0.5


def test_dates_are_numbers():
    encoder, rows = encoded(released=[date(1990, 1, 1), date(1991, 1, 1), date(2020, 1, 1)])
    assert encoder.names[0] == "released: about 1990-01-01"
    assert rows[0] @ rows[1] > rows[1] @ rows[2]


def test_the_dates_of_a_dataset_are_not_taken_for_ids():
    items = pl.DataFrame({"item": range(30), "added": [date(1990 + n, 5, 1) for n in range(30)]})
    data = lm.Dataset(pl.DataFrame({"user": 1, "item": range(30)}), items=items)
    assert set(lm.Content().fit(data).similar(15, n=2)["item"]) == {14, 16}


def test_text_is_tf_idf():
    titles = ["Red red shoe", "blue shoe", "red hat", "green scarf"]
    encoder, rows = encoded(title=titles)
    words = [name.removeprefix("title: ") for name in encoder.names]
    counts = np.array([[title.lower().split().count(word) for word in words] for title in titles])
    weights = np.where(counts > 0, 1 + np.log(np.maximum(counts, 1)), 0)
    weights *= np.log(5 / (counts > 0).sum(axis=0))
    assert rows == pytest.approx(weights / np.linalg.norm(weights, axis=1, keepdims=True))


def test_ids_constants_and_empty_columns_are_left_out():
    encoder, _ = encoded(
        url=[f"shop.example/{n}" for n in range(40)],
        position=range(40),
        vendor_id=[n * 7919 for n in range(40)],
        country=["FR"] * 40,
        nothing=[None] * 40,
        maker_id=[n % 3 * 100 for n in range(40)],
    )
    assert encoder.left_out == ("url", "position", "vendor_id", "country", "nothing")
    assert encoder.names == ["maker_id: 0", "maker_id: 100", "maker_id: 200"]


def test_a_rare_flag_counts_only_where_it_is_set():
    encoder, _ = encoded(western=[1, 0, 0, 0], member=[True, False, True, False])
    assert encoder.names == ["western: 1", "member: false", "member: true"]


def test_a_stranger_may_lack_attributes_or_bring_new_values():
    encoder, rows = encoded(age=[20, 40, 60], job=["cook", "cook", "vet"], tags=[["a"], ["b"], []])
    strangers = pl.DataFrame({"age": [99, None], "job": ["pilot", "vet"]})
    new = encoder.encode(strangers).to_scipy().toarray()
    assert new.sum(axis=0) == pytest.approx(rows[2])
    assert encoder.encode(pl.DataFrame({"job": [None]})).lengths().tolist() == [0]
