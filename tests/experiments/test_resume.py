import signal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likemind as lm
from likemind.experiments import cache
from likemind.experiments.folder import OutputFolder

DATA = "demo:kind=ratings,rows=5k,users=150,items=100"
KILLED_IN_FOLD_3 = f"""
import os, signal
import likemind as lm

learned = []

def learn(model, data):
    learned.append(model)
    if len(learned) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

lm.ItemKNN.learn = learn
lm.benchmark({DATA!r}, "item-knn", split="kfold", metrics="rmse", out="out")
"""


def run(data, out, models="item-knn", **options):
    return lm.benchmark(data, models, out=out, **{"split": "holdout", "metrics": "rmse"} | options)


def figures(results):
    return results.by_fold.select(pl.exclude("^.*_seconds$"))


def test_a_killed_run_resumes_with_the_same_results(python, tmp_path, fits):
    assert python("-c", KILLED_IN_FOLD_3).returncode == -signal.SIGKILL
    assert not (tmp_path / "out" / "report.html").exists()
    resumed = run(DATA, tmp_path / "out", split="kfold")
    assert [model.name for model in fits] == ["item-knn", *["mean", "bias", "item-knn"] * 2]
    whole = run(DATA, None, split="kfold")
    assert_frame_equal(figures(resumed), figures(whole), check_exact=True)
    assert_frame_equal(resumed.comparisons, whole.comparisons, check_exact=True)


def test_nothing_that_changed_is_served_from_the_cache(ratings, tmp_path, fits, monkeypatch):
    monkeypatch.setattr(lm.Results, "write", lambda *_: None)

    def is_fitted_anew(data=ratings, **changes):
        fits.clear()
        run(data, tmp_path, **changes)
        return "item-knn" in [model.name for model in fits]

    assert is_fitted_anew()
    assert not is_fitted_anew()
    frame = ratings.to_frame()
    assert is_fitted_anew(lm.Dataset(frame))
    frame[0, "rating"] = 2.5
    assert is_fitted_anew(lm.Dataset(frame))
    assert is_fitted_anew(split=None, test=frame.head(50))
    assert is_fitted_anew(split=None, test=frame.head(51))
    for change in [
        {"models": "item-knn:k=41"},
        {"split": "holdout:test=0.3"},
        {"seed": 1},
        {"metrics": "mae"},
        {"threshold": 2},
        {"repeats": True},
        {"test_users": 20},
        {"fresh": True},
    ]:
        assert is_fitted_anew(**change), change
    monkeypatch.setattr(cache, "versions", lambda: {"numpy": "99"})
    assert is_fitted_anew()
    monkeypatch.setattr(cache, "_package_digest", lambda: "edited")
    assert is_fitted_anew()
    for entry in tmp_path.rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:200])
    assert is_fitted_anew()
    assert not is_fitted_anew()


def test_a_model_of_ones_own_runs_again_after_an_edit_to_what_it_imports(python, tmp_path):
    script = """
import numpy as np
import likemind as lm
from helper import RATING

class Constant(lm.Model):
    name = "constant"
    def rate(self, queries, pairs):
        return np.full(len(pairs), RATING, np.float32)

results = lm.benchmark(DATA, "constant", split="holdout", metrics="mae", out="out")
print(results.table.filter(model="constant")["mae"].item())
""".replace("DATA", repr(DATA))
    errors = []
    (tmp_path / "own.py").write_text(script)
    for rating in ("1", "4.0"):
        (tmp_path / "helper.py").write_text(f"RATING = {rating}")
        errors.append(float(python("own.py").stdout))
    assert errors[0] > errors[1]


class Reading(lm.Popular):
    class WithFile(lm.Popular.settings_class):
        inner: str = ""

    settings: WithFile


@pytest.mark.parametrize("setting", ["{}", "upe2:labels=({}),k=3"])
def test_an_edited_file_that_a_setting_names_runs_again(ratings, tmp_path, fits, setting):
    model = Reading(inner=setting.format(tmp_path / "labels.csv"))
    for text in "112":
        (tmp_path / "labels.csv").write_text(text)
        run(ratings, tmp_path, model, metrics="hit@1")
    assert sum(isinstance(fitted, Reading) for fitted in fits) == 2


def publish(folder, files):
    output = OutputFolder(folder)
    with output.publishing() as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_only_our_own_unchanged_files_are_replaced_or_removed(tmp_path):
    (tmp_path / "a.csv").write_text("theirs")
    publish(tmp_path, {"a.csv": "1", "b.csv": "1", "c.csv": "1", "d.csv": "1"})
    (tmp_path / "b.csv").write_text("edited")
    publish(tmp_path, {"a.csv": "2", "b.csv": "2", "c.csv": "2"})
    assert contents(tmp_path) == {
        "a.csv": "theirs",
        "a-2.csv": "2",
        "b.csv": "edited",
        "b-2.csv": "2",
        "c.csv": "2",
    }


def test_a_failure_while_writing_leaves_the_last_run_whole(tmp_path):
    publish(tmp_path, {"a.csv": "1"})
    with pytest.raises(FileNotFoundError):
        publish(tmp_path, {"a.csv": "2", "no/folder.csv": "2"})
    assert contents(tmp_path) == {"a.csv": "1"}
