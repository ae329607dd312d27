"""Profiles and transactions as JSON and XML documents. `likemind.load` reads the transactions."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl
from pydantic import TypeAdapter

from likemind.data.dataset import Dataset
from likemind.data.implicit import explicit_ratings
from likemind.data.interactions import Interactions
from likemind.data.readers.xml_files import parse_xml, record_of
from likemind.support.errors import LikemindError
from likemind.support.files import PathLike, write_text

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
    frame = data.to_frame()
    if "rating" in frame:
        ratings = pl.Series(explicit_ratings(data.rows)).fill_nan(None)
        frame = frame.with_columns(rating=ratings)
    # By way of text, or 4.1 would become 4.0999999046.
    exact = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
    return frame.with_columns(exact, pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))


def interactions(data: Dataset, rows: Interactions) -> list[dict[str, Any]]:
    """These rows as a profile holds them."""
    frame = transactions(Dataset.of(data, rows=rows)).drop("user")
    return [present(row) for row in frame.iter_rows(named=True)]


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def document_format(path: PathLike) -> str:
    """Call this before long work, so that a wrong name is refused at once."""
    if (suffix := Path(path).suffix.lower()) not in (".json", ".xml"):
        raise LikemindError(f"The name of {path} should end in .json or .xml.")
    return suffix


def write_transactions(data: Dataset, path: PathLike) -> None:
    frame = transactions(data)
    if document_format(path) == ".json":
        write_text(path, f'{{"format": {FORMAT}, "transactions": {frame.write_json()}}}')
        return
    root = Element("transactions", format=str(FORMAT))
    for row in frame.iter_rows(named=True):
        _add_record(root, "transaction", row)
    _write_xml(root, path)


def write_profiles(profiles: Iterable[Profile], path: PathLike) -> None:
    if document_format(path) == ".json":
        document = {"format": FORMAT, "profiles": [vars(profile) for profile in profiles]}
        write_text(path, json.dumps(document, default=_plain))
        return
    root = Element("profiles", format=str(FORMAT))
    for profile in profiles:
        element = SubElement(root, "profile")
        _add_record(element, "identity", {"user": profile.user})
        _add_record(element, "attributes", profile.attributes)
        for interest in profile.interests:
            _add_record(element, "interest", asdict(interest))
        for interaction in profile.interactions:
            _add_record(element, "interaction", interaction)
    _write_xml(root, path)


def read_profiles(path: PathLike) -> list[Profile]:
    """What `write_profiles` wrote, in either format."""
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


def _plain(value: Any) -> Any:
    return vars(value) if isinstance(value, Interest) else str(value)


def _add_record(parent: Element, tag: str, values: Mapping[str, Any]) -> None:
    """An element for each value, under its own name where XML allows that."""
    record = SubElement(parent, tag)
    for name, value in present(values).items():
        is_plain = _PLAIN_NAME.fullmatch(name)
        field = SubElement(record, name) if is_plain else SubElement(record, "field", name=name)
        if isinstance(value, str) and not _NOT_IN_XML.search(value):
            field.text = value
        else:
            field.text = json.dumps(value, default=_plain)
            field.set("type", "json")


def _write_xml(root: Element, path: PathLike) -> None:
    indent(root)
    write_text(path, tostring(root, "unicode", xml_declaration=True) + "\n")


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
