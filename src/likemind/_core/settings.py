"""Typed, frozen settings: the one source of specs, help, reference docs and search spaces."""

import copy
import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from likemind._core.errors import LikemindError, unknown_name
from likemind._core.specs import split_outside_parentheses, unwrap


@dataclass(frozen=True)
class Range:
    """The values that tuning tries for a number. Whole bounds give whole values.

    Args:
        low: The smallest value.
        high: The largest value.
        log: Whether to sample evenly on a logarithmic scale.

    Example:
        >>> lm.Range(1.0, 1000.0, log=True).high
        1000.0
    """

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class _Searched:
    space: Range | Sequence[Any]


def setting(
    default: Any, description: str, *, search: Range | Sequence[Any] | None = None, **limits: Any
) -> Any:
    """Declare a field of a `Settings` class.

    Args:
        default: Its value where the user gives none.
        description: Its meaning, for `help`, `likemind models NAME` and the reference.
        search: What tuning tries: a `Range`, or a list of values.
        **limits: Pydantic's constraints, such as `ge=1` or `lt=100`.

    Returns:
        The field.

    Example:
        >>> class Neighbours(lm.Settings):
        ...     k: int = lm.setting(20, "How many count.", ge=1, search=lm.Range(5, 200))
        >>> Neighbours.search_space()
        {'k': Range(low=5, high=200, log=False)}
    """
    field = Field(default, description=description, **limits)
    if search is not None:
        field.metadata.append(_Searched(search))
    return field


class Settings(BaseModel):
    """The base of a model's settings: a frozen Pydantic model that refuses unknown names.

    Example:
        >>> class Neighbours(lm.Settings):
        ...     k: int = lm.setting(20, "How many count.", ge=1)
        >>> Neighbours.parse("my-model", {"k": "40"}).given()
        {'k': 40}
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, owner: str, values: Mapping[str, Any]) -> Self:
        """Check `values`, which may be a spec's text. `owner` is named in messages."""
        for key in values:
            if key not in cls.model_fields:
                raise unknown_name(f"{owner} setting", key, cls.model_fields)
        try:
            return cls(**{key: cls._from_text(key, value) for key, value in values.items()})
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            culprit = f"{first['loc'][0]}={first['input']!r}: " if first["loc"] else ""
            raise LikemindError(f"{owner}: {culprit}{reason}.") from None

    @classmethod
    def restore(cls, owner: str, values: Mapping[str, Any], given: Collection[str]) -> Self:
        """Saved settings. One that differs from today's default counts as given."""
        saved = cls.parse(owner, {key: values[key] for key in cls.model_fields if key in values})
        named = {
            key
            for key, field in cls.model_fields.items()
            if key in given or getattr(saved, key) != field.get_default(call_default_factory=True)
        }
        return cls.model_construct(named, **dict(saved))

    @classmethod
    def with_defaults(cls, name: str, /, **defaults: Any) -> type[Self]:
        """A subclass with other defaults, for a variant of a model. Bind it to `name` globally."""
        fields: dict[str, Any] = {}
        for key, default in defaults.items():
            field = copy.copy(cls.model_fields[key])
            field.default = default
            fields[key] = field.annotation, field
        return create_model(name, __base__=cls, __module__=cls.__module__, **fields)

    @classmethod
    def signature(cls) -> inspect.Signature:
        """The settings as keyword arguments, with their types and defaults."""
        return inspect.Signature(
            [
                inspect.Parameter(
                    key,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=inspect.Parameter.empty
                    if field.is_required()
                    else field.get_default(call_default_factory=True),
                    annotation=field.annotation,
                )
                for key, field in cls.model_fields.items()
            ]
        )

    @classmethod
    def documented(cls, docstring: str | None) -> str:
        """The docstring with the settings as its `Args` section, which precedes any example."""
        text, example, rest = inspect.cleandoc(docstring or "").partition("\n\nExample:")
        if cls.model_fields and "\nArgs:" not in text:
            lines = [f"    {key}: {field.description}" for key, field in cls.model_fields.items()]
            text = "\n".join([text, "", "Args:", *lines])
        return text + example + rest

    @classmethod
    def _from_text(cls, key: str, value: Any) -> Any:
        annotation = cls.model_fields[key].annotation
        if not isinstance(value, str):
            return value
        if value == "none" and type(None) in get_args(annotation):
            return None
        if tuple in map(get_origin, (annotation, *get_args(annotation))):
            return [unwrap(part) for part in split_outside_parentheses(value, "+")]
        return value

    @classmethod
    def search_space(cls) -> dict[str, Range | Sequence[Any]]:
        """What tuning tries, for each setting that has a `search`."""
        return {
            name: note.space
            for name, field in cls.model_fields.items()
            for note in field.metadata
            if isinstance(note, _Searched)
        }

    def given(self) -> dict[str, Any]:
        """The settings that were named, in the order of their declaration."""
        return self.model_dump(mode="json", exclude_unset=True)
