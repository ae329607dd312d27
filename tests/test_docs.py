"""Runs each page's `python` and `sh` blocks, in order, in an empty folder."""

import os
import re
import sys
from pathlib import Path

import pytest

from likemind.experiments import results
from likemind.models import state
from likemind.profiles import documents, part
from likemind.service import releases
from likemind.store import schema

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name_of)
def test_a_pages_examples_run(page, python, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = [
        code
        if language == "python"
        else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)"
        for language, code in BLOCK.findall(page.read_text())
    ]
    (tmp_path / "page.py").write_text("\n".join(steps))
    done = python("page.py", PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=name_of)
def test_an_example_script_runs(script, python):
    done = python(script)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout


def test_links_between_pages_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    ]
    assert links
    assert [
        (page.name, target) for page, target in links if not (page.parent / target).exists()
    ] == []


def test_the_readme_lists_every_guide():
    readme = (ROOT / "README.md").read_text()
    guides = [f"docs/guides/{page.name}" for page in (ROOT / "docs/guides").glob("*.md")]
    assert guides
    assert [guide for guide in guides if guide not in readme] == []


def test_the_manual_gives_the_version_of_each_stored_format():
    table = (ROOT / "docs/index.md").read_text().partition("## Stored formats")[2]
    written = [int(number) for number in re.findall(r"\| (\d+) \|", table)]
    others = (each.FORMAT for each in (schema, releases, documents, part))
    assert written == [state.FORMAT, results.FORMAT_VERSION, *others]
