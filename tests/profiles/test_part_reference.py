"""PART against the rule lists that Weka 3.6.14 gives on its classic tables."""

import json

import numpy as np
import polars as pl
import pytest

import likemind as lm

TABLES = (
    "contact-lenses",
    "diabetes",
    "iris",
    "labor",
    "segment",
    "soybean",
    "unbalanced",
    "vote",
    "weather-nominal",
    "weather-numeric",
)


@pytest.mark.parametrize("options", ["", "_M1", "_M5", "_C0.1", "_M10_C0.5"])
@pytest.mark.parametrize("table", TABLES)
def test_rules_and_predictions_are_wekas(real_data, table, options):
    folder = real_data.parent / "part" / table
    if not folder.is_dir():
        pytest.skip("the reference tables are not beside the public data sets")
    schema = {
        column["name"]: pl.Enum(column["values"]) if "values" in column else pl.Float64
        for column in json.loads((folder / "columns.json").read_text())
    }
    train, test = (pl.read_csv(folder / f"{part}.csv", schema=schema) for part in ("train", "test"))
    expected = json.loads((folder / f"expected{options}.json").read_text())

    part = lm.PART(expected["min_leaf"], expected["confidence"]).fit(train[:, :-1], train[:, -1])

    assert len(part.rules_) == expected["n_rules"]
    for rule, theirs in zip(part.rules_, expected["rules"], strict=True):
        assert [vars(condition) for condition in rule.conditions] == [
            pytest.approx(condition, abs=1e-9) for condition in theirs["conditions"]
        ]
        assert rule.label == theirs["class"]
        assert rule.class_weights == pytest.approx(theirs["class_weights"], abs=1e-6)
        assert (rule.covered, rule.wrong) == pytest.approx(
            (theirs["covered"], theirs["wrong"]), abs=1e-6
        )
    assert part.predict(test).tolist() == expected["predictions"]
    assert np.allclose(part.predict_proba(test), expected["probabilities"], atol=1e-6)
    assert part.score(test, test[:, -1]) == pytest.approx(expected["test_accuracy"], abs=1e-4)
