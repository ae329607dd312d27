"""The options that every command which reads data shares."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from cyclopts import Parameter

from likemind._core.errors import LikemindError, unknown_name

if TYPE_CHECKING:
    from likemind.data.dataset import Dataset
    from likemind.loading import Reading

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document and nothing else.")]

_FORM = "The form of a file, where it is not recognised"
_MOST_NOTES_SHOWN = 6
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_PLURALS = {"columns": "column", "weights": "weight"}


def _help(text: str, **more: Any) -> Parameter:
    return Parameter(help=text, show_default=False, **more)


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True)
class DataOptions:
    users: Annotated[Path | None, _help("A table of user attributes.")] = None
    items: Annotated[Path | None, _help("A table of item attributes.")] = None
    format: Annotated[
        str | None,
        _help(
            "A layout: sequences, sessions, baskets or matrix. Or an export: shopify, woocommerce, "
            "magento, ga4, segment, personalize, gorse or recbole. none turns their detection off."
        ),
    ] = None
    column: Annotated[
        tuple[str, ...],
        _help(
            "ROLE=NAME: the column of the user, item, rating, time, event, quantity, basket, "
            "session, price, title or category. ROLE=none says that there is none."
        ),
    ] = ()
    context: Annotated[
        tuple[str, ...],
        _help("A column of context; part-of-day, weekend or season, from the time; or none."),
    ] = ()
    scale: Annotated[
        str | None, _help("LOW..HIGH: the scale of the ratings.", allow_leading_hyphen=True)
    ] = None
    weight: Annotated[tuple[str, ...], _help("TYPE=NUMBER: the weight of an event type.")] = ()
    liked: Annotated[
        float | None, _help("Turn ratings of this value and up into events, and drop the others.")
    ] = None
    core: Annotated[
        int | None, _help("Keep only users with this many items, and items with this many users.")
    ] = None
    implicit: Annotated[bool, _help("Infer ratings from events.")] = False
    half_life: Annotated[
        float | None, _help("The days after which an event counts half towards such a rating.")
    ] = None
    guest: Annotated[
        str | None, _help("A user id that stands for all guests.", allow_leading_hyphen=True)
    ] = None
    emails: Annotated[
        Literal["hash", "keep"] | None,
        _help("Whether to hash e-mail addresses as user ids. Those of a shop's export are hashed."),
    ] = None
    matrix: Annotated[
        bool, _help("The table has a row for each user and a column for each item.", group=_FORM)
    ] = False
    sheet: Annotated[str | None, _help("The sheet with the interactions.", group=_FORM)] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _help("How to read 03/04/20.", group=_FORM)
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, _help("The decimal mark.", group=_FORM)
    ] = None
    separator: Annotated[str | None, _help("What separates fields.", group=_FORM)] = None
    header: Annotated[
        Literal["yes", "no"] | None, _help("Whether a row names the columns.", group=_FORM)
    ] = None
    encoding: Annotated[str | None, _help("Such as cp1250 or shift-jis.", group=_FORM)] = None

    def load(self, source: str, test: Path | None = None) -> "Dataset":
        """Read the data, and say on stderr how it was read."""
        from likemind._core.progress import notice
        from likemind.cli.output import printable

        data = self.read(source, test).data
        first, *others = data.notes or [f"Read {data.name}."]
        if others[_MOST_NOTES_SHOWN:]:
            others[_MOST_NOTES_SHOWN:] = ["`likemind inspect` says more."]
        notice(printable(f"{first} Kept {data.description}.\n{' '.join(others)}".strip()))
        return data

    def read(self, source: str, test: Path | None = None) -> "Reading":
        from likemind.data.frames.options import ReadOptions
        from likemind.loading import Reading, read, refined

        weights = assignments(self.weight, "--weight")
        options = ReadOptions(
            columns=assignments(self.column, "--column"),
            context=[name for name in self.context if name != "none"] if self.context else None,
            scale=None if self.scale is None else _scale(self.scale),
            weights={name: _number(text, "--weight") for name, text in weights.items()},
            date_order=self.date_order,
            decimal=self.decimal,
            separator=self.separator and _SEPARATORS.get(self.separator, self.separator),
            header=None if self.header is None else self.header == "yes",
            encoding=self.encoding,
            sheet=self.sheet,
            format="matrix" if self.matrix else self.format,
            guest=self.guest,
            emails=self.emails,
        )
        reading = read(source, self.users, self.items, test, options)
        data = refined(reading.data, self.liked, self.core, self.implicit, self.half_life)
        return Reading(data, reading.builder)

    def arguments(self) -> list[str]:
        """The words of a command line that gives these options."""
        words = []
        for field in fields(self):
            value, flag = getattr(self, field.name), f"--{field.name.replace('_', '-')}"
            for each in value if isinstance(value, tuple) else [value]:
                if each is True:
                    words.append(flag)
                elif each is not None and each is not False:
                    text = repr(each).removesuffix(".0") if isinstance(each, float) else str(each)
                    words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
        return words

    @staticmethod
    def from_table(table: Mapping[str, Any], folder: Path) -> "DataOptions":
        """From the `[data]` table of an experiment file, whose paths start at `folder`."""
        if not table:
            return DataOptions()
        from pydantic import TypeAdapter, ValidationError

        types, given = get_type_hints(DataOptions), {}
        for key, value in table.items():
            if (name := _PLURALS.get(key, key).replace("-", "_")) not in types:
                raise unknown_name("data option", key, types)
            try:
                given[name] = TypeAdapter(types[name]).validate_python(_as_flag(name, value))
            except ValidationError as error:
                raise LikemindError(f"[data] {key}: {error.errors()[0]['msg']}.") from None
            if isinstance(given[name], Path):
                given[name] = folder / given[name].expanduser()
        return DataOptions(**given)


def assignments(given: Sequence[str], option: str) -> dict[str, str]:
    """The values of a repeated `option NAME=VALUE`."""
    for text in given:
        if "=" not in text:
            raise LikemindError(f"{option} takes NAME=VALUE, and {text!r} has no '='.")
    return {name.strip(): value for name, value in (text.split("=", 1) for text in given)}


def _as_flag(name: str, value: Any) -> Any:
    """A TOML value as the command line would give it."""
    if isinstance(value, dict):
        return [f"{key}={each}" for key, each in value.items()]
    if name == "scale" and isinstance(value, list):
        return "..".join(map(str, value))
    if name == "header" and isinstance(value, bool):
        return "yes" if value else "no"
    if name == "context" and value == []:
        return ["none"]
    return [value] if name in ("column", "context", "weight") and isinstance(value, str) else value


def _scale(text: str) -> tuple[float, float]:
    if not (bounds := re.fullmatch(r"\s*(-?[\d.]*\d)\s*(?:\.\.|[-,:]|to)\s*(-?[\d.]+)\s*", text)):
        raise LikemindError(f"--scale takes LOW..HIGH, such as 1..5, and not {text!r}.")
    return _number(bounds[1], "--scale"), _number(bounds[2], "--scale")


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise LikemindError(f"{option} needs a number, and {text!r} is not one.") from None
