"""Test lists and truth in trec_eval's formats, and outside tools' run files."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl

from likemind._core.arrays import Codes
from likemind._core.errors import LikemindError
from likemind.evaluation.fold import Fold

LIST_COLUMNS = pl.Schema(
    {"model": pl.String, "query": pl.String, "item": pl.String, "rank": pl.Int64}
)
TRUTH_COLUMNS = pl.Schema({"query": pl.String, "item": pl.String, "grade": pl.Int64})


def query_ids(fold: Fold, prefix: str = "") -> pl.Series:
    """Each list's user, with `#1`, `#2` and so on if any user has several lists."""
    owners = fold.list_test.owners
    ids = prefix + _escaped(fold.test.users.ids.gather(fold.users[owners]))
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return ids + "#" + pl.Series(places + 1).cast(pl.String) if places.any() else ids


def truth_table(fold: Fold, prefix: str = "") -> pl.DataFrame:
    truth = fold.list_test.truth
    items = _escaped(fold.test.items.ids).gather(truth.test_items)
    queries = query_ids(fold, prefix).gather(truth.lists)
    return pl.DataFrame({"query": queries, "item": items, "grade": truth.grades}, TRUTH_COLUMNS)


def list_table(model: str, items: Codes, fold: Fold, prefix: str = "") -> pl.DataFrame:
    lists, places = np.nonzero(items >= 0)
    table = {
        "model": pl.repeat(model, len(lists), eager=True),
        "query": query_ids(fold, prefix).gather(lists),
        "item": _escaped(fold.train.items.ids).gather(items[lists, places]),
        "rank": places + 1,
    }
    return pl.DataFrame(table, LIST_COLUMNS)


def trec_files(lists: pl.DataFrame, truth: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """The name and text of each file. Scores fall with rank, so that no ties reorder a run."""

    def text(table: pl.DataFrame) -> str:
        return table.write_csv(separator=" ", include_header=False, quote_style="never")

    if len(truth):
        graded = truth.select("query", pl.lit(0), "item", "grade")
        yield "qrels.txt", text(graded.with_columns(grade=1))
        yield "graded-qrels.txt", text(graded)
    for number, ((model,), run) in enumerate(lists.group_by("model", maintain_order=True), 1):
        tag = re.sub(r"[^\w.=-]+", "_", str(model))[:100]
        columns = "query", pl.lit("Q0"), "item", "rank"
        yield (
            f"{number}-{tag}.run",
            text(run.select(*columns, score=-pl.col("rank"), tag=pl.lit(tag))),
        )


def read_run(path: Path) -> pl.DataFrame:
    """`query` and `item`, in trec_eval's order: by falling score, and then by falling item id."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise LikemindError(f"Cannot read the run file {path}: {error}.") from None
    fields = pl.Series(lines, dtype=pl.String).str.extract_all(r"\S+").list
    query, item, score = (fields.get(place, null_on_oob=True) for place in (0, 2, 4))
    score = score.cast(pl.Float64, strict=False).fill_nan(None)
    for row in ((fields.len() > 0) & ((fields.len() != 6) | score.is_null())).arg_true():
        raise LikemindError(
            f"{path}, line {row + 1}: a run file's lines are QUERY Q0 ITEM RANK SCORE TAG."
        )
    run = pl.DataFrame({"query": query, "item": item, "score": score}).drop_nulls()
    return run.sort("score", "item", descending=True).unique(
        ["query", "item"], keep="first", maintain_order=True
    )


def run_items(path: Path, fold: Fold, length: int, prefix: str = "") -> Codes:
    """A run's lists for the fold, as `measure_lists` takes them. Unknown items are -1."""
    queries, ids = query_ids(fold, prefix), _escaped(fold.train.items.ids)
    run = read_run(path).select(
        pl.col("query").replace_strict(queries, np.arange(len(queries)), default=-1),
        pl.col("item").replace_strict(ids, np.arange(len(ids)), default=-1),
        place=pl.int_range(pl.len()).over("query"),
    )
    run = run.filter(pl.col("query") >= 0, pl.col("place") < length)
    if not (run["item"] >= 0).any():
        raise LikemindError(
            f"{path} lists no known item for any test query, such as {queries[0]}. "
            "--trec writes the queries to trec/qrels.txt."
        )
    items = np.full((len(queries), min(length, len(run))), -1, np.int32)
    items[run["query"], run["place"]] = run["item"]
    return items


def _escaped(ids: pl.Series) -> pl.Series:
    """Fields are separated by white space, so that and `%` are percent-encoded."""
    texts = ids.cast(pl.String)
    # Python's white space also has the separators from 0x1c to 0x1f.
    odd = texts.filter(texts.str.contains(r"[\s%\x1c-\x1f]")).unique().to_list()
    return texts.replace({each: re.sub(r"[\s%]", lambda m: quote(m[0]), each) for each in odd})
