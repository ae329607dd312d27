"""Reading model files, of this format and of earlier ones. `state` writes them."""

import struct
import zipfile
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import numpy as np
import polars as pl
import scipy.sparse

from likemind._core.archive import Member, read_archive
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind._core.forks import require_polars
from likemind._core.settings import Settings
from likemind._core.sparse import Sparse
from likemind.data.contents import Contents
from likemind.data.dataset import Dataset
from likemind.models.base import Model
from likemind.models.registry import model_class
from likemind.models.state import (
    FORMAT,
    KIND,
    SavedModel,
    alternatives,
    element_hints,
    field_names,
    is_record,
    state_hints,
)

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
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}


def load_model(path: PathLike, *, memory_map: bool = False) -> Model:
    """Open a saved model. Nothing in the file is run as code.

    Args:
        path: A file that `Model.save` or `likemind train` wrote, in this or an earlier release.
        memory_map: Leave the arrays in the file, so that processes share one copy.

    Returns:
        The fitted model, with its training data.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lm.ItemKNN(k=20).fit(lm.load("demo:rows=2000")).save(f"{folder}/shop.model")
        ...     lm.load_model(f"{folder}/shop.model").spec
        'item-knn:k=20'
    """
    require_polars("Loading a model")
    path = Path(path).expanduser()
    if not path.is_file():
        raise LikemindError(f"There is no model file at {path}. Make one with `likemind train`.")
    try:
        manifest, members = read_archive(path, memory_map)
        if manifest["kind"] != KIND:
            raise LikemindError(f"{path} is not a likemind model.")
        if manifest["format"] > FORMAT:
            raise LikemindError(
                f"{path} was saved by likemind {manifest['likemind']} in format "
                f"{manifest['format']}, and this version reads up to {FORMAT}. Upgrade likemind."
            )
        if manifest["format"] == 1:
            manifest = _from_format_1(manifest, members)
        return _Decoder(manifest, members).model(manifest["model"])
    except LikemindError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise LikemindError(f"{path} is damaged, or is not a likemind model: {error}.") from error


def _from_format_1(manifest: dict[str, Any], members: dict[str, Member]) -> dict[str, Any]:
    """Tag a format-1 manifest, whose values are known by their shape. Annotations do the rest."""

    def tagged(value: Any, members: dict[str, Member] = members) -> Any:
        match value:
            case str() if value in members:
                return {"member": value}
            case list():
                return [tagged(each, members) for each in value]
            case {"name": str(), "settings": {"given": _}, "data": int(), "state": dict(state)}:
                return {"model": value | {"version": 1, "state": tagged(state)["record"]}}
            case {"starts": starts, "columns": columns, "values": values, "width": width}:
                return {"sparse": tagged([starts, columns, values, width])}
            case dict():
                return {"record": {key: tagged(each, members) for key, each in value.items()}}
        return value

    # The user's own text, where "3.npy" is a name and not a reference.
    text = ("context", "event_types", "name", "notes")
    datasets = [
        {key: tagged(each, {} if key in text else members) for key, each in dataset.items()}
        for dataset in manifest["datasets"]
    ]
    return manifest | tagged(manifest["model"]) | {"datasets": datasets}  # type: ignore[no-any-return]


class _Decoder:
    """Turns tagged JSON back into values."""

    def __init__(self, manifest: dict[str, Any], members: dict[str, Member]) -> None:
        self._members = members
        self._datasets: list[Dataset] = []
        for encoded in manifest["datasets"]:
            fields = self.decode({"record": encoded})
            if manifest["format"] == 1:
                Contents.migrate(fields)
            self._datasets.append(Dataset.of(self.typed(fields, Contents)))

    def model(self, encoded: dict[str, Any]) -> Model:
        saved = SavedModel(
            name=encoded["name"],
            version=encoded["version"],
            settings=encoded["settings"]["values"],
            given=set(encoded["settings"]["given"]),
            state=self.decode({"record": encoded["state"]}),
            data=self._datasets[encoded["data"]],
        )
        kind = model_class(saved.name)
        if saved.version > kind.state_version:
            raise LikemindError(
                f"This {saved.name} was saved with state version {saved.version}, and the "
                f"installed one reads up to {kind.state_version}. Upgrade its package."
            )
        if saved.version < kind.state_version:
            kind.migrate(saved)
            kind = model_class(saved.name)
        model = kind(**kind.settings_class.restore(saved.name, saved.settings, saved.given).given())
        model._data = saved.data
        hints = state_hints(kind)
        model.set_state(
            {key: self.typed(value, hints.get(key, Any)) for key, value in saved.state.items()}
        )
        return model

    def decode(self, encoded: Any) -> Any:
        """The value, with its records as dicts."""
        if isinstance(encoded, list):
            return [self.decode(each) for each in encoded]
        if not isinstance(encoded, dict):
            return encoded
        [(tag, content)] = encoded.items()
        match tag:
            case "member":
                return self._members[content]
            case "series":
                return pl.DataFrame(self._members[content]).to_series()
            case "dataset":
                return self._datasets[content]
            case "model":
                return self.model(content)
            case "scalar":
                return np.frombuffer(bytes.fromhex(content[1]), content[0])[0]
            case "bytes":
                return self.decode(content).tobytes()
            case "sparse":
                return Sparse(*self.decode(content))
            case "scipy":
                parts, shape, layout, is_matrix = self.decode(content)
                csr = scipy.sparse.csr_matrix if is_matrix else scipy.sparse.csr_array
                return csr(tuple(parts), tuple(shape)).asformat(layout)
            case "record":
                return {name: self.decode(each) for name, each in content.items()}
            case "dict":
                return dict(zip(*self.decode(content), strict=True))
        return _COLLECTIONS[tag](self.decode(content))

    def typed(self, value: Any, hint: Any) -> Any:
        """The value, with the records that its annotation names rebuilt."""
        kinds = [get_origin(each) or each for each in alternatives(hint)]
        if type(value) is dict:
            for kind in kinds:
                if isinstance(kind, type) and issubclass(kind, Settings):
                    return kind.restore(kind.__name__, value["values"], value["given"])
            if (records := list(filter(is_record, kinds))) and dict not in kinds:
                kind = min(records, key=lambda kind: len(value.keys() ^ field_names(kind)))
                hints, names = get_type_hints(kind), value.keys() & field_names(kind)
                return kind(**{name: self.typed(value[name], hints.get(name)) for name in names})
            values = map(self.typed, value.values(), element_hints(hint, len(value)))
            return dict(zip(value, values, strict=True))
        # Format 1 has no tags for tuples, series and datasets.
        if type(value) in (list, *_COLLECTIONS.values()):
            kind = tuple if tuple in kinds and type(value) not in kinds else type(value)
            return kind(map(self.typed, value, element_hints(hint, len(value))))
        if isinstance(value, pl.DataFrame) and pl.Series in kinds and pl.DataFrame not in kinds:
            return value.to_series()
        if isinstance(value, int) and Dataset in kinds and int not in kinds:
            return self._datasets[value]
        return value
