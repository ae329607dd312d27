"""A model's description, read from its docstrings and its settings."""

import inspect
import re
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from likemind._core.settings import Range
from likemind._core.specs import format_value
from likemind.models.base import Model
from likemind.models.registry import model_class

_TYPE_NAMES = {int: "whole number", float: "number", bool: "true, false", str: "text"}


def describe(name: str) -> dict[str, Any]:
    """What `likemind models` and the reference show of a model, as plain values."""
    kind = model_class(name)
    space = kind.settings_class.search_space()
    prose = re.split(r"\n(?:Args|Attributes|Example):", inspect.getdoc(kind) or "")[0]
    summary, _, details = prose.partition("\n")
    # A family's module names its paper. The formula is there, or with the class.
    family = inspect.cleandoc(getattr(inspect.getmodule(kind), "__doc__", None) or "")
    return {
        "name": name,
        "summary": summary,
        "method": f"{family}\n\n{details.strip()}".strip(),
        "needs": [need.name for need in kind.needs],
        "predicts_ratings": kind.rate is not Model.rate,
        "settings": [
            {
                "setting": key,
                "default": "required" if field.is_required() else format_value(field.default),
                "values": _values(field.annotation),
                "tuned over": _searched(space.get(key, ())),
                "meaning": field.description,
            }
            for key, field in kind.settings_class.model_fields.items()
        ],
    }


def _values(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(map(format_value, arguments))
    if origin in (Union, UnionType):
        return ", ".join("none" if each is NoneType else _values(each) for each in arguments)
    if origin is tuple:
        return f"{_values(arguments[0])}, joined by +"
    return _values(arguments[0]) if arguments else _TYPE_NAMES.get(annotation, "text")


def _searched(space: Range | Sequence[Any]) -> str:
    if isinstance(space, Range):
        return f"{space.low:g} to {space.high:g}"
    return ", ".join(map(format_value, space))
