"""The JSON objects that the store keeps, attributes and context: merged, and as columns."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from likemind.data.entities import Entities

ROLES = ("user", "item", "event", "rating", "time", "quantity", "basket", "fold")
# Anyone who can post events can invent context names, and each name is a column.
_MOST_CONTEXT_NAMES = 32
_LEAST_SHARE_OF_NUMBERS = 0.9


def context_name(name: str) -> str:
    """A context's column, which must not be mistaken for another, or by Polars for a pattern."""
    is_taken = name in (*ROLES, "id", "context") or name.startswith(("^", "*"))
    return f"context_{name}" if is_taken else name


def context_columns(texts: pl.Series) -> tuple[list[pl.Series], bool]:
    """A column for each of the commonest names, and whether those are all."""
    distinct = texts.drop_nulls().rename("text").value_counts().sort("text")
    uses: Counter[str] = Counter()
    for context, count in zip(parsed(distinct["text"]), distinct["count"], strict=True):
        uses.update(dict.fromkeys(context, count))
    commonest = dict(uses.most_common(_MOST_CONTEXT_NAMES))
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


def merged(
    old: str | None,
    old_derived: str | None,
    new: str,
    new_derived: str | None,
    null_removes: bool = False,
) -> tuple[str, str | None]:
    """Merge attributes by name. One derived from order lines replaces only another such."""
    values, derived = json.loads(old or "{}"), set(json.loads(old_derived or "[]"))
    weak = json.loads(new_derived or "[]")
    for name, value in json.loads(new).items():
        if value is None:
            if null_removes:
                values.pop(name, None)
        elif name not in weak:
            values[name] = value
            derived.discard(name)
        elif name in derived or values.get(name) is None:
            values[name] = value
            derived.add(name)
    return json.dumps(values), json.dumps(sorted(derived)) if derived else None


def model_attributes(known: Entities, id_: str) -> str | None:
    """As JSON, what a model's data says of a user or an item."""
    code = known.code(id_) if known.attributes.width else -1
    return None if code < 0 else known.attributes[code].write_ndjson().strip()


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
