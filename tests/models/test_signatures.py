"""A model's settings show in `help`, in `inspect.signature` and in an editor."""

import inspect
import pydoc
import runpy
from pathlib import Path

import jedi
import pytest

import likemind as lm
from likemind.zoo import BUILT_IN

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", BUILT_IN.values(), ids=BUILT_IN)
def test_the_signature_is_the_settings(kind):
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    assert defaults == dict(kind().settings)
    assert getattr(lm, kind.__name__) is kind


def test_help_shows_each_setting_with_its_meaning():
    text = pydoc.render_doc(lm.BayesianFM, renderer=pydoc.plaintext)
    assert "factors: int = 15" in text
    assert "seed: Seeds the sampler." in text


@pytest.mark.parametrize("name", ["bias", "item-knn", "ease", "bayesian-fm"])
def test_the_command_shows_a_models_formula_and_not_its_example(cli, name):
    shown = cli("models", name).stdout
    assert "(u, i) = " in shown
    assert ">>>" not in shown


def test_an_editor_sees_the_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    project = jedi.Project(ROOT / "src")
    [call] = jedi.Script("import likemind as lm\nlm.Segment(", project=project).get_signatures()
    assert [each.name for each in call.params] == list(lm.Segment.settings_class.model_fields)


def test_the_reference_and_the_stub_are_current():
    for path, text in runpy.run_path(ROOT / "docs" / "write_model_reference.py")["files"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make reference`."


@pytest.mark.parametrize(
    "code", ["lm.model('blend:models=ease+auto')", "lm.Recurrent(discovery='auto')"]
)
def test_every_built_in_model_is_known_in_a_fresh_process(python, code):
    program = f"import likemind as lm; {code}.unmet_needs(lm.load('demo:rows=2000'))"
    done = python("-c", program)
    assert done.returncode == 0, done.stderr
