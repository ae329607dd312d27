"""Which of several files or sheets hold the interactions, the users and the items."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import polars as pl

from likemind.data.events import event_type, is_known_type
from likemind.data.names import ITEM_NOUNS, USER_NOUNS, best_named, rank, spaced
from likemind.data.options import ReadOptions
from likemind.data.readers import movielens
from likemind.data.readers.formats import Found, tables_in
from likemind.data.readers.sources import Source, is_zip, members
from likemind.data.readers.workbooks import chosen_sheet
from likemind.data.roles import given_roles, recognise
from likemind.data.table import Table, listed, name_key, name_words, stacked
from likemind.support.errors import LikemindError
from likemind.support.progress import Progress

_DATA_SUFFIXES = frozenset(
    spaced(
        ".csv .tsv .tab .psv .txt .dat .data .parquet .pq .arrow .feather .json .jsonl .ndjson "
        ".xlsx .xlsm .xlsb .xls .ods .inter .user .item .train .test .base"
    )
)
# Files of these kinds are often no tables at all, so one that cannot be read stops nothing.
_LOOSE_SUFFIXES = (".txt", ".json", ".dat", "")
_DOCUMENTS = re.compile(r"read.?me|licen[cs]e|citation|changelog|copying")
_INTERACTIONS = frozenset(
    spaced(
        "rating interaction inter event transaction order purchase review click sale play "
        "feedback log train training test data invoice history listen view behavior behaviour"
    )
)
_STRONG_NAME = 6  # the rank from which a name, such as `title`, is only a last resort for an id


@dataclass
class Tables:
    main: Table
    users: list[Table] = field(default_factory=list)
    items: list[Table] = field(default_factory=list)
    test: Table | None = None


def read_tables(
    sources: Sequence[Source], name: str, options: ReadOptions, all_parts: bool
) -> Tables:
    """`all_parts` says that the user chose each file, with a glob, as part of the interactions."""
    sources, found, failures = _read(sources, options, all_parts)
    if options.sheet is not None:
        sheet = (
            chosen_sheet([each.label for each in found], options.sheet) if len(found) > 1 else None
        )
        parts = [each for each in found if sheet in (None, each.label)]
    elif len(found) == 1:
        parts = found
    else:
        parts = _interactions(found, name, options, failures, all_parts)
    if not parts:
        raise failures[0] if failures else LikemindError(f"{name} is empty: it holds no table.")
    tests = [each for each in parts if "test" in _words(each.label)]
    tests = tests if len(tests) < len(parts) and not all_parts else []
    main = _joined([each for each in parts if not _among(each, tests)], name, options)
    tables = Tables(
        movielens.with_folds(main, sources), test=_joined(tests, name, options) if tests else None
    )
    unused = [str(error) for error in failures]
    described: dict[tuple[str, ...], list[Table]] = {}
    for each in (each for each in found if not _among(each, parts)):
        if (role := _subject(each, options)) in ("user", "item"):
            described.setdefault((role, *_columns(each.table)), []).append(each.table)
        else:
            unused.append(each.table.name)
    for (role, *_), same in described.items():
        (tables.users if role == "user" else tables.items).append(stacked(same, same[0].name))
    if unused:
        note = f"Not used: {'; '.join(each.rstrip('.') for each in unused[:10])}{'...' if unused[10:] else '.'}"
        tables.main = replace(tables.main, notes=(*tables.main.notes, note))
    return tables


def read_attributes(
    sources: Sequence[Source], name: str, role: str, options: ReadOptions
) -> list[Table]:
    """The tables about `role` in what the user named as such."""
    found = _read(sources, options, all_parts=True)[1]
    if len(found) > 1:
        found = [each for each in found if _subject(each, options) == role] or found
    if not any(len(each.table) for each in found):
        raise LikemindError(f"{name} has no rows.")
    widest = max((each.table for each in found), key=lambda table: table.frame.width)
    return [
        stacked([each.table for each in found if _columns(each.table) == _columns(widest)], name)
    ]


def _read(
    sources: Sequence[Source], options: ReadOptions, all_parts: bool
) -> tuple[Sequence[Source], list[Found], list[LikemindError]]:
    """The files, their tables, and the errors of those that need not be tables."""
    if len(sources) == 1:
        content = sources[0].content()
        if not is_zip(content) or (inside := members(sources[0], content)) is None:
            return sources, tables_in(sources[0], content, options), []
        sources = inside
    wanted = (
        sources if all_parts else [each for each in movielens.needed(sources) if _is_data(each)]
    )
    found, failures = [], []
    with Progress("Reading", len(wanted)) as progress:
        for source in wanted:
            try:
                found += tables_in(source, source.content(), options)
            except LikemindError as error:
                loose = PurePosixPath(source.file_name).suffix in _LOOSE_SUFFIXES
                kin = sum(_family(each.file_name) == _family(source.file_name) for each in wanted)
                if all_parts or not loose or kin > 1 or _is_telling(source.file_name):
                    raise
                failures.append(error)
            progress.advance()
    return sources, found, failures


def _is_data(source: Source) -> bool:
    name = PurePosixPath(source.file_name)
    known = name.suffix in _DATA_SUFFIXES or not name.suffix[1:].isalpha()
    return known and not _DOCUMENTS.match(name.name)


def _interactions(
    found: list[Found],
    name: str,
    options: ReadOptions,
    failures: list[LikemindError],
    all_parts: bool,
) -> list[Found]:
    """The one group of like tables that holds interactions."""
    subjects = [_subject(each, options) for each in found]
    candidates = [each for each, subject in zip(found, subjects, strict=True) if subject == "pairs"]
    others = [each for each, subject in zip(found, subjects, strict=True) if subject is None]
    families = {_family(each.label) for each in candidates}
    # A part whose header is missing or unlike the others' must not be passed over.
    if strays := [
        each
        for each in others
        if candidates and len(each.table) and (all_parts or _family(each.label) in families)
    ]:
        if all_parts and all("[" in each.table.name for each in strays):
            return candidates
        raise LikemindError(
            f"{strays[0].table.name} does not have the columns of {candidates[0].table.name}."
        )
    groups: dict[object, list[Found]] = {}
    for each in candidates or [each for each in others if each.table.frame.width > 1] or others:
        table = each.table
        key = (
            _role_names(table, options)
            if table.headed
            else (_family(each.label), table.frame.width)
        )
        groups.setdefault(key, []).append(each)
    if len(groups) > 1 and not all_parts:
        telling = {
            key: same
            for key, same in groups.items()
            if any(_is_telling(each.label) for each in same)
        }
        groups = telling or groups
    if len(groups) > 1:
        firsts = [same[0] for same in groups.values()]
        sheets = all(each.table.name.endswith("]") for each in firsts)
        remedy = (
            f"Choose one with {firsts[0].table.option('sheet', firsts[0].label)}"
            if sheets
            else "Name one file in place of all."
        )
        raise LikemindError(
            f"{name} holds unlike tables that could be the interactions: "
            f"{listed(each.table.name for each in firsts)}. {remedy}"
        )
    if not groups and found:
        raise (
            failures[0]
            if failures
            else LikemindError(
                f"No table in {name} has both a user and an item column: "
                f"{listed(each.table.name for each in found)}. Name the file of interactions, or "
                "its "
                "columns with --column user=NAME --column item=NAME"
            )
        )
    return next(iter(groups.values()), [])


def _subject(found: Found, options: ReadOptions) -> str | None:
    """What the table's rows are about: "pairs", "user", "item", or None if nothing tells."""
    table, given = found.table, given_roles(options)
    words = _words(found.label)
    named = next(
        (
            role
            for role, nouns in (
                ("user", [*USER_NOUNS, "demographic"]),
                ("item", [*ITEM_NOUNS, "catalog", "catalogue"]),
            )
            if words and words[-1] in nouns
        ),
        None,
    )
    if not table.headed:
        return None if _is_telling(found.label) else named
    has = {
        role: any(table.find(name) for name in [given.get(role)] if name)
        or any(
            (at := rank(role, name)) is not None and not _STRONG_NAME <= at < 10
            for name in table.frame.columns
        )
        for role in ("user", "item")
    }
    has_id = table.find("id") is not None
    if all(has.values()):
        return "pairs"
    if named and not _is_telling(found.label) and (has_id or has[named]):
        return named
    if _is_telling(found.label) and any(has.values()):
        return None
    return next((role for role in has if has[role]), None)


def _joined(parts: list[Found], name: str, options: ReadOptions) -> Table:
    """One table of the parts. Files named views and purchases give their rows those types."""
    tables = [each.table for each in parts]
    stems = [re.sub(r"[\W\d_]+", "", each.label.partition(".")[0]) for each in parts]
    if (
        len(set(stems)) > 1
        and all(map(is_known_type, stems))
        and all(table.headed and not best_named("event", table.frame.columns) for table in tables)
    ):
        tables = [
            table.with_frame(table.frame.with_columns(event=pl.lit(event_type(stem))))
            for table, stem in zip(tables, stems, strict=True)
        ]
    if len(tables) > 1 and tables[0].headed and len({_columns(table) for table in tables}) > 1:
        return with_shared_names(tables, f"{len(tables)} parts of {name}", options)
    return stacked(tables, f"{len(tables)} parts of {name}")


def with_shared_names(tables: Sequence[Table], name: str, options: ReadOptions) -> Table:
    """One table of several that may name the same role differently. The first one's names win."""
    roles = recognise(tables[0], options)
    renamed = [tables[0]]
    for table in tables[1:]:
        present = {
            role: column
            for role, column in given_roles(options).items()
            if column is None or table.find(column)
        }
        theirs = recognise(table, replace(options, columns=present))
        names = {column: roles[role] for role, column in theirs.items() if role in roles}
        clashing = set(names.values()) - set(names)
        renamed.append(table.with_frame(table.frame.drop(clashing, strict=False).rename(names)))
    return stacked(renamed, name)


def _role_names(table: Table, options: ReadOptions) -> object:
    """What parts of one log must have in common."""
    roles = tuple(
        role for role in ("rating", "event", "time") if best_named(role, table.frame.columns)
    )
    ids = (
        name_key(name)
        for role in ("user", "item")
        for name in best_named(role, table.frame.columns)
    )
    return (*roles, *ids) if roles else _columns(table)


def _columns(table: Table) -> tuple[str, ...]:
    return tuple(sorted(map(name_key, table.frame.columns)))


def _words(label: str) -> list[str]:
    name = PurePosixPath(label)
    meaningful = name.suffix in (".inter", ".user", ".item", ".train", ".test", ".data")
    words = name_words(re.sub(r"\d+", " ", label if meaningful else name.stem))
    return [word.removesuffix("s") for word in words]


def _is_telling(label: str) -> bool:
    words = _words(label)
    about_one_side = (
        len(words) > 1 and words[-1] == "data" and words[-2] in (*USER_NOUNS, *ITEM_NOUNS)
    )
    return not _INTERACTIONS.isdisjoint(words) and not about_one_side


def _family(label: str) -> str:
    """What the names of a file's fellow parts share."""
    return re.sub(r"[0-9a-f-]{16,}|\d+|train(ing)?|test|valid(ation)?|\.\w+$", "", label)


def _among(one: Found, others: list[Found]) -> bool:
    return any(one is other for other in others)
