"""Writes the model reference and the editors' stub, from the models' docstrings and settings."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from likemind.models.reference import describe
from likemind.zoo import BUILT_IN

ROOT = Path(__file__).parents[1]
PAGE_HEAD = """\
# Model reference

`make reference` writes this page from the source, and `likemind models NAME` prints the same.
For advice, see the [guide to the models](../guides/models.md).

| Symbol | Meaning |
|---|---|
| u, v; i, j | users; items |
| r(u, i) | a rating: known on the right of a formula, predicted on the left |
| s(u, i) | the score that ranks a list |
| H(u) | the user's history: the items that they have had |
| x(u, i) | the [strength](../guides/feedback.md) of the events on a pair; 1 for a plain rating |
| sim(a, b) | a [similarity](../guides/models.md) |
"""
STUB_HEAD = """\
# Written by `make reference` from the models' settings classes. Do not edit.
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Literal

from likemind.models.base import Model
from likemind.models.registry import model as model, model_class as model_class, model_names as model_names
from likemind.models.saving import load_model as load_model
"""  # noqa: E501
COLUMNS = ["setting", "default", "values", "tuned over", "meaning"]


def page():
    yield PAGE_HEAD
    yield " · ".join(f"[{name}](#{name})" for name in BUILT_IN)
    for name, kind in BUILT_IN.items():
        model = describe(name)
        gives = "ratings and lists" if model["predicts_ratings"] else "lists"
        needs = f" Needs {' and '.join(model['needs'])}." if model["needs"] else ""
        yield f"\n## {name}\n\n`lm.{kind.__name__}`. {model['summary']} Gives {gives}.{needs}\n"
        yield f"```text\n{model['method']}\n```\n"
        yield f"| {' | '.join(map(str.capitalize, COLUMNS))} |\n{'|---' * len(COLUMNS)}|"
        for setting in model["settings"]:
            cells = [f"`{setting['setting']}`", *(setting[column] for column in COLUMNS[1:])]
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def stub():
    yield STUB_HEAD.rstrip()
    for module in sorted({kind.__module__ for kind in BUILT_IN.values()}):
        yield f"import {module}"
    yield "\nBUILT_IN: dict[str, type[Model]]\n"
    for kind in BUILT_IN.values():
        arguments = "".join(
            f", {each.name}: {type_name(each.annotation)}"
            + ("" if each.default is each.empty else f" = {each.default!r}")
            for each in kind.settings_class.signature().parameters.values()
        )
        yield f"class {kind.__name__}({kind.__module__}.{kind.__name__}):"
        yield f'    """{describe(kind.name)["summary"]}"""'
        yield f"    def __init__(self{arguments and ', *'}{arguments}) -> None: ..."


def type_name(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin in (Union, UnionType):
        return " | ".join(map(type_name, arguments))
    if origin is tuple:
        return f"Sequence[{type_name(arguments[0])}]"
    if annotation is NoneType:
        return "None"
    return type_name(arguments[0]) if arguments else annotation.__name__


def files():
    """The text of each file, by path."""
    written = {"docs/reference/models.md": page(), "src/likemind/zoo.pyi": stub()}
    return {ROOT / path: "\n".join(lines) + "\n" for path, lines in written.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
