import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data.histories import Histories
from likemind.experiments.lineup import auto_candidates
from likemind.kernels.lists.scores import dense_scores
from likemind.models import conformance
from likemind.pipeline.queries import Queries
from likemind.pipeline.request_histories import read_history

ITEMS, HOUR, START = 12, 3600, 1_700_000_000


def walks(repeats=0.2, users=80, basket=1):
    """Each step is mostly the item after the one before, and sometimes the same again."""
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        item, time = random.integers(ITEMS), START
        for step in range(random.integers(1, 15)):
            time += int(random.choice([60, HOUR, 200 * HOUR]))
            for _ in range(random.integers(1, basket + 1)):
                move = 0 if random.random() < repeats else random.choice([1, 1, 1, 5])
                item = (item + move) % ITEMS
                rows.append((user, int(item), time, 100 * user + step))
    frame = pl.DataFrame(rows, ["user", "item", "time", "basket"], orient="row")
    return frame if basket > 1 else frame.drop("basket")


def scores(model):
    users = np.arange(len(model.data.users), dtype=np.int32)
    return np.nan_to_num(dense_scores(model.score(Queries(model.data, users))), neginf=0)


def by_the_formula(frame, decay, window, gaps, symmetry, regularization):
    histories = []
    for rows in frame.partition_by("user"):
        steps = rows.partition_by("time")
        items = [np.bincount(each["item"], minlength=ITEMS) / len(each) ** 0.5 for each in steps]
        pauses = np.log1p(np.diff([each["time"][0] for each in steps]) / HOUR)
        histories.append((np.array(items), 1 + gaps * pauses))
    mean = np.concatenate([lengths for _, lengths in histories]).mean()
    s, t, latest = [], [], []
    for items, lengths in histories:
        clock = np.append(0, lengths.cumsum()) / mean
        back = np.subtract.outer(*[np.arange(len(clock))] * 2)
        fading = np.exp(-np.subtract.outer(clock, clock) / decay) * (back >= 0) * (back < window)
        *earlier, last = fading @ items
        s, t, latest = s + earlier, [*t, *items[1:]], [*latest, last]
    s, t, eye = np.array(s), np.array(t), np.eye(ITEMS)
    rate = (s * t).sum() / (s * s).sum()
    sides = s.T @ t + symmetry * (t.T @ s) * (1 - eye) + regularization * rate * eye
    return np.array(latest), s.T @ s + regularization * eye, sides


SETTINGS = {"decay": 1.5, "window": 4, "gaps": 0.7, "symmetry": 0.2, "regularization": 30}


@pytest.mark.parametrize("basket", [1, 3])
def test_scores_follow_the_formula(basket):
    frame = walks(basket=basket)
    latest, gram, sides = by_the_formula(frame, **SETTINGS)
    found = scores(lm.NextItem(**SETTINGS).fit(frame))
    assert np.allclose(found, latest @ np.linalg.solve(gram, sides), atol=1e-4)


def test_large_catalogues_get_the_best_weights_that_are_not_negative():
    from scipy.optimize import nnls

    _, gram, sides = by_the_formula(walks(), **SETTINGS)
    root = np.linalg.cholesky(gram)
    best = np.array([nnls(root.T, column)[0] for column in np.linalg.solve(root, sides).T]).T
    found = lm.NextItem(**SETTINGS, max_size=0).fit(walks()).weights.to_scipy().toarray()
    assert np.allclose(found, best, atol=0.02)
    for max_size in (0, ITEMS):
        assert lm.NextItem(k=3, max_size=max_size).fit(walks()).weights.lengths().max() == 3


def test_order_decides_and_a_new_event_counts_at_once():
    forward, backward = (lm.NextItem(decay=1, backward=way).fit(walks()) for way in (False, True))
    assert forward.recommend(history=[9, 2], n=1)["item"][0] == 3
    assert forward.recommend(history=[2, 9], n=1)["item"][0] == 10
    assert backward.recommend(history=[3], n=1)["item"][0] == 2
    assert forward.recommend([0], history=[7], n=1, repeats=True)["item"][0] == 8


def test_the_items_of_a_basket_have_no_order():
    frame = walks(basket=4)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    assert np.allclose(*(scores(lm.NextItem().fit(each)) for each in (frame, shuffled)), atol=1e-5)


def test_a_live_order_is_one_step_and_a_bare_history_keeps_its_order():
    model = lm.NextItem().fit(walks(basket=3))

    def both_ways(**more):
        return [
            model.explain(None, 3, history={"item": items, **more}).score
            for items in ([2, 9], [9, 2])
        ]

    assert np.ptp(both_ways(time=[START + 9] * 2)) < 1e-7
    # The service stamps the lines of one request a microsecond apart.
    assert np.ptp(both_ways(time=[START + 9, START + 9.000001])) < 1e-6
    assert np.ptp(both_ways(time=[START + 9, START + 10])) > 1e-3
    assert np.ptp(both_ways()) > 1e-3


def test_without_times_in_training_one_users_times_change_nobodys_weights():
    data = lm.Dataset.of(lm.Dataset(walks().drop("time")), ordered=True)
    model, users = lm.NextItem().fit(data), np.int32([-1, -1])
    bare, timed = (
        read_history(data, history).added_to(Queries(data, users[:1])).histories
        for history in ([2, 9], {"item": [2, 9], "time": [START, START + HOUR]})
    )
    batch = Queries(data, users, Histories.concatenate([bare, timed]))
    weights = model.inputs(batch).to_scipy().toarray()
    assert np.allclose(weights[:, [2, 9]], [np.exp(-1 / 3), 1], atol=1e-4)


def test_a_new_session_is_a_pause():
    rows = pl.DataFrame({"user": [1, 1, 2, 2], "item": [0, 1, 0, 1], "session": [*"aabc"]})
    data = lm.Dataset.of(lm.Dataset(rows), ordered=True)
    inputs = lm.NextItem(decay=1, gaps=2).fit(data).inputs(Queries(data, np.int32([0, 1])))
    lengths = np.array([1, 1 + 2 * np.log(2)]) / (1 + np.log(2))
    assert np.allclose(inputs.to_scipy().toarray()[:, 0], np.exp(-lengths), atol=1e-4)


@pytest.mark.parametrize(("repeats", "is_first"), [(0.7, True), (0.0, False)])
def test_an_item_that_nobody_repeated_gets_the_common_repeat_rate(repeats, is_first):
    rare = pl.DataFrame({"user": 999, "item": [50, 3], "time": [START, START + 1]})
    model = lm.NextItem().fit(pl.concat([walks(repeats), rare], how="vertical_relaxed"))
    assert (model.explain(None, 50, history=[50]).score > 0.2) == is_first


def test_an_explanation_names_the_items():
    titles = {"item": list(range(ITEMS)), "title": [f"Part {code}" for code in range(ITEMS)]}
    model = lm.NextItem().fit(lm.Dataset(walks(), items=titles))
    reasons = [part.reason for part in model.explain(None, 3, history=[1, 2, 1, 2]).parts]
    assert reasons == ["Part 2 is in the history", "Part 1 is in the history"]


def test_it_needs_an_order_and_is_tried_where_there_is_one():
    unordered = lm.Dataset(walks().drop("time"))
    with pytest.raises(lm.LikemindError, match="next-item needs time or order"):
        lm.NextItem().fit(unordered)
    assert "next-item" in auto_candidates("list", lm.Dataset(walks()))


def test_locality_follows_an_order_without_times_or_says_that_there_is_none():
    random = np.random.default_rng(0)
    items = np.concatenate([random.permutation(40)[:35] for _ in range(30)])
    frame = pl.DataFrame({"user": np.arange(30).repeat(35), "item": items})
    timed, ordered, plain = (
        lm.EASE(locality=0.5).fit(each)
        for each in (
            frame.with_columns(time=START + pl.int_range(pl.len())),
            lm.Dataset.of(lm.Dataset(frame), ordered=True),
            frame,
        )
    )
    assert np.array_equal(scores(timed), scores(ordered))
    assert not np.allclose(scores(timed), scores(plain), atol=1e-3)
    assert not ordered.notes
    assert "locality had no effect" in plain.notes[0]


class TestSparse(conformance.Conformance):
    spec = "next-item:max_size=0,backward=true,k=20"
