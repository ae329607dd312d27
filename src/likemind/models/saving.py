"""Saving and loading models.

The manifest names a model, never a class to import. Its state is rebuilt from the annotations
of the class that is registered under that name.
"""

import dataclasses
import inspect
import struct
import zipfile
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

import likemind
from likemind._core.archive import Member, read_archive, write_archive
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind._core.settings import Settings
from likemind._core.sparse import Sparse
from likemind.data.contents import Contents
from likemind.data.dataset import Dataset
from likemind.models.base import Model, stored
from likemind.models.registry import model_class

FORMAT = 1
_KIND = "likemind model"
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    struct.error,
    pl.exceptions.PolarsError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save_model(model: Model, path: PathLike) -> None:
    model.prepare()
    packer = _Packer()
    manifest = {"kind": _KIND, "format": FORMAT, "likemind": likemind.__version__}
    manifest |= {"spec": model.spec, "model": packer.pack(model), "datasets": packer.datasets}
    write_archive(path, manifest, packer.members)


def load_model(path: PathLike, *, memory_map: bool = False) -> Model:
    """Open a saved model. With `memory_map`, processes share its arrays through the file."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise LikemindError(f"There is no model file at {path}. Make one with `likemind train`.")
    try:
        manifest, members = read_archive(path, memory_map)
        if manifest["kind"] != _KIND:
            raise LikemindError(f"{path} is not a likemind model.")
        if manifest["format"] > FORMAT:
            raise LikemindError(
                f"{path} was saved by likemind {manifest['likemind']} in format "
                f"{manifest['format']}, and this version reads up to {FORMAT}. Upgrade likemind."
            )
        return _Unpacker(manifest["datasets"], members).model(manifest["model"])
    except LikemindError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise LikemindError(f"{path} is damaged, or is not a likemind model: {error}.") from error


def _state_types(kind: type[Model]) -> dict[str, Any]:
    hints = get_type_hints(kind)
    types = {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}
    for name, member in inspect.getmembers(kind, lambda member: isinstance(member, stored)):
        types[name] = get_type_hints(member.func)["return"]
    del types["settings"]
    return types


class _Packer:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.datasets: list[Any] = []
        # Holding each object keeps its id from being reused.
        self._packed: dict[int, tuple[Any, Any]] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | pl.DataFrame | pl.Series | Dataset):
            if id(value) not in self._packed:
                self._packed[id(value)] = value, self._reference(value)
            return self._packed[id(value)][1]
        if isinstance(value, Model):
            return self._model(value)
        if isinstance(value, Settings):
            return {"values": value.model_dump(mode="json"), "given": list(value.given())}
        if dataclasses.is_dataclass(value):
            return self._fields(value, type(value))
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {key: self.pack(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.pack(each) for each in value]
        if value is None or isinstance(value, str | int | float | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        raise LikemindError(
            f"A {type(value).__name__} cannot be saved. A model's state may hold arrays, Polars "
            "tables, numbers, text, other models, and lists, records and dicts (by text) of these."
        )

    def _fields(self, value: Any, kind: Any) -> dict[str, Any]:
        return {
            each.name: self.pack(getattr(value, each.name)) for each in dataclasses.fields(kind)
        }

    def _reference(self, value: np.ndarray | pl.DataFrame | pl.Series | Dataset) -> str | int:
        if isinstance(value, Dataset):
            self.datasets.append(self._fields(value, Contents))
            return len(self.datasets) - 1
        name = f"{len(self.members)}.{'npy' if isinstance(value, np.ndarray) else 'parquet'}"
        self.members[name] = value.to_frame() if isinstance(value, pl.Series) else value
        return name

    def _model(self, model: Model) -> dict[str, Any]:
        types = _state_types(type(model))
        for name in vars(model).keys() - types.keys() - {"settings"}:
            recomputed = isinstance(getattr(type(model), name, None), cached_property)
            if not recomputed and not name.startswith("_"):
                raise LikemindError(
                    f"{type(model).__name__}.{name} would be lost. Annotate it in the class body."
                )
        return {
            "name": model.name,
            "settings": self.pack(model.settings),
            "data": self.pack(model.data),
            "state": {name: self.pack(getattr(model, name)) for name in types},
        }


class _Unpacker:
    def __init__(self, datasets: list[Any], members: dict[str, Member]) -> None:
        self._members = members
        self._datasets = [Dataset.of(self.unpack(each, Contents)) for each in datasets]

    def model(self, packed: dict[str, Any]) -> Model:
        kind = model_class(packed["name"])
        settings = self.unpack(packed["settings"], kind.settings_class)
        model = kind(**{name: getattr(settings, name) for name in settings.model_fields_set})
        # With the defaults of the release that saved it.
        model.settings = settings
        model._data = self._datasets[packed["data"]]
        for name, hint in _state_types(kind).items():
            setattr(model, name, self.unpack(packed["state"][name], hint))
        return model

    def unpack(self, packed: Any, hint: Any) -> Any:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if hasattr(origin, "__value__"):  # a `type` alias, such as NumPy's NDArray
            return self.unpack(packed, origin.__value__)
        if origin in (Union, UnionType):
            kinds = [each for each in arguments if each is not NoneType]
            return packed if packed is None or len(kinds) > 1 else self.unpack(packed, kinds[0])
        if packed is None or not isinstance(origin, type):
            return packed
        if origin in (np.ndarray, pl.DataFrame):
            return self._members[packed]
        if origin is pl.Series:
            return pl.DataFrame(self._members[packed]).to_series()
        if origin is Dataset:
            return self._datasets[packed]
        if issubclass(origin, Model):
            return self.model(packed)
        if issubclass(origin, Settings):
            checked = origin(**packed["values"])
            return origin.model_construct(set(packed["given"]), **dict(checked))
        if origin is Sparse and "starts" in packed:  # the first release's names for CSR arrays
            packed = dict(zip(Sparse._fields, packed.values(), strict=True))
        if dataclasses.is_dataclass(origin) or hasattr(origin, "_fields"):
            hints = get_type_hints(origin)
            return origin(**{name: self.unpack(each, hints[name]) for name, each in packed.items()})
        if origin is dict and arguments:
            return {key: self.unpack(each, arguments[1]) for key, each in packed.items()}
        if origin in (list, tuple) and arguments:
            if origin is list or arguments[-1] is ...:
                arguments = arguments[:1] * len(packed)
            return origin(map(self.unpack, packed, arguments))
        return packed
