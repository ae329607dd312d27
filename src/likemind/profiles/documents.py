"""Profiles and transactions as JSON and XML documents. `likemind.load` reads the transactions."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

import polars as pl
from pydantic import TypeAdapter

from likemind._core.errors import LikemindError
from likemind._core.files import PathLike, atomic_write
from likemind.data.dataset import Dataset
from likemind.data.implicit import explicit_ratings
from likemind.io.xml_files import parse_xml, record_of

FORMAT = 1
# What XML cannot hold, and the carriage return, which its parsers turn into a line feed.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_PLAIN_NAME = re.compile(r"(?i)(?!xml)[a-z_][a-z0-9_.-]*")


@dataclass(frozen=True)
class Interest:
    category: str
    probability: float
    rule: str  # the one that fired


@dataclass(frozen=True)
class Profile:
    user: Any
    attributes: dict[str, Any]  # the static part
    interactions: tuple[dict[str, Any], ...]
    interests: tuple[Interest, ...]


def transactions(data: Dataset) -> pl.DataFrame:
    """The rows as the users made them, without inferred ratings, and with times in ISO 8601."""
    frame = data.to_frame(aligned=True)
    if "rating" in frame:
        ratings = pl.Series(explicit_ratings(data.rows)).fill_nan(None)
        frame = frame.with_columns(rating=ratings)
    # By way of text, or 4.1 would become 4.0999999046.
    exact = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    return frame.with_columns(exact, pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def document_format(path: PathLike) -> str:
    """Call this before long work, so that a wrong name is refused at once."""
    if (suffix := Path(path).suffix.lower()) not in (".json", ".xml"):
        raise LikemindError(f"The name of {path} should end in .json or .xml.")
    return suffix


def write_transactions(data: Dataset, path: PathLike) -> None:
    """Write the interactions as a document that `likemind.load` reads.

    Args:
        data: The dataset.
        path: A file whose name ends in `.json` or `.xml`.

    Example:
        >>> write_transactions(lm.load("demo:users=20"), "log.xml")
        >>> len(lm.load("log.xml").users)
        20
    """
    rows = map(present, transactions(data)[data.rows.arrival_order()].iter_rows(named=True))
    _write(path, "transactions", rows, lambda row: _record("transaction", row))


def write_profiles(profiles: Iterable[Profile], path: PathLike) -> None:
    _write(path, "profiles", profiles, _profile_as_xml)


def read_profiles(path: PathLike) -> list[Profile]:
    """Read what `likemind profiles --write-profiles` wrote.

    Args:
        path: The JSON or XML file.

    Returns:
        Each profile, with its `user`, `attributes`, `interactions` and `interests`.

    Example:
        >>> write_profiles([Profile("ann", {"age": 30}, (), ())], "profiles.json")
        >>> read_profiles("profiles.json")[0].attributes
        {'age': 30}
    """
    suffix = document_format(path)
    try:
        content = Path(path).expanduser().read_bytes()
        document = json.loads(content) if suffix == ".json" else _from_xml(content, str(path))
        if int(document["format"]) > FORMAT:
            raise LikemindError(f"{path} is in a newer format than {FORMAT}. Upgrade likemind.")
        return TypeAdapter(list[Profile]).validate_python(document["profiles"])
    except LikemindError:
        raise
    except (OSError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise LikemindError(f"Cannot read profiles from {path}: {error!r}") from error


def _write(path: PathLike, name: str, records: Iterable[Any], as_xml: Callable[[Any], str]) -> None:
    """A record to a line, as they come."""
    if document_format(path) == ".json":
        head, separator, foot = f'{{"format": {FORMAT}, "{name}": [', ",", "]}"
        lines = map(_as_json, records)
    else:
        head = f'<?xml version="1.0" encoding="UTF-8"?>\n<{name} format="{FORMAT}">'
        separator, foot = "", f"</{name}>"
        lines = map(as_xml, records)
    with atomic_write(path) as file:
        file.write(head.encode())
        for number, line in enumerate(lines):
            file.write(f"{separator if number else ''}\n{line}".encode())
        file.write(f"\n{foot}\n".encode())


_as_json = json.JSONEncoder(
    default=lambda each: vars(each) if is_dataclass(each) else str(each)
).encode


def _record(tag: str, values: Mapping[str, Any]) -> str:
    fields = "".join([_field(name, value) for name, value in values.items() if value is not None])
    return f"<{tag}>{fields}</{tag}>"


def _field(name: str, value: Any) -> str:
    """An element under the value's own name, where XML allows that."""
    tag, attributes = name, ""
    if not _PLAIN_NAME.fullmatch(name):
        tag, attributes = "field", f" name={quoteattr(_NOT_IN_XML.sub(' ', name))}"
    if not isinstance(value, str) or _NOT_IN_XML.search(value):
        value, attributes = _as_json(value), f'{attributes} type="json"'
    return f"<{tag}{attributes}>{escape(value)}</{tag}>"


def _profile_as_xml(profile: Profile) -> str:
    records = [
        _record("identity", {"user": profile.user}),
        _record("attributes", profile.attributes),
        *(_record("interest", vars(each)) for each in profile.interests),
        *(_record("interaction", each) for each in profile.interactions),
    ]
    return f"<profile>{''.join(records)}</profile>"


def _from_xml(content: bytes, name: str) -> dict[str, Any]:
    root = parse_xml(content, name)
    if root.tag != "profiles":
        raise LikemindError(f"{name} holds <{root.tag}>, not <profiles>.")

    def records(profile: Element, tag: str) -> list[dict[str, Any]]:
        return [record_of(element) for element in profile.findall(tag)]

    profiles = [
        {
            "user": records(profile, "identity")[0].get("user"),
            "attributes": records(profile, "attributes")[0],
            "interests": records(profile, "interest"),
            "interactions": records(profile, "interaction"),
        }
        for profile in root
    ]
    return {"format": root.attrib["format"], "profiles": profiles}
