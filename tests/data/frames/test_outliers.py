import numpy as np
import pytest

import likemind as lm
from likemind.data.frames.outliers import rating_outliers

RANDOM = np.random.default_rng(0)
STARS = RANDOM.choice([1, 2, 3, 4, 5], 500, p=[0.05, 0.1, 0.25, 0.35, 0.25])
LOW_STARS = RANDOM.choice([1, 2, 3, 4, 5], 500, p=[0.8, 0.1, 0.05, 0.03, 0.02])


@pytest.mark.parametrize(
    ("ratings", "outliers"),
    [
        (STARS, [9999]),
        (STARS, [-1]),
        (STARS, [-999]),
        (STARS, [45]),
        (STARS, [10]),
        (STARS, [6, -3]),
        (STARS[:30], [10]),
        (STARS * 2, [11]),
        (STARS, [881_250_949]),
        (STARS, [-1] * 200 + [99] * 200 + [55]),
        (STARS[:12], [9999]),
        (STARS / 2, [99]),
        (LOW_STARS, [-1, 999]),
        (RANDOM.integers(0, 2, 500), [9999]),
        (RANDOM.integers(0, 11, 500), [-1]),
        (RANDOM.integers(0, 101, 500), [999, -1]),
        (RANDOM.uniform(-10, 10, 500), [99] * 900),
    ],
)
def test_values_off_the_scale_are_outliers(ratings, outliers):
    found = rating_outliers(np.array([*ratings, *outliers, np.nan], np.float32))
    assert found.tolist() == np.unique(np.float32(outliers)).tolist()


HONEST = {
    "marks out of 100": lambda random, size: random.integers(0, 101, size),
    "mostly high marks": lambda random, size: np.rint(100 * random.beta(8, 1, size)),
    "mostly low marks": lambda random, size: np.rint(100 * random.beta(1, 8, size)),
    "low marks out of 10": lambda random, size: np.rint(1 + 9 * random.beta(2, 4, size)),
    "tens": lambda random, size: random.choice([0, 10, 50, 100], size),
    "thumbs": lambda random, size: random.choice([-1, 1], size),
    "thumbs and love": lambda random, size: random.choice([-1, 1, 2], size),
    "-1 to 3": lambda random, size: random.integers(-1, 4, size),
    "-100 to 100": lambda random, size: random.normal(0, 30, size).round().clip(-100, 100),
    "plays": lambda random, size: random.zipf(1.8, size),
    "votes": lambda random, size: random.zipf(2.0, size) - 2,
    "hours": lambda random, size: random.lognormal(1, 2, size),
    "event weights": lambda random, size: random.choice([1, 5, 50], size, p=[0.9, 0.095, 0.005]),
}


@pytest.mark.parametrize("size", [100, 20_000])
@pytest.mark.parametrize("name", HONEST)
def test_wide_and_skewed_scales_and_counts_have_none(name, size):
    for seed in range(20):
        ratings = HONEST[name](np.random.default_rng(seed), size).astype(np.float32)
        assert not len(rating_outliers(ratings)), seed


def lines(outliers):
    return "".join(f"{user},a,{rating}\n" for user, rating in enumerate([*STARS, outliers]))


@pytest.mark.parametrize("header", ["user,item,rating\n", ""])
def test_an_outlier_is_set_aside_and_reported(tmp_path, capsys, header):
    (path := tmp_path / "data.csv").write_text(header + lines(9999))
    data = lm.load(path)
    assert (len(data), data.scale) == (len(STARS), (1, 5))
    said = capsys.readouterr().err
    assert "1 with a rating off the scale" in said
    assert "Read 9999 as no rating, in 1 row" in said
    assert "--scale=1..9999" in said
    kept = lm.load(path, scale=(1, 9999))
    assert kept.rows.rating.max() == 9999


def test_an_order_line_stays_without_its_outlier():
    ratings = [*STARS, -1]
    ones = [1] * len(ratings)
    data = lm.Dataset({"user": range(len(ratings)), "item": ones, "qty": ones, "rating": ratings})
    assert data.to_frame().row(-1, named=True)["rating"] is None
    assert (len(data), data.scale) == (len(ratings), (1, 5))


def test_the_frame_keeps_its_outlier():
    ratings = np.float32([*STARS, 9999])
    data = lm.Dataset({"user": range(len(ratings)), "item": [1] * len(ratings), "rating": ratings})
    assert (data.scale, ratings[-1]) == ((1, 5), 9999)
