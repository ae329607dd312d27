"""Who is interested in which category: as an expert's file says, or as later behaviour shows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Floats, Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.hashing import uniform_pairs
from likemind._core.pool import map_chunks
from likemind._core.words import counted, listed, name_key
from likemind.data.categories import category_names
from likemind.data.dataset import Dataset
from likemind.data.frames.conversion import table_of
from likemind.data.frames.id_columns import read_ids
from likemind.data.frames.names import best_named
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Table
from likemind.data.frames.values import blank_as_null, tidy
from likemind.data.ids import as_text
from likemind.io.files import tables_in
from likemind.io.sources import sources_at
from likemind.profiles.behaviour import Behaviour
from likemind.profiles.behaviour_kernels import COUNT

UNLABELLED = -1
_EARLIER_SHARE = 0.6
_USERS_PER_CHUNK = 512
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), 1) | dict.fromkeys(("no", "n", "false", "0"), 0)
_ANSWER_COLUMNS = ("interested", "interest", "label")


class Examples(NamedTuple):
    features: Doubles  # categories x features x users
    labels: np.ndarray  # categories x users: 1, 0 or UNLABELLED


class ExpertLabels(NamedTuple):
    users: Codes
    categories: tuple[str, ...]
    labels: np.ndarray  # as in `Examples`
    notes: tuple[str, ...]


def derived_examples(
    data: Dataset, behaviour: Behaviour, sample: int, lift: float, seed: int
) -> Examples:
    """Features from the earlier part of each sampled history, and labels from the later part.

    A user is interested in a category if the odds that one of their later items is in it are at
    least `lift` times everyone's. Labels from the rows that the rules see would teach nothing.
    """
    users = np.flatnonzero(data.history.lengths() > 1).astype(np.int32)
    users = np.sort(np.random.default_rng(seed).permutation(users)[:sample])

    def cut_histories(start: int, stop: int) -> tuple[Doubles, Doubles, Doubles]:
        """Earlier features, and the numbers of later items inside and outside each category."""
        rows, count = data.histories.take(users[start:stop]).interest, stop - start
        # Items of one moment, or of data without time, come in a random order.
        times = np.zeros(len(rows)) if rows.time is None else rows.time
        draws = uniform_pairs(seed, rows.user + np.int32(start), rows.item)
        is_earlier = earlier_rows(rows.user, times, draws, _EARLIER_SHARE)
        later = rows.take(~is_earlier)
        inside = behaviour.features(data, later, count)[:, COUNT]
        outside = np.bincount(later.user[later.pair_starts[:-1]], minlength=count) - inside
        return behaviour.features(data, rows.take(is_earlier), count), inside, outside

    chunks = map_chunks(cut_histories, len(users), _USERS_PER_CHUNK, "Labelling users")
    earlier, inside, outside = (np.concatenate(each, axis=-1) for each in zip(*chunks, strict=True))
    all_inside, all_outside = (each.sum(axis=1, keepdims=True) for each in (inside, outside))
    labels = (inside > 0) & (inside * all_outside >= lift * outside * all_inside)
    return Examples(earlier, labels.astype(np.int8))


def earlier_rows(users: Codes, times: Doubles, draws: Floats, share: float) -> Mask:
    """The first `share` of each user's rows by time, and among rows of one time by their draws."""
    # One key, since `lexsort` takes several times as long. A draw is below 1.
    keys = users * float(len(times)) + np.unique(times, return_inverse=True)[1] + draws
    counts = np.bincount(users)
    first_later = counts.cumsum() - counts + (counts * share).astype(np.intp)
    is_earlier: Mask = keys < np.sort(keys)[first_later[users]]
    return is_earlier


def read_labels(source: Any, data: Dataset) -> ExpertLabels:
    """From a long table (user, category and perhaps interested) or a wide one, or its file."""
    table = _table(source)
    user_column = [*best_named("user", table.frame.columns), *table.frame.columns][0]
    ids = read_ids(table, user_column, "user", data.users.ids)
    users = np.append(data.users.codes(ids.values), -1)[ids.codes]
    known = data.has_history[users]
    if not known.any():
        raise LikemindError(f"None of the users in {table.name} has interactions in the data.")
    notes = []
    if unknown := table.frame[user_column].filter(~known).unique(maintain_order=True).to_list():
        notes.append(
            f"Ignored {counted(len(unknown), 'user')} in {table.name} without interactions in "
            f"the data: {listed(map(str, unknown), 5)}."
        )

    entries, default = _entries(table, user_column, pl.Series("user", users))
    entries = entries.with_columns(_as_in_data(entries["category"], data, table))
    entries = entries.filter(pl.Series(data.has_history[entries["user"].to_numpy()]))
    distinct = np.unique(users[known]).astype(np.int32)
    entries = entries.drop_nulls().unique(maintain_order=True)
    if entries.is_empty():
        raise LikemindError(f"{table.name} has no labels for any user of the data.")
    for user, category, _ in entries.filter(entries[:, :2].is_duplicated()).rows():
        raise LikemindError(
            f"{table.name} says both yes and no for user {data.users.ids[user]} and {category!r}."
        )
    categories = tuple(entries["category"].unique().sort())
    labels = np.full((len(categories), len(distinct)), default, np.int8)
    places = entries["category"].rank("dense").to_numpy() - 1
    labels[places, np.searchsorted(distinct, entries["user"])] = entries["answer"].to_numpy()
    return ExpertLabels(distinct, categories, labels, tuple(notes))


def _table(source: Any) -> Table:
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        return table_of(source, "the label table")
    if len(files := sources_at(str(source))) != 1:
        raise LikemindError(f"There is no label file at {source}.")
    if len(found := tables_in(files[0], files[0].content(), ReadOptions())) != 1:
        raise LikemindError(f"{source} should hold one table of labels, not {len(found)}.")
    return found[0].table


def _entries(table: Table, user_column: str, users: pl.Series) -> tuple[pl.DataFrame, int]:
    """Rows of user, category and answer, and the label of a pair that has no row."""
    others = [name for name in table.frame.columns if name != user_column]
    answer_column = next(filter(None, map(table.find, _ANSWER_COLUMNS)), None)
    category_column = table.find("category") or (None if table.headed else table.find("2"))
    if not table.headed:
        answer_column = table.find("3")
    if category_column is not None:
        answers = pl.lit(1) if answer_column is None else _answers(table, answer_column)
        names = blank_as_null(tidy(as_text(table.frame[category_column]), table), ("",))
        entries = users.to_frame().with_columns(category=names, answer=answers)
        return entries, 0 if answer_column is None else UNLABELLED
    if not others:
        raise LikemindError(f"{table.name} needs a `category` column, or one for each category.")
    parts = [
        users.to_frame().with_columns(category=pl.lit(name), answer=_answers(table, name))
        for name in others
    ]
    return pl.concat(parts), UNLABELLED


def _answers(table: Table, column: str) -> pl.Series:
    text = blank_as_null(tidy(as_text(table.frame[column]), table)).str.to_lowercase()
    answers = text.replace_strict(_ANSWERS, default=None, return_dtype=pl.Int8)
    table.refuse(column, answers.is_null() & text.is_not_null(), "is neither yes nor no.")
    return answers


def _as_in_data(names: pl.Series, data: Dataset, table: Table) -> pl.Series:
    """The data's spelling of each category."""
    known = category_names(data.items)
    spellings = {name_key(name): name for name in known} | {name: name for name in known}
    found = {}
    for name in names.drop_nulls().unique(maintain_order=True):
        found[name] = spellings.get(name) or spellings.get(name_key(name))
        if found[name] is None:
            raise LikemindError(f"{table.name}: {unknown_name('category', name, known)}")
    return names.replace_strict(found, default=None, return_dtype=pl.String)
