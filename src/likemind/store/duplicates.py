"""Recognising the imported events that a store already has."""

from typing import Literal

import polars as pl

from likemind.data.feedback import event_type
from likemind.store.columns import context_columns
from likemind.store.schema import RATING

# A basket or session that an import named itself. Format 1 kept no order numbers at all.
_GENERATED = r"^[0-9a-f]{12,16}-\d+$"
_MOMENT = ["user", "item", "time"]


def new_events(events: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """The events that are not among `known`. Of three alike, where two are known, one is new."""
    # A file's rows without a time are read as its earliest.
    time = pl.col("time").fill_null(pl.lit(events["time"].min(), pl.Int64))
    events, known = _joined(events, known, ["id"], "anti")
    # Numbering the copies is slow, so it is kept to the rows that could be alike.
    new, old = _joined(events.with_columns(time), known.with_columns(time), _MOMENT, "semi")
    new, old, key = _comparable(new), _comparable(old), [*_MOMENT, "type", "rating", "quantity"]
    if not events["time"].count():  # only its context then tells one occasion from another
        ours, theirs = (context_columns(each["context"])[0] for each in (new, old))
        key += {each.name for each in ours} & {each.name for each in theirs}
        new, old = new.hstack(ours), old.hstack(theirs)
    candidates = new["id"].implode()

    def unmatched(new: pl.DataFrame, old: pl.DataFrame, key: list[str]) -> tuple[pl.DataFrame, ...]:
        copy = pl.int_range(pl.len()).over(key).alias("copy")
        return _joined(new.with_columns(copy), old.with_columns(copy), [*key, "copy"], "anti")

    # Order numbers must agree, unless one side has none.
    unnumbered = pl.col("basket").is_null()
    new, old = unmatched(new, old, [*key, "basket"])
    numbered = unmatched(new.filter(~unnumbered), old.filter(unnumbered), key)[0]
    others = unmatched(new.filter(unnumbered), old.filter(~unnumbered), key)[0]
    kept = pl.concat([numbered["id"], others["id"]]).implode()
    return events.filter(~pl.col("id").is_in(candidates) | pl.col("id").is_in(kept))


def _joined(
    left: pl.DataFrame, right: pl.DataFrame, key: list[str], how: Literal["semi", "anti"]
) -> tuple[pl.DataFrame, ...]:
    """Each side's rows that have (semi) or lack (anti) a match on the other."""
    sides = (left, right), (right, left)
    return tuple(a.join(b, key, how, nulls_equal=True, maintain_order="left") for a, b in sides)


def _comparable(events: pl.DataFrame) -> pl.DataFrame:
    """Without the differences that come of exporting an event and reading it again."""
    names = {name: event_type(name) for name in events["type"].unique()}
    # Rows without a type get one of these two, depending on the file's other columns.
    kind = pl.col("type").replace(names).replace("interaction", "purchase")
    basket = pl.coalesce("basket", "session")
    return events.with_columns(
        type=pl.when(pl.col("quantity") < 0).then(pl.lit("return")).otherwise(kind),
        rating=pl.when(kind == RATING).then("rating").cast(pl.Float32),
        quantity=pl.col("quantity").abs().fill_null(1).cast(pl.Float32),
        basket=pl.when(~basket.str.contains(_GENERATED)).then(basket),
    )
