import numpy as np
import pytest
from scipy import stats

from likemind.evaluation.evaluate import Measurement
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.significance import holm, interval, paired_test, pool


def pooled(name, *folds):
    """Each fold is the totals and the weights of all users."""
    metric, users = parse_metric(name), np.arange(len(folds[0][0]))
    parts = [(users, Measurement(metric.value(t.sum(), w.sum()), t, w)) for t, w in folds]
    return pool(metric, parts, len(users))


def test_a_plain_mean_gets_students_interval_and_paired_test():
    first, second = np.random.default_rng(0).random((2, 40))
    ours = [pooled("ndcg@10", (values, np.ones(40))) for values in (first, second)]
    expected = stats.ttest_1samp(first, 0).confidence_interval()
    assert interval(ours[0])[1:3] == pytest.approx(expected)
    theirs = stats.ttest_rel(first, second)
    assert paired_test(*ours)[1:] == pytest.approx((*theirs.confidence_interval(), theirs.pvalue))


def test_the_interval_of_a_pooled_rmse_matches_a_bootstrap_of_users():
    random = np.random.default_rng(1)
    counts = random.integers(0, 30, (3, 500)).astype(float)
    squares = counts * random.gamma(4, 0.25, 500) * random.gamma(9, 1 / 9, (3, 500))
    estimate = interval(pooled("rmse", *zip(squares, counts, strict=True)))
    draws = random.integers(0, 500, (3000, 500))
    resampled = np.sqrt(squares[:, draws].sum(axis=2) / counts[:, draws].sum(axis=2)).mean(axis=0)
    assert estimate.high - estimate.value == pytest.approx(1.96 * resampled.std(), rel=0.05)


def test_the_same_users_in_more_folds_are_no_more_evidence():
    fold = np.random.default_rng(2).random(30), np.ones(30)
    assert interval(pooled("hit@1", fold, fold, fold)) == pytest.approx(
        interval(pooled("hit@1", fold))
    )


def test_equal_models_do_not_differ_and_one_user_is_no_test():
    same = pooled("hit@1", (np.array([1.0, 0, 1]), np.ones(3)))
    assert paired_test(same, same).p_value == 1
    alone = pooled("hit@1", (np.ones(1), np.ones(1)))
    assert np.isnan(paired_test(alone, alone).p_value)


def test_holm():
    corrected = holm([0.04, 0.01, np.nan, 0.03, 0.9])
    assert corrected == pytest.approx([0.09, 0.04, np.nan, 0.09, 0.9], nan_ok=True)
    assert holm([0.6, 0.7]).tolist() == [1, 1]
