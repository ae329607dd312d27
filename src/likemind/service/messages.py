"""The bodies and queries that the API takes, and the answers that it gives."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from likemind._core.errors import LikemindError
from likemind.data.ids import id_text
from likemind.pipeline.rules.syntax import MOST_CHARACTERS
from likemind.service import limits

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MOST_FIELDS = 24
_CONDITION = re.compile(r"(.+?)(<=|>=|=)(.*)", re.DOTALL)
_WHERE = "NAME=VALUE, NAME>=NUMBER or NAME<=NUMBER. One name's values are alternatives."
WITHOUT_NUL = r"^[^\x00]*$"  # PostgreSQL cannot hold that character


def as_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def _spelt(value: Any) -> Any:
    if type(value) is bool:
        return str(value).lower()
    return id_text(value) if type(value) in (int, float) else value


def _whole_spelt(value: Any) -> Any:
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return id_text(value) if is_whole else value


def _in_utc(time: datetime) -> datetime:
    if time.year < 1900:
        raise ValueError("It should not be before 1900.")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _attribute(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, list) and len(value) > limits.MOST_IN_A_BATCH:
        raise ValueError(f"It should have at most {limits.MOST_IN_A_BATCH:,} values.")
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str):
            each.encode()  # half of a surrogate pair raises a ValueError here
        fits = len(each) <= limits.MOST_TEXT_CHARACTERS if isinstance(each, str) else False
        if not fits and not (isinstance(each, int | float) and abs(each) < 2**63):
            raise ValueError(
                "It should be null, or one or a list of: a finite number, true, false, "
                f"or a text of at most {limits.MOST_TEXT_CHARACTERS:,} characters."
            )
    return value


Name = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.MOST_ID_CHARACTERS, pattern=WITHOUT_NUL)
]
Id = Annotated[Name, BeforeValidator(_whole_spelt, json_schema_input_type=Name | int)]
Label = Annotated[
    str,
    StringConstraints(max_length=limits.MOST_ID_CHARACTERS),
    BeforeValidator(_spelt, json_schema_input_type=str | float | bool),
]
Value = Annotated[float, Field(ge=-limits.LARGEST_VALUE, le=limits.LARGEST_VALUE)]
Time = Annotated[datetime, AfterValidator(_in_utc)]
Context = Annotated[dict[Name, Label | None], Field(max_length=limits.MOST_CONDITIONS)]
_Scalar = str | float | bool
_Attribute = Annotated[
    Any, BeforeValidator(_attribute, json_schema_input_type=_Scalar | list[_Scalar] | None)
]
Attributes = Annotated[dict[Name, _Attribute], Field(max_length=limits.MOST_ATTRIBUTES)]
Ids = Annotated[list[Id], Field(max_length=limits.MOST_IN_A_BATCH)]
_Choices = Annotated[list[Label], Field(max_length=limits.MOST_IN_A_BATCH)]
RuleText = Annotated[str, StringConstraints(max_length=MOST_CHARACTERS)]
Conditions = Annotated[
    list[Annotated[str, StringConstraints(pattern=r"^[^=]+=")]],
    Field(max_length=limits.MOST_CONDITIONS * 8),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _has_few_fields(cls, given: Any) -> Any:
        """Naming each of a million unknown fields would take seconds."""
        if isinstance(given, dict) and len(given) > _MOST_FIELDS:
            raise ValueError(f"Its fields should be among: {', '.join(cls.model_fields)}.")
        return given


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class _Length(BaseModel):
    n: int = Field(10, ge=1, le=limits.MOST_ITEMS, description="Its length. `rerank` gives all.")
    details: bool = Field(False, description="Add each item's title and attributes.")


class FilterQuery(_Length):
    where: Conditions = Field([], description=_WHERE)
    among: Ids | None = Field(None, description="Only these items, or those to `rerank`.")

    def filters(self) -> dict[str, Any]:
        """As `Model.recommend` takes them."""
        filters: dict[str, Any] = {}
        for match in filter(None, map(_CONDITION.fullmatch, self.where)):
            name, comparison, value = match.groups()
            wanted = filters.setdefault(name, [] if comparison == "=" else {})
            if isinstance(wanted, list) != (comparison == "="):
                raise LikemindError(f"Give {name!r} either values or bounds.")
            if isinstance(wanted, list):
                wanted.append(value)
            else:
                wanted["min" if comparison == ">=" else "max"] = value
        return filters


class ListOptions(_Length):
    placement: Name | None = Field(None, description="Built in, or from `PUT /placements/{name}`.")
    rules: list[RuleText] = Field(
        [], max_length=limits.MOST_REQUEST_RULES, description="Added to the placement's rules."
    )
    offset: int = Field(0, ge=0, lt=limits.MOST_ITEMS, description="Items to pass over.")
    cursor: str = Field(
        "",
        pattern=r"^[A-Za-z0-9_-]*$",
        max_length=limits.MOST_ITEMS * 6,
        description="The `next` of the page before.",
    )
    time: Time | None = Field(None, description="When it is for. By default, the end of the data.")
    repeats: bool | None = Field(None, description="Allow own items. By default the model decides.")
    explain: bool = Field(False, description="Add the parts of each score.")


class ListQuery(ListOptions, FilterQuery):
    context: Conditions = Field([], description="NAME=VALUE, by a name that the model knows.")


class UserListQuery(ListQuery):
    preview: bool = Field(False, description="Nobody is shown it, so do not log or count it.")
    item: Id | None = Field(None, description="The product whose page the list is for.")


class SimilarQuery(ListQuery):
    user: Id | None = Field(None, description="Who will see it. What they rejected is left out.")


class ListRequest(ListOptions, Body):
    model_config = example(history=["sku-1", "sku-7"], n=3)

    user: Id | None = Field(None, description="Whose stored events come before `history`.")
    item: Id | None = Field(None, description="The product whose page the list is for.")
    history: Ids | Annotated[dict[Name, Value], Field(max_length=limits.MOST_IN_A_BATCH)] | None = (
        Field(None, description="Item ids, oldest first, or a map of ids to ratings. Or the cart.")
    )
    attributes: Attributes = Field({}, description="The user's, for models that use them.")
    where: Annotated[
        dict[Name, Label | _Choices | dict[Literal["min", "max"], Label]],
        Field(max_length=limits.MOST_CONDITIONS),
    ] = Field({}, description="For each attribute: a value, a list of them, or `min` and `max`.")
    among: Ids | None = Field(None, description="Only these items, or those to `rerank`.")
    context: Context = Field({}, description="By names that the model knows.")


class Pair(Body):
    model_config = example(user="u1", item="sku-1")

    user: Id = Field(description="Who would rate.")
    item: Id = Field(description="What they would rate.")
    context: Context = Field(default_factory=dict, description="By names that the model knows.")


class Reason(BaseModel):
    reason: str = Field(description="One part of the score, in words.")
    contribution: float = Field(description="What it adds to the score.")


class Recommendation(BaseModel):
    item: str | int = Field(description="Its id, as the model's data had it.")
    score: float = Field(description="Scores of different sources are not on one scale.")
    source: str = Field(description="Such as model, popular (the fallback), baskets or pinned.")
    title: str | None = Field(None, description="With `details`.")
    attributes: dict[str, Any] | None = Field(None, description="With `details`.")
    why: list[Reason] | None = Field(None, description="With `explain`.")


class Recommendations(BaseModel):
    items: list[Recommendation] = Field(description="The best first.")
    next: str | None = Field(None, description="The cursor of the next page, if there is one.")
    list_id: str | None = Field(description="Send it with its events. Null for a preview.")
    variant: str | None = Field(None, description="In an experiment: the user's, or `interleaved`.")


class Item(BaseModel):
    item: str | int = Field(description="Its id, as the model's data had it.")
    title: str = Field(description="Its id, if it has no title.")
    attributes: dict[str, Any] = Field(description="With every acknowledged change.")
    in_stock: bool = Field(description="If false, it appears in no list.")


class Items(BaseModel):
    items: list[Item] = Field(description="One page of the catalogue.")


class Prediction(BaseModel):
    user: str = Field(description="As asked.")
    item: str = Field(description="As asked.")
    rating: float = Field(description="On the scale of the model's data.")
    source: str = Field(description="model, or the name of the fallback that answered.")


class Predictions(BaseModel):
    predictions: list[Prediction] = Field(description="In the order of the pairs.")


class Fault(BaseModel):
    loc: list[str | int] = Field(description="The path to the field.")
    msg: str = Field(description="What is wrong with it.")
    type: str = Field(description="The kind of fault, for programs.")


class Failure(BaseModel):
    detail: str | list[Fault] = Field(description="The cause, or for a 422 the faulty fields.")
