from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data.demo import planted_interests
from likemind.profiles.analyzer import GroupSettings, form_groups
from likemind.profiles.behaviour import Behaviour
from likemind.profiles.extractor import Interests, ProfileExtractor, ProfileSettings
from likemind.profiles.labels import earlier_rows
from likemind.profiles.rules import Condition, Rule

ITEMS = pl.DataFrame(
    {"item": range(40), "category": ["horror"] * 10 + ["poetry"] * 10 + ["travel"] * 20}
)


@pytest.fixture(scope="module")
def readers():
    """User u has u % 6 horror books, and four on travel."""
    pairs = [(user, item) for user in range(60) for item in (*range(user % 6), *range(20, 24))]
    return lm.Dataset(pl.DataFrame(pairs, ["user", "item"], orient="row"), items=ITEMS)


def learn(data, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    return ProfileExtractor.learn(data, ProfileSettings(labels=str(tmp_path / "labels.csv")))


def test_features_are_counts_and_percentages():
    items = pl.DataFrame({"item": ["a", "b", "c"], "category": [["x", "y"], ["x"], None]})
    rows = [
        ("a", "view", None),
        ("a", "view", None),
        ("a", "purchase", 5),
        ("b", "view", 3),
        ("c", "view", 4),
    ]
    frame = pl.DataFrame(rows, ["item", "event", "rating"], orient="row").with_columns(user=1)
    data = lm.Dataset(frame, items=items).with_implicit_ratings()
    behaviour = Behaviour.of(data, ("x", "y"))
    features = behaviour.features(data, data.rows, 2)
    assert dict(zip((c.name for c in behaviour.columns("y")), features[1, :, 0], strict=True)) == {
        "% of items in y": 33,
        "items in y": 1,
        "% of purchase events in y": 100,
        "purchase events in y": 1,
        "% of view events in y": 50,
        "view events in y": 2,
        "rating of y less own mean": 1,
    }
    assert features[0, :, 0].tolist() == [67, 2, 100, 1, 75, 3, 0]
    assert not features[:, :, 1].any()


def test_a_history_is_cut_by_time_and_then_by_lot():
    random = np.random.default_rng(0)
    starts = np.cumsum([0, *range(2, 40)], dtype=np.uint32)
    times, draws = random.integers(4, size=starts[-1]) * 1.0, random.random(starts[-1], np.float32)
    is_earlier = earlier_rows(np.arange(38).repeat(np.diff(starts)), times, draws, 0.6)
    for first, end in pairwise(starts.tolist()):
        order = np.lexsort((draws[first:end], times[first:end]))
        assert set(np.flatnonzero(is_earlier[first:end])) == set(order[: int(len(order) * 0.6)])


def test_rules_recover_the_planted_interests():
    data = lm.load("demo")
    extractor = ProfileExtractor.learn(data)
    found = {(p.user, each.category) for p in extractor.profiles(data) for each in p.interests}
    planted = set(planted_interests().iter_rows())
    assert len(found & planted) > 0.85 * max(len(found), len(planted))
    assert all(
        each.quality.accuracy > each.quality.majority_accuracy for each in extractor.rule_sets
    )


def test_labels_do_not_come_from_the_features():
    """Where choices are random, rules that saw their own labels would still look good."""
    random = np.random.default_rng(0)
    pairs = {"user": np.arange(2000).repeat(20), "item": random.integers(4000, size=40_000)}
    items = pl.DataFrame({"item": range(4000), "category": ["a", "b", "c", "d"] * 1000})
    for rule_set in ProfileExtractor.learn(lm.Dataset(pairs, items=items)).rule_sets:
        assert rule_set.quality.accuracy < rule_set.quality.majority_accuracy + 0.03
        assert len(rule_set.rules.rules) < 8


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("user,category,interested", lambda u, likes: f"{u},Horror,{'yes' if likes else 'no'}"),
        ("customer_id;horror", lambda u, likes: f"{u};{int(likes)}"),
        ("user,category", lambda u, likes: f"{u},{'horror' if likes else ''}"),
    ],
)
def test_an_experts_labels_for_some_classify_everyone(readers, tmp_path, header, line):
    lines = [line(user, user % 6 >= 3) for user in (*range(24), 999)]
    extractor = learn(readers, tmp_path, "\n".join([header, *lines]))
    assert extractor.classify(readers).interested[:, 0].tolist() == [u % 6 >= 3 for u in range(60)]
    assert extractor.rule_sets[0].reason(1) == "rule 2: % of items in horror is above 33"
    assert extractor.rule_sets[0].quality == (6, 1, 1, 1, 0.5, 0.5)
    assert "Ignored 1 user in labels.csv without interactions in the data: 999." in extractor.notes
    assert "No rules for the categories that are unlabelled: travel." in extractor.notes


def test_a_category_with_one_class_is_reported(readers, tmp_path):
    extractor = learn(readers, tmp_path, "user,poetry,travel\n1,no,yes\n2,no,yes\n3,,yes")
    assert extractor.classify(readers).interested.sum(axis=0).tolist() == [0, 60]
    assert extractor.notes[-2].startswith("No labelled user is interested in poetry")
    assert extractor.notes[-1].startswith("Every labelled user is interested in travel")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,category\n1,horor", "Unknown category 'horor'. Did you mean 'horror'"),
        ("user,category\n777,horror", "None of the users"),
        ("user,horror\n1,yes\n2,perhaps", "line 3, column 'horror': 'perhaps' is neither"),
        ("user,horror\n1,yes\n1,no", "both yes and no for user 1"),
        ("user,age\n1,0", "Unknown category 'age'"),
        ("user,horror\n1,", "has no labels"),
    ],
)
def test_a_wrong_label_file_names_its_fault(readers, tmp_path, text, message):
    with pytest.raises(lm.LikemindError, match=message):
        learn(readers, tmp_path, text)


def test_what_is_absent_is_named(readers):
    with pytest.raises(lm.LikemindError, match="no label file"):
        ProfileExtractor.learn(readers, ProfileSettings(labels="absent.csv"))
    with pytest.raises(lm.LikemindError, match="item categories"):
        ProfileExtractor.learn(lm.Dataset({"user": [1], "item": [2]}))
    with pytest.raises(lm.LikemindError, match="no user 'nobody'"):
        list(ProfileExtractor.learn(readers).profiles(readers, ["1", "nobody"]))


def test_only_the_most_chosen_categories_get_rules(readers):
    extractor = ProfileExtractor.learn(readers, ProfileSettings(most_categories=1))
    assert extractor.categories == ("travel",)
    assert extractor.notes[0].endswith("outside the 1 most chosen: horror.")


@pytest.mark.parametrize(
    ("settings", "members", "searched"),
    [
        ({}, ["bc*", "c*", "*", "a*"], ["bc", "c", "*", "a*"]),
        ({"most_groups": 3}, ["abc*", "c*", "*", "a*"], ["abc", "c", "*", "a"]),
        ({"most_groups": 3, "enough": 2}, ["abc*", "c*", "*", "a*"], ["c", "c", "*", "a"]),
        ({"ungrouped": "likeliest"}, ["bc*", "c*", "a*", "a*"], ["bc", "c", "a", "a"]),
    ],
)
def test_users_in_several_groups_or_in_none(settings, members, searched):
    probabilities = np.array([[0.6, 0.7, 0.9], [0, 0, 0.8], [0.4, 0.1, 0], [0.9, 0, 0]])
    found = Interests(probabilities > 0.5, probabilities, None)
    groups = form_groups(found, GroupSettings(**settings))
    names = np.array([*"abc*"])
    assert [["".join(names[row]) for row in mask] for mask in groups] == [members, searched]


def test_rules_that_do_not_beat_the_majority_assign_no_interest():
    random = np.random.default_rng(0)
    pairs = {"user": np.arange(400).repeat(20), "item": random.integers(40, size=8000)}
    data = lm.Dataset(pairs, items=ITEMS)
    checked, as_published = (
        ProfileExtractor.learn(data, ProfileSettings(validated=validated, min_leaf=2))
        for validated in (True, False)
    )
    weak = [each.quality.accuracy <= each.quality.majority_accuracy for each in checked.rule_sets]
    assert as_published.classify(data).interested[:, weak].any()
    found = checked.classify(data)
    assert not found.interested[:, weak].any()
    assert not found.probabilities[:, weak].any()
    assert "do not beat the majority" in " ".join(checked.notes)


def test_an_interest_shows_the_users_own_value(readers, tmp_path):
    lines = [f"{user},{int(user % 6 >= 3)}" for user in range(24)]
    extractor = learn(readers, tmp_path, "\n".join(["user,horror", *lines]))
    [interest] = next(extractor.profiles(readers, [4])).interests
    assert interest.rule == "rule 2: % of items in horror is above 33 (theirs: 50)"


def test_rules_print_plain_numbers():
    conditions = Condition("a", "<=", -0.0, 0), Condition("b", ">", 0.00001, 0)
    assert str(Rule(conditions, "yes", (1234567.0, 20000.0))) == (
        "If a is at most 0 and b is above 0.00001: yes (1,254,567 covered, 20,000 wrong)"
    )


def test_impressions_and_returned_items_are_no_interest(readers, tmp_path):
    rows = readers.to_frame().with_columns(event=pl.lit("purchase"), time=1e9)
    horror = pl.DataFrame({"item": range(8)}).with_columns(time=1e9)
    shown = horror.with_columns(user=0, event=pl.lit("impression"))
    returned = horror.with_columns(user=5, event=pl.lit("return"), time=1e9 + 60)
    data = lm.Dataset(pl.concat([rows, shown, returned], how="diagonal_relaxed"), items=ITEMS)
    lines = [f"{user},{int(user % 6 >= 3)}" for user in range(6, 30)]
    found = learn(data, tmp_path, "\n".join(["user,horror", *lines])).classify(data)
    assert found.interested[[0, 4, 5], 0].tolist() == [False, True, False]


def test_the_latest_interactions_of_one_moment_go_by_their_order():
    rows = {"user": [1] * 3, "item": ["a", "c", "b"]}
    data = lm.Dataset(rows, items={"item": ["a", "b", "c"], "category": ["x", "x", "y"]})
    (profile,) = ProfileExtractor.learn(data).profiles(data, latest=2)
    assert [each["item"] for each in profile.interactions] == ["b", "c"]
