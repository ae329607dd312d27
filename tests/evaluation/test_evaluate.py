import time

import numpy as np
import polars as pl
import pytest
from numba.core.compiler_lock import global_compiler_lock

import likemind as lm
from likemind.data.sharing import SharedWork
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold, Relevance
from likemind.evaluation.protocol import choose_protocol


def dataset(rows, *more_columns, **options):
    return lm.Dataset(pl.DataFrame(rows, ["user", "item", *more_columns], orient="row"), **options)


def relevant(fold):
    """Each list's relevant items, by their ids."""
    test, ids = fold.list_test, fold.train.items.ids
    every_item = np.tile(np.arange(len(ids), dtype=np.int32), (len(test.queries), 1))
    return [ids.filter(hits).to_list() for hits in test.hits(every_item)]


def test_a_user_without_test_items_is_skipped_and_reported():
    train = dataset([("u", "a"), ("v", "a"), ("v", "b")])
    results = lm.benchmark(train, "popular", test=dataset([("u", "b")]), metrics="ndcg@10")
    assert results.table.filter(model="popular")["ndcg@10"].item() == 1
    assert results.skipped_users == 1


def test_a_constant_scorer_hits_at_the_rate_of_chance():
    random = np.random.default_rng(0)
    train = dataset([("other", item, 3) for item in range(100)], "rating")
    test = dataset(
        [(f"u{user}", int(item)) for user, item in enumerate(random.integers(100, size=3000))]
    )
    hit_rate = evaluate(lm.Mean(), Fold(train, test), ["hit@10"]).value("hit@10")
    assert hit_rate == pytest.approx(0.1, abs=0.02)


def test_unknown_users_and_items_count_and_show_as_fallbacks():
    train = dataset([("u", "a", 2), ("u", "b", 4), ("v", "a", 3)], "rating")
    test = dataset([("v", "b", 5), ("new", "a", 5), ("newer", "b", 5), ("u", "z", 5)], "rating")
    result = evaluate(lm.Bias(), Fold(train, test), ["mae", "hit@1"])
    assert result.measurements["mae"].weights.tolist() == [1, 1, 1, 1]
    assert result.costs["rating_fallbacks"] == 3 / 4
    assert result.value("hit@1") == 2 / 4
    assert result.costs["list_fallbacks"] == 2 / 3


@pytest.mark.parametrize(
    ("repeats", "wanted", "listed"), [(True, ["a", "c"], 3), (False, ["c"], 1)]
)
def test_repeats_hold_for_the_lists_and_the_truth_alike(repeats, wanted, listed):
    train = dataset([("u", "a"), ("u", "b"), ("v", "c")])
    fold = Fold(train, dataset([("u", "a"), ("u", "c")]), Relevance(repeats=repeats))
    result = evaluate(lm.Popular(), fold, ["recall@10"])
    assert relevant(fold) == [wanted]
    assert (result.lists.items >= 0).sum() == listed
    assert result.value("recall@10") == 1


def test_a_log_of_repeats_is_judged_as_buy_again_and_says_so():
    rows = [(u, (u + day % 3) % 9, 1e9 + day * 86_400) for u in range(20) for day in range(20)]
    log = dataset(rows, "time")
    results = lm.benchmark(log, "popular")
    assert (results.split, results.repeats) == ("time", True)
    assert any("buy again" in note for note in results.protocol)
    assert not choose_protocol(log, "kfold").relevance.repeats


def test_relevance_in_a_mixed_log():
    rows = [
        ("u", "viewed", "view", None),
        ("u", "liked", "rating", 5),
        ("u", "disliked", "purchase", None),
        ("u", "disliked", "rating", 1),
        ("u", "returned", "view", None),
        ("u", "returned", "cart", None),
        ("u", "returned", "purchase", None),
        ("u", "returned", "return", None),
        ("u", "bought", "purchase", None),
        ("u", "shown", "impression", None),
        ("u", "unwanted", "purchase", None),
        ("u", "unwanted", "dislike", None),
    ]
    test = dataset(rows, "event", "rating")
    train = dataset([("v", *row[1:]) for row in rows], "event", "rating")
    fold = Fold(train, test, Relevance(threshold=3.5))
    assert set(relevant(fold)[0]) == {"viewed", "liked", "bought"}
    assert sorted(fold.rating_test.ratings) == [1, 5]
    assert relevant(Fold(train, test, Relevance(3.5, events=("purchase",)))) == [["bought"]]


def test_an_item_that_was_only_shown_in_training_can_still_be_discovered():
    train = dataset([("u", "a", "view"), ("u", "b", "impression"), ("v", "b", "view")], "event")
    fold = Fold(train, dataset([("u", "a", "view"), ("u", "b", "view")], "event"))
    assert relevant(fold) == [["b"]]
    assert evaluate(lm.Popular(), fold, ["hit@1"]).value("hit@1") == 1


def test_a_folded_in_dislike_keeps_its_meaning_where_training_had_none():
    train = dataset([("v", "a", "view"), ("w", "a", "view"), ("w", "b", "view")], "event")
    both = dataset([("u", "a", "dislike"), ("u", "b", "view")], "event")
    before, test = (lm.Dataset.of(both, rows=both.rows.take(np.array([at]))) for at in (0, 1))
    fold = Fold(train, test, Relevance(repeats=True), fold_in=before)
    assert evaluate(lm.Popular(), fold, ["hit@1"]).value("hit@1") == 1


def test_test_contexts_use_the_training_codes_and_new_ones_are_missing():
    columns = "rating", "mood"
    train = dataset([("u", "a", 1, "sad"), ("v", "b", 5, "tired")], *columns, context=["mood"])
    rows = [
        ("u", "b", 5, "tired"),
        ("v", "a", 4, "angry"),
        ("w", "a", 4, "sad"),
        ("w", "b", 4, "tired"),
    ]
    test = dataset(rows, *columns, context=["mood"])
    sad, tired = (train.context["mood"].index(mood) for mood in ("sad", "tired"))

    fold = Fold(train, test)
    assert fold.rating_test.pairs.context[:, 0].tolist() == [tired, -1, sad, tired]
    assert fold.list_test.queries.context[:, 0].tolist() == [tired, -1, -1]
    fold = Fold(train, test, Relevance(lists_per="context"))
    assert fold.list_test.queries.context[:, 0].tolist() == [tired, -1, sad, tired]
    assert relevant(fold) == [["b"], ["a"], ["a"], ["b"]]
    # Two lists of one user weigh as two, and are tested as one person's.
    assert evaluate(lm.Popular(), fold, ["hit@1"]).measurements["hit@1"].weights.tolist() == [
        1,
        1,
        2,
    ]


@pytest.fixture(scope="module")
def shop():
    return lm.load("demo:rows=8k,users=150,items=120")


def test_held_out_users_are_served_from_the_history_that_they_show(shop):
    fold = choose_protocol(shop, "users").fold(shop)
    model = lm.ItemKNN()
    result = evaluate(model, fold, ["ndcg@5"])
    assert not fold.train.has_history[fold.queries.users].any()
    user = fold.test.users.ids[int(fold.users[fold.list_test.owners[0]])]
    history = fold.fold_in.to_frame().filter(user=user).select("item", "event", "rating", "time")
    expected = model.recommend(history=history, n=5)["item"]
    assert fold.train.items.ids.gather(result.lists.items[0]).to_list() == expected.to_list()


def test_the_next_basket_is_asked_for_at_its_own_time(shop):
    fold = choose_protocol(shop, "last").fold(shop)
    test, rows = fold.list_test, fold.test.rows
    firsts = [rows.time[rows.user == user].min() for user in fold.users[test.owners]]
    assert test.queries.time.tolist() == firsts


def test_a_sample_of_users_is_judged_as_in_the_whole(shop):
    whole, sample = (choose_protocol(shop, test_users=most).fold(shop) for most in (None, 30))
    totals = [
        evaluate(lm.ItemKNN(), fold, ["ndcg@10"]).measurements["ndcg@10"].totals
        for fold in (whole, sample)
    ]
    assert len(sample.users) == 30
    assert totals[1].tolist() == totals[0][np.isin(whole.users, sample.users)].tolist()


@pytest.mark.parametrize("spec", ["frequentist", "upe2", "content", "recurrent"])
def test_other_test_rows_leave_the_clusters_profiles_and_scaling_as_they_were(shop, spec):
    frame, items = shop.to_frame(), shop.items.attributes.with_columns(item=shop.items.ids)
    cut = frame["time"].sort()[6000]
    others = frame.filter(pl.col("time") >= cut).with_columns(
        pl.col("user").reverse(),
        pl.col("item") + "-new",
        pl.col("rating") * 2,
        companion=pl.lit("a dog"),
    )
    saved = []
    for rows in (frame, pl.concat([frame.filter(pl.col("time") < cut), others[:-500]])):
        data = lm.Dataset(rows, items=items, context=list(shop.context))
        protocol = choose_protocol(data, f"time:cut={cut.timestamp()}")
        model = lm.model(spec).fit(protocol.fold(data).train)
        saved.append((protocol, model.data.scale, model.overview(), model.recommend().rows()))
    assert saved[0] == saved[1]


def test_implicit_ratings_are_inferred_on_each_side_alone():
    rows = [("u", "a", "purchase", 1e9), ("u", "a", "view", 2e9), ("v", "a", "view", 1e9)]
    data = dataset(rows, "event", "time").with_implicit_ratings()
    fold = choose_protocol(data, "time:cut=2020-01-01").fold(data)
    bought, viewed = fold.train.rows.rating
    assert bought > viewed
    assert fold.rating_test.ratings.tolist() == [viewed]


def test_separate_test_events_get_ratings_as_the_training_events_did():
    train = dataset([("u", "a", "purchase"), ("v", "b", "view")], "event").with_implicit_ratings()
    test = pl.DataFrame({"user": ["u"], "item": ["b"], "event": ["view"]})
    bought, viewed = train.rows.rating
    table = lm.benchmark(train, "mean", test=test, metrics="mae").table
    assert table.filter(model="mean")["mae"].item() == pytest.approx((bought - viewed) / 2)


def test_compiling_is_not_timed(shop):
    class Compiling(lm.Popular):
        def learn(self, data):
            with global_compiler_lock:
                time.sleep(0.5)

    started = time.perf_counter()
    costs = evaluate(Compiling(), choose_protocol(shop).fold(shop), ["rmse"]).costs
    assert costs["fit_seconds"] <= time.perf_counter() - started - 0.5


def test_shared_work_is_added_to_the_time(shop):
    class Borrower(lm.Popular):
        def learn(self, data):
            data.shared_work.borrowed_seconds += 100

    fold = choose_protocol(shop).fold(shop)
    fold.train.shared_work = SharedWork()
    assert evaluate(Borrower(), fold, ["rmse"]).costs["fit_seconds"] >= 100
