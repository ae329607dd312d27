from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.ensembles.ranker.features import FirstStage
from likemind.ensembles.ranker.kernels import PAIR_COLUMNS
from likemind.ensembles.ranker.model import RankerSettings, Training
from likemind.ensembles.ranker.replays import Replays
from likemind.ensembles.ranker.statistics import ItemStatistics
from likemind.ensembles.ranker.trees import Examples, Trees
from likemind.ensembles.validation import Fits
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol
from likemind.pipeline.queries import Queries

DAY, START = 86_400, 1_700_006_400
SHOP = "demo:rows=12k,users=700,items=200"


@pytest.fixture(scope="module")
def shop():
    return lm.load(SHOP)


@pytest.fixture(scope="module")
def auto(shop):
    return lm.Auto(goal="lists", ranker=True).fit(shop)


def walks(users=1500, items=120, length=8, jumps=(1, 7)):
    """Users walk along a ring of items, each by a stride of their own."""
    random = np.random.default_rng(0)
    strides = random.choice(jumps, (users, 1)) + (random.random((users, length)) < 0.1)
    visited = (random.integers(items, size=(users, 1)) + strides.cumsum(axis=1)) % items
    times = START + random.integers(200 * DAY, size=(users, 1)) + 60 * np.arange(length)
    user = np.arange(users).repeat(length)
    return pl.DataFrame({"user": user, "item": visited.ravel(), "time": times.ravel()})


def columns_of(data, users, items, by_step=True, time=None):
    stage = FirstStage([lm.EASE().fit(data)], ItemStatistics(data, DAY), True, by_step)
    queries = Queries(data, data.users.codes(users), time=time)
    return stage.score(queries).columns(np.tile(data.items.codes(items), (len(users), 1)))


def test_trees_learn_an_interaction_and_their_parts_add_up():
    random = np.random.default_rng(0)
    features = random.normal(size=(1500, 20, 3)).astype(np.float32)
    truth = 3 * np.sign(features[..., 0] - 0.3) * np.sign(features[..., 1] + 0.3)
    chosen = (truth + random.gumbel(size=truth.shape)).argmax(axis=1)
    table, gains = features.reshape(-1, 3), np.eye(20, dtype=np.float32)[chosen].ravel()
    examples = Examples(table, gains, np.zeros_like(gains), np.full(1500, 20, np.int32))
    linear, boosted = (Trees.fit(examples, count, 0) for count in (0, 40))
    fits = [
        np.corrcoef(each.predict(table.T.copy()), truth.ravel())[0, 1] for each in (linear, boosted)
    ]
    assert fits[0] < 0.4 < 0.85 < fits[1]
    parts = boosted.contributions(table[:300])
    np.testing.assert_allclose(parts.sum(axis=1), boosted.predict(table[:300].T.copy()), atol=1e-4)
    assert np.abs(parts[:, 2]).mean() < 0.3 * np.abs(parts[:, 0]).mean()


def test_the_users_own_use_is_counted_by_visit():
    days = np.array([0, 10, 10.1, 20, 23, 30])
    rows = {"user": ["u"] * 6, "item": [*"aaaabc"], "time": START + (days * DAY).astype(int)}
    data = lm.Dataset(rows)
    stage = FirstStage([], ItemStatistics(data, DAY), True, False)
    pairs = stage.score(Queries(data, np.zeros(1, np.int32))).pairs
    found = dict(zip(PAIR_COLUMNS, pairs[0].tolist(), strict=True))
    assert [found[name] for name in PAIR_COLUMNS[:6]] == [3, 2, 2, 4, 10, 30]
    assert found["weight in the last 10 days"] == pytest.approx(np.exp([-1, -2, -3]).sum(), 0.01)


def test_sales_count_only_what_came_before_the_request():
    frame, moment = walks(300), np.array([START + 100.0 * DAY])
    later = pl.col("time") >= moment[0]
    changed = frame.with_columns(item=pl.when(later).then(5).otherwise("item"))
    items = np.arange(120, dtype=np.int32)[None]
    first, second = (
        ItemStatistics(lm.Dataset(each), DAY).sales(items, moment) for each in (frame, changed)
    )
    assert first["share of the last 7 days"].std() > 0
    np.testing.assert_equal(first, second)


def test_no_feature_reads_an_items_id():
    frame, names = walks(300), np.random.default_rng(1).permutation(120)
    renamed = frame.with_columns(item=pl.Series(names[frame["item"].to_numpy()]))
    first = columns_of(lm.Dataset(frame), range(20), range(120))
    second = columns_of(lm.Dataset(renamed), range(20), names)
    assert len(first) > 40
    for name, column in first.items():
        assert np.isclose(column, second[name], atol=0.02).mean() > 0.995, name


def test_changing_rows_after_a_cut_changes_no_feature_member_or_tree(shop):
    """Both for the cut of a test, and for that of each replay inside the training rows."""
    cut = int(np.quantile(shop.rows.time, 0.8))

    def scrambled(moment):
        items = np.where(shop.rows.time >= moment, shop.rows.item[::-1], shop.rows.item)
        return lm.Dataset.of(shop, rows=replace(shop.rows, item=items).sorted())

    def training(data):
        protocol = choose_protocol(data, f"time:cut={cut}", repeats=True)
        return Training([lm.EASE()], Replays.of(data, protocol, 3), Fits(), RankerSettings(trees=5))

    def features(training):
        train = training.replays.folds[0].train
        candidates = training.first_stage(train).score(Queries(train, np.arange(200, dtype="i")))
        return candidates.features(candidates.pool(), training.features)

    plain, changed = training(shop), training(scrambled(cut))
    assert not np.array_equal(plain.examples[0].gains, changed.examples[0].gains)
    np.testing.assert_array_equal(features(plain), features(changed))
    np.testing.assert_equal(plain.examples[1:], changed.examples[1:])

    def fitted(data):
        train = choose_protocol(data, f"time:cut={cut}").fold(data).train
        model = lm.Ranker(models=("ease",), trees=5).fit(train)
        return vars(model.second_stage.trees), model.members[0].dense_weights

    np.testing.assert_equal(fitted(shop), fitted(scrambled(cut)))
    with pytest.raises(AssertionError):
        np.testing.assert_equal(fitted(shop), fitted(scrambled(cut - 10 * DAY)))


@pytest.mark.parametrize("split", ["last:validation=true", "sessions"])
def test_it_beats_its_member_on_the_next_item_and_hears_a_live_event(split):
    data = lm.Dataset(walks())
    protocol = choose_protocol(data, split, test_users=300)
    fold, model = protocol.fold(data), lm.Ranker(models=("ease",), trees=20)
    model.follow(protocol, [], fold.validation)
    ours, theirs = (evaluate(each, fold, ["hit@1"]).value("hit@1") for each in (model, lm.EASE()))
    assert ours > max(theirs + 0.2, 0.7)
    firsts = [model.recommend(history=h, n=1)["item"][0] for h in ([10, 17, 24], [10, 17, 24, 31])]
    assert firsts == [31, 38]
    reasons = [part.reason for part in model.explain(None, 31, history=[10, 17, 24]).parts]
    assert "what others chose after 24, in similar histories" in reasons


def test_long_histories_are_replayed_step_by_step():
    data = lm.Dataset(walks(users=20, length=30, jumps=(1,)))
    folds = Replays.of(data, choose_protocol(data, "last:by=row"), 1).folds
    assert len(folds) == 3
    assert len(folds[0].train) == 20 * 27
    events = data.sequences.items.reshape(20, 30)
    for back, fold in enumerate(folds, 1):
        targets = fold.list_test.truth.test_items
        assert targets.tolist() == events[:, -back].tolist()
        assert fold.list_test.queries.sequences.times.max() < data.rows.time.max()
        assert np.diff(fold.list_test.queries.sequences.indptr).max() == 30 - back


def test_one_auto_chooses_apart_for_repeats_and_for_new_items(auto, tmp_path):
    new = auto.for_lists(repeats=False)
    assert (auto.tags.repeats, new.tags.repeats) == (True, False)
    assert sum("a ranker reaches" in note for note in auto.notes) == 2
    auto.save(tmp_path / "auto.model")
    for model in (auto, lm.load_model(tmp_path / "auto.model")):
        assert model.recommend(repeats=False).equals(new.recommend(repeats=False))


def test_the_overview_says_which_signals_mattered(shop):
    model = lm.Ranker(models=("item-knn",), trees=5).fit(shop)
    signals = {each["name"]: each["share"] for each in model.overview()["signals"]}
    assert sum(signals.values()) == pytest.approx(1)
    assert signals["the user's own use"] > signals["the user"]
    user, item = shop.to_frame().row(0)[:2]
    assert any("the user had it" in part.reason for part in model.explain(user, item).parts)


def test_new_users_get_recent_popularity_where_fashions_change():
    day = np.arange(4000) // 20
    item = np.where(day < 130, np.arange(4000) % 13, 20 + np.arange(4000) % 17)
    rows = {"user": np.arange(4000) // 3, "item": item, "time": START + day * DAY}
    model = lm.Auto(goal="lists", split="time", trials=0).fit(rows)
    assert model.recommend(["new"])["item"].min() >= 20
    assert lm.Popular().fit(rows).recommend(["new"])["item"].max() < 20
