"""A model's settings and state, and the writing of model files. `saving` reads them.

A file's manifest holds each value as JSON: a number, text, null or a list as itself, and
anything else as `{tag: content}`. It names models, never a class to import: a record (a
dataclass or named tuple) gets its class from the annotation of the attribute that holds it.
"""

import dataclasses
import inspect
from collections.abc import Sequence
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
import scipy.sparse

from likemind import __version__
from likemind._core.archive import Member, write_archive
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind._core.forks import require_polars
from likemind._core.settings import Settings
from likemind._core.sparse import Sparse
from likemind._core.specs import format_spec
from likemind.data.contents import Contents
from likemind.data.dataset import Dataset

FORMAT = 2
KIND = "likemind model"
SUBCLASSES: dict[str, Any] = {}  # every model class that has been defined, by name

Value = TypeVar("Value")


class stored(cached_property[Value]):
    """State that only lists need: computed before the first list, and saved with the model."""


@dataclasses.dataclass
class SavedModel:
    """A model as its file has it, for `Model.migrate` to edit in place.

    Attributes:
        name: The model's name. Setting another name loads the file as that model.
        version: The `state_version` of the class that saved it.
        settings: The value of every setting, defaults included.
        given: The names of the settings that the user gave.
        state: What `get_state` returned, with dataclasses and named tuples as dicts.
        data: The training data.
    """

    name: str
    version: int
    settings: dict[str, Any]
    given: set[str]
    state: dict[str, Any]
    data: Dataset


class Stateful:
    """The part of `Model` that a file keeps: a name, settings, training data and state."""

    name: ClassVar[str]
    settings_class: ClassVar[type[Settings]] = Settings
    state_version: ClassVar[int] = 1

    settings: Settings

    def __init_subclass__(cls) -> None:
        if (annotation := inspect.get_annotations(cls).get("settings")) is not None:
            cls.settings_class = (
                get_type_hints(cls)["settings"] if isinstance(annotation, str) else annotation
            )
        cls.__signature__ = cls.settings_class.signature()  # type: ignore[attr-defined]
        if "name" in vars(cls):
            SUBCLASSES[cls.name] = cls
            cls.__doc__ = cls.settings_class.documented(cls.__doc__)

    def __init__(self, /, **settings: Any) -> None:
        self.settings = self.settings_class.parse(self.name, settings)
        self._data: Dataset | None = None

    @property
    def data(self) -> Dataset:
        """The training data."""
        if self._data is None:
            raise LikemindError(f"{self.name} has not been fitted. Call fit(data) first.")
        return self._data

    @property
    def spec(self) -> str:
        """The name and the given settings as text that `likemind.model` takes."""
        return format_spec(self.name, self.settings.given())

    def get_state(self) -> dict[str, Any]:
        """What `save` keeps: by default, the annotated attributes and `stored` properties.

        Override it, with `set_state`, in a model that holds another library's object.

        Returns:
            Values by name: arrays, sparse matrices, Polars tables, bytes, numbers, text,
            other models, and lists, tuples, sets and dicts of these.

        Example:
            >>> "weights" in lm.ItemKNN().fit(lm.load("demo:rows=2000")).get_state()
            True
        """
        kind, hints = type(self), state_hints(type(self))
        if kind.get_state is Stateful.get_state:
            for name in vars(self).keys() - hints.keys() - {"settings"}:
                if name[0] != "_" and not isinstance(getattr(kind, name, None), cached_property):
                    raise LikemindError(
                        f"{kind.__name__}.{name} would be lost. Annotate it in the class body."
                    )
        return {name: getattr(self, name) for name in hints}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore what `get_state` returned. `settings` and `data` are already set.

        Args:
            state: Values by name. Arrays may be mapped from the file.
        """
        for name in state_hints(type(self)):
            if name in state:
                setattr(self, name, state[name])
            elif not hasattr(type(self), name):
                raise LikemindError(
                    f"The saved {self.name} has no {name!r}. Train it again, or give "
                    f"{type(self).__name__} a higher `state_version` and a `migrate` method."
                )

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        """Bring a model that was saved with a lower `state_version` up to date.

        Args:
            saved: Its settings and state, to edit in place.
        """


def state_hints(kind: type[Stateful]) -> dict[str, Any]:
    """The type of each annotated attribute and `stored` property."""
    hints = get_type_hints(kind)
    hints = {name: hint for name, hint in hints.items() if ClassVar not in (hint, get_origin(hint))}
    for name, member in inspect.getmembers(kind, lambda member: isinstance(member, stored)):
        hints[name] = get_type_hints(member.func).get("return", Any)
    del hints["settings"]
    return hints


def is_record(kind: Any) -> bool:
    """Whether `kind` is a dataclass or a named tuple."""
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def field_names(kind: Any) -> Sequence[str]:
    """The fields of a record that are saved: all but those with the metadata `saved=False`."""
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        return [each.name for each in fields if each.init and each.metadata.get("saved", True)]
    return list(kind._fields)


def alternatives(hint: Any) -> list[Any]:
    """The types that a hint allows, with unions and aliases opened."""
    origin = get_origin(hint) or hint
    if hasattr(origin, "__value__"):  # a `type` alias, such as NumPy's NDArray
        return alternatives(origin.__value__)
    if origin is Annotated:
        return alternatives(get_args(hint)[0])
    if origin in (Union, UnionType):
        return [kind for each in get_args(hint) for kind in alternatives(each)]
    return [hint]


def element_hints(hint: Any, count: int) -> list[Any]:
    """The hints of a container's elements, or of a mapping's values."""
    for kind in alternatives(hint):
        if arguments := get_args(kind):
            if get_origin(kind) is tuple and ... not in arguments and len(arguments) == count:
                return list(arguments)
            return [arguments[0] if ... in arguments else arguments[-1]] * count
    return [Any] * count


def save_model(model: Stateful, path: PathLike) -> None:
    """Write a fitted model's file, which replaces any other only once it is complete."""
    require_polars("Saving a model")
    encoder = _Encoder()
    manifest = {"kind": KIND, "format": FORMAT, "likemind": __version__, "spec": model.spec}
    manifest |= {"model": encoder.model(model), "datasets": encoder.datasets}
    write_archive(path, manifest, encoder.members)


class _Encoder:
    """Turns values into tagged JSON, and collects the arrays and tables that it refers to."""

    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.datasets: list[dict[str, Any]] = []
        # What is shared is written once. Holding each object keeps its id from being reused.
        self._written: dict[int, tuple[Any, Any]] = {}

    def model(self, model: Stateful) -> dict[str, Any]:
        data, hints = self.encode(model.data)["dataset"], state_hints(type(model))
        state = {}
        for key, value in model.get_state().items():
            try:
                state[key] = self.encode(value, hints.get(key, Any))
            except TypeError as error:
                raise LikemindError(
                    f"{type(model).__name__}.{key} cannot be saved: {error}"
                ) from None
        return {
            "name": model.name,
            "version": model.state_version,
            "settings": _settings(model.settings),
            "data": data,
            "state": state,
        }

    def encode(self, value: Any, hint: Any = Any) -> Any:
        match value:
            case np.ndarray() | pl.DataFrame() | pl.Series() | Dataset():
                if id(value) not in self._written:
                    self._written[id(value)] = value, self._reference(value)
                return self._written[id(value)][1]
            case np.generic():
                return {"scalar": [value.dtype.str, value.tobytes().hex()]}
            case None | str() | int() | float():
                return value
            case bytes() | bytearray():
                return {"bytes": self.encode(np.frombuffer(value, np.uint8))}
            case Stateful():
                return {"model": self.model(value)}
            case Sparse():
                return {"sparse": [self.encode(part) for part in value]}
            case _ if scipy.sparse.issparse(value):
                csr, is_matrix = value.tocsr(), scipy.sparse.isspmatrix(value)
                parts = [self.encode(part) for part in (csr.data, csr.indices, csr.indptr)]
                return {"scipy": [parts, list(map(int, csr.shape)), value.format, is_matrix]}
            case _ if isinstance(value, Settings) or is_record(type(value)):
                if type(value) not in (get_origin(each) or each for each in alternatives(hint)):
                    raise TypeError(f"its annotation must name {type(value).__name__}.")
                if isinstance(value, Settings):
                    return self.encode(_settings(value))
                return {"record": self._fields(value, type(value))}
            case dict():
                values = map(self.encode, value.values(), element_hints(hint, len(value)))
                return {"dict": [list(map(self.encode, value)), list(values)]}
            case list() | tuple() | set() | frozenset():
                items = list(map(self.encode, value, element_hints(hint, len(value))))
                tag = next(k for k in (list, tuple, set, frozenset) if isinstance(value, k))
                return items if tag is list else {tag.__name__: items}
        raise TypeError(
            f"it holds a {type(value).__name__}. Write `get_state` and `set_state`, which turn "
            "it into arrays, bytes, numbers or text and back."
        )

    def _fields(self, record: Any, kind: Any) -> dict[str, Any]:
        hints = get_type_hints(kind)
        return {
            name: self.encode(getattr(record, name), hints.get(name, Any))
            for name in field_names(kind)
        }

    def _reference(self, value: np.ndarray | pl.DataFrame | pl.Series | Dataset) -> dict[str, Any]:
        if isinstance(value, Dataset):
            self.datasets.append(self._fields(value, Contents))
            return {"dataset": len(self.datasets) - 1}
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            raise TypeError("it holds an array of Python objects. Give the array a dtype.")
        name = f"{len(self.members)}.{'npy' if isinstance(value, np.ndarray) else 'parquet'}"
        self.members[name] = value.to_frame() if isinstance(value, pl.Series) else value
        return {"series" if isinstance(value, pl.Series) else "member": name}


def _settings(settings: Settings) -> dict[str, Any]:
    return {"values": settings.model_dump(mode="json"), "given": list(settings.given())}
