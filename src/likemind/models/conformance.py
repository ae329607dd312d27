"""The tests that every model must pass. They need pytest.

class TestMine(Conformance):
    spec = "my-model:factors=4"
"""

from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
import pytest

from likemind._core.pool import threads
from likemind.data.dataset import Dataset
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.saving import load_model
from likemind.pipeline import Pipeline

USERS, ITEMS, GROUPS = 600, 60, 3  # more users than one batch, so that threads share the work


def sample_tables(seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Generated ratings with time and context, users, and items. Each user likes one category."""
    random = np.random.default_rng(seed)
    user, item = np.indices((USERS, ITEMS)).reshape(2, -1)
    suits = user % GROUPS == item % GROUPS
    chosen = (random.random(len(user)) < np.where(suits, 0.4, 0.06)) & (item < ITEMS - 1)
    user, item, suits = user[chosen], item[chosen], suits[chosen]
    rows = pl.DataFrame(
        {
            "user": [f"u{code}" for code in user],
            "item": [f"i{code}" for code in item],
            "rating": np.rint(random.normal(np.where(suits, 4.2, 2.2), 0.7)).clip(1, 5),
            "time": 1_700_000_000 + random.integers(200 * 86_400, size=len(user)),
            "companion": random.choice(["alone", "family"], len(user)),
        }
    )
    users = pl.DataFrame(
        [
            {"user": f"u{code}", "age": 20 + code % 47, "region": f"region {code % GROUPS}"}
            for code in range(USERS)
        ]
    )
    items = pl.DataFrame(
        [
            {"item": f"i{code}", "title": f"Item {code}", "category": f"kind {code % GROUPS}"}
            for code in range(ITEMS)
        ]
    )
    return rows, users, items


class Conformance:
    spec: ClassVar[str]

    def train(self, rows: pl.DataFrame) -> Model:
        _, users, items = sample_tables()
        return registry.model(self.spec).fit(Dataset(rows, users, items, context=["companion"]))

    @pytest.fixture(scope="class")
    @classmethod
    def rows(cls) -> pl.DataFrame:
        return sample_tables()[0]

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, rows: pl.DataFrame) -> Model:
        return cls().train(rows)

    def assert_same_answers(self, first: Model, second: Model) -> None:
        assert first.recommend().equals(second.recommend())
        assert first.recommend(history=["i3", "i6"]).equals(second.recommend(history=["i3", "i6"]))
        assert first.similar("i3").equals(second.similar("i3"))
        items = first.data.items.ids
        assert np.array_equal(first.predict("u1", items), second.predict("u1", items))

    def test_lists_are_full_ranked_and_unseen(self, model: Model, rows: pl.DataFrame) -> None:
        lists = model.recommend(n=10, repeats=False)
        assert lists["rank"].to_list() == list(range(1, 11)) * USERS
        assert not lists.select("user", "item").is_duplicated().any()
        assert lists.join(rows, on=["user", "item"]).is_empty()
        assert lists["score"].is_finite().all()

    def test_a_short_list_is_not_padded(self, model: Model) -> None:
        history = [f"i{code}" for code in range(1, ITEMS)]
        assert model.recommend(history=history, repeats=False)["item"].to_list() == ["i0"]

    def test_a_shorter_list_starts_a_longer_one(self, model: Model) -> None:
        assert model.recommend(n=3).equals(model.recommend(n=10).filter(pl.col("rank") <= 3))

    def test_a_list_does_not_depend_on_who_else_is_asked(self, model: Model) -> None:
        alone, among_all = model.recommend(["u7"]), model.recommend().filter(user="u7")
        assert alone["item"].equals(among_all["item"])
        assert np.allclose(alone["score"], among_all["score"], rtol=1e-4, atol=1e-6)

    def test_filters_hold_and_seen_items_stay_out(self, model: Model, rows: pl.DataFrame) -> None:
        allowed = ["i0", "i1", "i3", "i6", "no such item"]
        lists = model.recommend(where={"category": "kind 0"}, among=allowed, repeats=False)
        assert set(lists["item"]) == {"i0", "i3", "i6"}
        assert lists.join(rows, on=["user", "item"]).is_empty()

    def test_repeats_bring_back_all_but_rejected_items(
        self, model: Model, rows: pl.DataFrame
    ) -> None:
        rejected = set(rows.filter(pl.col("rating") <= 2, user="u1")["item"])
        listed = model.recommend(["u1"], n=ITEMS + 5, repeats=True)["item"]
        assert rejected
        assert sorted(listed) == sorted(set(model.data.items.ids) - rejected)

    def test_nothing_known_gets_a_labelled_fallback(self, model: Model) -> None:
        unknown_user = model.recommend(["nobody"]).drop("user")
        assert len(unknown_user) == 10
        assert set(unknown_user["source"]) == {
            "model" if model.tags.same_for_everyone else "popular"
        }
        for history in ([], ["no such item"]):
            assert model.recommend(history=history).drop("user").equals(unknown_user)

    def test_a_new_user_is_served_from_a_history(self, model: Model) -> None:
        history = {"i0": 5, "i3": 5, "i6": 4, "i9": 5, "i1": 1}
        lists = model.recommend(history=history, attributes={"region": "region 0"}, repeats=False)
        assert len(lists) == 10
        assert not set(lists["item"]) & set(history)
        assert lists["score"].is_finite().all()

    def test_new_events_count_for_a_known_user(self, model: Model) -> None:
        first = model.recommend(["u1"], repeats=False)["item"][0]
        assert first not in model.recommend(["u1"], history=[first], repeats=False)["item"]

    def test_ratings_are_finite_and_inside_the_scale(self, model: Model) -> None:
        users, items = ["u0", "nobody", "u0", "nobody", "u1"], ["i0", "i0", "?", "?", "i59"]
        for context in (None, {"companion": "family"}, {"companion": "a new value"}):
            ratings = model.predict(users, items, context)
            assert ratings.shape == (5,)
            assert ((ratings >= 1) & (ratings <= 5)).all()

    def test_nobody_asked_gives_nothing(self, model: Model) -> None:
        assert model.recommend([]).is_empty()
        assert len(model.predict([], [])) == 0

    def test_an_explanation_adds_up_to_the_score(self, model: Model) -> None:
        for row in model.recommend(["u1", "u2", "nobody"], n=2).iter_rows(named=True):
            explanation = model.explain(row["user"], row["item"])
            total = sum(part.contribution for part in explanation.parts)
            assert explanation.source == row["source"]
            assert explanation.score == pytest.approx(row["score"], rel=1e-3, abs=1e-5)
            assert total == pytest.approx(row["score"], rel=1e-3, abs=1e-4)

    def test_similar_items_leave_out_the_item(self, model: Model) -> None:
        items = model.similar("i0", n=ITEMS)["item"]
        assert items.n_unique() == len(items) == ITEMS - 1
        assert "i0" not in items

    def test_saving_changes_nothing(self, model: Model, tmp_path: Path) -> None:
        model.save(tmp_path / "saved.model")
        loaded = load_model(tmp_path / "saved.model", memory_map=True)
        assert loaded.spec == model.spec
        self.assert_same_answers(model, loaded)

    def test_row_order_and_threads_change_nothing(self, rows: pl.DataFrame) -> None:
        with threads(1):
            serial = self.train(rows.sample(fraction=1, shuffle=True, seed=1))
            Pipeline(serial).prepare()
        with threads(2):
            self.assert_same_answers(serial, self.train(rows))

    def test_a_second_fit_forgets_the_first(self, model: Model, rows: pl.DataFrame) -> None:
        refitted = self.train(rows.head(len(rows) // 2))
        refitted.recommend()
        refitted.predict("u1", "i1")
        self.assert_same_answers(model, refitted.fit(model.data))

    @pytest.mark.parametrize("count", [1, 3, 200])
    def test_tiny_data_with_equal_ratings(self, rows: pl.DataFrame, count: int) -> None:
        model = self.train(rows.head(count).with_columns(rating=4))
        assert model.predict(["u0", "u5"], ["i0", "i1"]).tolist() == [4, 4]
        assert model.recommend(["u0", "u5"], n=5)["score"].is_finite().sum() == 10
