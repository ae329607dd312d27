"""Specs: `name:key=value,key=value`, where `a/b/c` as a value makes a grid.

Parentheses protect a value's commas and slashes, so a spec can hold another:
`profile-rerank:base=(item-knn:k=40,shrinkage=10)`.
"""

import math
from collections.abc import Mapping
from itertools import product

from likemind._core.errors import LikemindError

MOST_GRID_POINTS = 10_000


def split_outside_parentheses(text: str, separator: str) -> list[str]:
    pieces, depth, start = [], 0, 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == separator and depth == 0:
            pieces.append(text[start:position].strip())
            start = position + 1
    if depth:
        raise LikemindError(f"The parentheses in {text!r} do not match.")
    return [*pieces, text[start:].strip()]


def unwrap(value: str) -> str:
    """The value without the one pair of parentheses that encloses all of it."""
    depth = 0
    for character in value[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return value
    return value[1:-1] if depth else value


def expand_spec(spec: str) -> tuple[str, list[dict[str, str]]]:
    """A spec's name, and the settings of each point of its grid."""
    name, _, assignments = spec.partition(":")
    axes: dict[str, list[str]] = {}
    for assignment in filter(None, split_outside_parentheses(assignments, ",")):
        key, _, values = assignment.partition("=")
        key = key.strip().replace("-", "_")
        choices = [unwrap(value) for value in split_outside_parentheses(values, "/")]
        if not key or not all(choices):
            raise LikemindError(f"In {spec!r}, {assignment!r} should have the form key=value.")
        if key in axes:
            raise LikemindError(f"{spec!r} sets {key!r} twice. For a grid, write {key}=a/b.")
        axes[key] = choices
    if math.prod(map(len, axes.values())) > MOST_GRID_POINTS:
        raise LikemindError(f"{spec!r} makes a grid of more than {MOST_GRID_POINTS:,} points.")
    return name.strip(), [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """The name and settings of a spec that is not a grid."""
    name, points = expand_spec(spec)
    if len(points) > 1:
        raise LikemindError(
            f"{spec!r} is a grid of {len(points)} settings, and one is needed here. "
            "Compare them with `likemind bench` or `likemind.benchmark`."
        )
    return name, points[0]


def format_spec(name: str, values: Mapping[str, object]) -> str:
    assignments = ",".join(f"{key}={format_value(value)}" for key, value in values.items())
    return f"{name}:{assignments}" if assignments else name


def format_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(format_value, value))
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("e+", "e")
    text = str(value)
    return f"({text})" if any(mark in text for mark in ",/=+") else text
