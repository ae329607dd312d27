"""From the JSON objects that the store keeps, attributes and context, to columns."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

ROLES = ("user", "item", "event", "rating", "time", "quantity", "basket", "fold")
_LEAST_SHARE_OF_NUMBERS = 0.9


def context_name(name: str) -> str:
    """A context's column, which must not be mistaken for another, or by Polars for a pattern."""
    is_taken = name in (*ROLES, "id", "context") or name.startswith(("^", "*"))
    return f"context_{name}" if is_taken else name


def context_columns(texts: pl.Series, most: int) -> tuple[list[pl.Series], bool]:
    """A column for each of the `most` commonest names, and whether those are all."""
    distinct = texts.drop_nulls().rename("text").value_counts().sort("text")
    uses: Counter[str] = Counter()
    for context, count in zip(parsed(distinct["text"]), distinct["count"], strict=True):
        uses.update(dict.fromkeys(context, count))
    commonest = dict(uses.most_common(most))
    names = {context_name(name): name for name in uses if name in commonest}
    if not names:
        return [], True
    values = distinct["text"].str.json_decode(pl.Struct(dict.fromkeys(names.values(), pl.String)))
    places = texts.cast(pl.Enum(distinct["text"])).to_physical()
    columns = zip(names, values.struct.unnest(), strict=True)
    return [column.rename(name).gather(places) for name, column in columns], len(names) == len(uses)


def parsed(texts: Iterable[str | None]) -> list[dict[str, Any]]:
    """JSON objects, with an empty one for None. One call parses them faster than one for each."""
    return list(json.loads(f"[{','.join(text or '{}' for text in texts)}]"))


def attribute_table(rows: Sequence[Mapping[str, Any]], tolerant: bool = False) -> pl.DataFrame:
    """A column for each name, of the narrowest type that holds all of its values.

    If `tolerant`, a stray text among numbers counts as missing, and they stay numbers.
    """
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame(
        [_column(name, [row.get(name) for row in rows], tolerant) for name in names]
    )


def _column(name: str, values: list[Any], tolerant: bool) -> pl.Series:
    counts = Counter(map(type, values))
    del counts[type(None)]
    kinds = set(counts)
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds <= {str}:
        return pl.Series(name, values, pl.String)
    if kinds <= {int, float}:
        return pl.Series(name, values, pl.Float64 if float in kinds else pl.Int64, strict=False)
    if tolerant and counts[int] + counts[float] > _LEAST_SHARE_OF_NUMBERS * counts.total():
        return pl.Series(name, list(map(_text, values))).cast(pl.Float64, strict=False)
    if list in kinds:
        lists = [each if each is None or isinstance(each, list) else [each] for each in values]
        texts = [each and list(map(_text, each)) for each in lists]
        return pl.Series(name, texts, pl.List(pl.String))
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
