"""Model files that earlier releases wrote must open, and give the answers that they gave then.

Never change a folder under `saved/`. When the format changes, add one by running this file.
"""

import json
from pathlib import Path

import pytest

import likemind as lm
from likemind.models.conformance import sample_tables
from likemind.models.state import FORMAT
from likemind.zoo import BUILT_IN

SAVED = Path(__file__).parent / "saved"
SMALLER = {
    "sasrec": "sasrec:factors=4,blocks=1,epochs=1",
    "auto": "auto:trials=0",
    "mf": "mf:factors=4",
    "bayesian-fm": "bayesian-fm:factors=2",
}


def answers(model):
    items = model.data.items.ids
    return {
        "scores": model.recommend(["u1"], n=5)["score"].to_list(),
        "stranger's scores": model.recommend(history={"i0": 5, "i3": 2}, n=5)["score"].to_list(),
        "ratings": model.predict("u1", items[:5], {"companion": "family"}).tolist(),
    }


@pytest.mark.parametrize("file", sorted(SAVED.glob("*/*.model")), ids=lambda file: file.stem)
def test_an_earlier_file_gives_its_answers(file):
    expected = json.loads((file.parent / "answers.json").read_text())[file.stem]
    for question, answer in answers(lm.load_model(file)).items():
        assert answer == pytest.approx(expected[question], rel=5e-3, abs=1e-4), question


def test_a_plugins_format_1_file_opens(python):
    program = f"""
import runpy, likemind as lm
plugin = runpy.run_path({str(SAVED.parent / "first_release_plugin.py")!r})
old = lm.load_model({str(SAVED / "others/format-1/plugin.model")!r})
new = plugin["Annotated"]().fit(old.data)
assert repr(old.get_state()) == repr(new.get_state())
assert old.recommend().equals(new.recommend())
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stderr


def test_a_plain_frequentist_file_opens_as_the_classic_model():
    model = lm.load_model(SAVED / "others/format-1/frequentist-plain.model")
    assert model.spec == "frequentist-classic:groups=2,categories=2"
    # What the first release predicted.
    assert model.predict([0, 1], [2, 0]).tolist() == pytest.approx([3.7946, 4.3195], abs=1e-4)


def test_the_current_format_has_files():
    assert list((SAVED / f"format-{FORMAT}").glob("*.model"))


if __name__ == "__main__":
    folder = SAVED / f"format-{FORMAT}"
    folder.mkdir(parents=True)
    rows, users, items = sample_tables()
    data = lm.Dataset(rows.head(300), users.head(30), items, context=["companion"])
    found = {}
    for name in BUILT_IN:
        model = lm.model(SMALLER.get(name, name)).fit(data)
        model.save(folder / f"{name}.model")
        found[name] = answers(model)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in found.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
