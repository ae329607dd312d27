import likemind as lm
from likemind.data.summary import summarise


def test_exact_repeats_are_counted():
    data = lm.load({"user": [1, 1, 1, 1], "item": [7, 7, 8, 7], "quantity": [2, 2, 2, 2]})
    assert "Kept 2 exact repeats of another row." in summarise(data)["oddities"]


def test_sizes_count_every_kept_row_whether_or_not_it_shows_interest():
    events = ["view", "view", "impression", "return"]
    summary = summarise(lm.load({"user": [1, 1, 2, 3], "item": [7, 7, 8, 9], "event": events}))
    assert [summary[key] for key in ("users", "items", "pairs", "repeat_share")] == [3, 3, 3, 0.25]


def test_a_log_without_any_interest_has_a_summary():
    data = lm.load({"user": [*range(100)], "item": [1, 2] * 50, "event": ["impression"] * 100})
    assert summarise(data)["users_per_item"] == {"least": 50, "median": 50, "most": 50}
