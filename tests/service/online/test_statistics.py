"""Simulated tests, with a look after every batch. Users are drawn as counts in bins."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from likemind.service.online import statistics
from likemind.service.online.assignment import hashed, team_draft

TESTS, LOOKS = 1000, 30
_EDGES = np.linspace(-2, 5, 22)


def revenue(buying, size=1.0):
    """Lognormal orders: one in 10,000 is over 250 times the median."""
    chances = np.diff(stats.norm.cdf(_EDGES - np.log(size) / 1.5))
    values = np.exp(1.5 * (_EDGES[1:] + _EDGES[:-1]) / 2)
    return np.append(0, 30 * values), np.append(1 - buying, buying * chances / chances.sum())


def clicks(mean):
    chances = stats.nbinom.pmf(np.arange(20), 1, 1 / (1 + mean))
    return np.arange(20.0), chances / chances.sum()


def rare(chance):
    return np.array([0.0, 1.0]), np.array([1 - chance, chance])


def simulated(variants, batch):
    chances = np.array([each[1] for each in variants])
    drawn = np.random.default_rng(0).multinomial(batch, chances, (TESTS, LOOKS, len(variants)))
    values = variants[0][0]
    return statistics.compare(values, np.zeros_like(values), drawn.cumsum(1).astype(float))


@pytest.mark.parametrize(
    ("variants", "batch"),
    [
        ([clicks(0.5)] * 2, 300),
        ([clicks(0.5)] * 4, 3000),
        ([revenue(0.05)] * 2, 2000),
        ([revenue(0.05)] * 2, [500, 9500]),
        ([rare(0.001)] * 2, 2000),
        ([rare(0.002)] * 2, [500, 9500]),
    ],
)
def test_at_most_5_percent_of_a_a_tests_ever_find_a_difference(variants, batch):
    assert simulated(variants, batch).beats.any((1, 2, 3)).mean() <= 0.05


@pytest.mark.parametrize(
    ("variants", "batch"),
    [
        ([clicks(0.5), clicks(0.6)], 500),
        ([revenue(0.05), revenue(0.06)], 10_000),
        ([revenue(0.05), revenue(0.05, 1.2)], 10_000),
        ([rare(0.002), rare(0.0024)], 50_000),
    ],
)
def test_intervals_cover_a_planted_lift_at_every_look_and_find_it(variants, batch):
    (values, control), (_, other) = variants
    found, lift = simulated(variants, batch), values @ other / (values @ control) - 1
    assert ((found.low[..., 1] <= lift) & (lift <= found.high[..., 1])).all(1).mean() >= 0.95
    assert found.beats[:, -1, 1, 0].mean() > 0.9
    assert (found.beats[..., 1, 0] == (found.low[..., 1] > 0)).all()


def test_returning_users_keep_the_level_and_their_past_narrows_the_interval():
    random = np.random.default_rng(1)
    rates = random.gamma(0.7, 1, (TESTS, 2, 200))
    past, so_far = np.minimum(random.poisson(3 * rates), 11), np.zeros(rates.shape, int)
    outcome, earlier = map(np.float64, np.divmod(np.arange(30 * 12), 12))
    rows, ever = np.arange(2 * TESTS).reshape(TESTS, 2, 1) * 360, np.zeros(TESTS, bool)
    for _ in range(10):
        so_far = np.minimum(so_far + random.poisson(0.3 * rates), 29)
        users = np.bincount((rows + so_far * 12 + past).ravel(), minlength=720 * TESTS)
        users = users.reshape(TESTS, 2, 360).astype(float)
        ever |= (found := statistics.compare(outcome, earlier, users)).beats.any((1, 2))
    assert ever.mean() <= 0.05
    plain = statistics.compare(outcome, 0 * earlier, users)
    assert found.errors[:, 1, 0].mean() < 0.75 * plain.errors[:, 1, 0].mean()


def test_one_huge_order_does_not_turn_the_verdict():
    users = np.array([[4500.0, 500, 1], [4300, 700, 0]])
    assert statistics.compare(np.array([0, 20, 1e6]), np.zeros(3), users).beats[1, 0]


def test_the_estimate_of_traffic_gives_the_stated_power():
    found = simulated([rare(0.1), rare(0.12)], 500)
    growth = statistics.growth_needed(found.errors[:, 0, 1, 0].mean(), 0.02 / 0.11, 0.05)
    assert 0.7 < found.beats[:, round(growth) - 1, 1, 0].mean() < 0.9


def test_votes_and_sample_ratios_can_be_checked_after_every_batch():
    def drawn(share):
        return np.random.default_rng(2).multinomial(50, [1 - share, share], (TESTS, 100)).cumsum(1)

    assert statistics.preference_shown(drawn(0.5)).any(1).mean() <= 0.05
    assert statistics.preference_shown(drawn(0.55))[:, -1].mean() > 0.95
    assert statistics.sample_ratio_mismatch(drawn(0.1), [0.9, 0.1]).any(1).mean() <= 0.003
    assert statistics.sample_ratio_mismatch(drawn(0.15), [0.9, 0.1])[:, -1].all()
    intervals = [statistics.preference_interval(*votes) for votes in drawn(0.6)[:100, 5]]
    assert np.mean([low < 0.6 < high < low + 0.25 for low, high in intervals]) >= 0.95


def test_a_draft_favours_neither_team_at_any_place():
    drafts = [team_draft("sabcd", "sbxay", str(seed)) for seed in range(1000)]
    assert all(sorted(each) == sorted("sabcdxy") and each["s"] == "-" for each in drafts)
    for place in range(1, 7):
        assert 440 < sum(list(each.values())[place] == "0" for each in drafts) < 560


def test_hashing_follows_the_shares_and_differs_between_experiments():
    pairs = Counter(
        (hashed("x", f"u{n}", [9, 1]), hashed("y", f"u{n}", [1, 1])) for n in range(8000)
    )
    seen = [pairs[key] for key in sorted(pairs)]
    assert stats.chisquare(seen, [3600, 3600, 400, 400]).pvalue > 0.01
