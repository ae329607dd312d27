"""Experiments written as TOML files."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from likemind._core.errors import LikemindError, unknown_name
from likemind._core.specs import format_value
from likemind.experiments.plan import Options, expand_models
from likemind.models.registry import model_class

_KEYS = ("data", "test", "models", "out", *Options.model_fields)


@dataclass(frozen=True)
class Experiment:
    """Paths in a file are relative to the file's folder; here they are already resolved."""

    source: str
    reading: Mapping[str, Any] = field(default_factory=dict)  # the rest of the `data` table
    models: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    test: Path | None = None
    out: Path | None = None


def read_experiment(path: Path) -> Experiment:
    try:
        return _experiment(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except OSError as error:
        raise LikemindError(f"Cannot read {path}: {error.strerror}.") from None
    except (LikemindError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LikemindError(f"{path}: {error}") from None


def _experiment(written: Mapping[str, Any], folder: Path) -> Experiment:
    table = {key.replace("-", "_"): value for key, value in written.items()}
    for key in table:
        if key not in _KEYS:
            raise unknown_name("key", key, _KEYS)
    data = table.pop("data", None)
    reading = dict(data) if isinstance(data, dict) else {"source": data}
    if not isinstance(source := reading.pop("source", None), str):
        raise LikemindError('Name the data with data = "FILE", or with source in a [data] table.')
    beside = folder / Path(source).expanduser()
    # Anything else is left for the loader: "demo", a public set's name or a store's URL.
    is_path = beside.exists() or (bool(beside.suffix) and ":" not in source)

    entries = table.pop("models", [])
    models = tuple(map(_model_spec, entries if isinstance(entries, list) else [entries]))
    expand_models(models)
    test, out = (_path(key, table.pop(key, None), folder) for key in ("test", "out"))
    if isinstance(split := table.get("split"), dict):
        table["split"] = _spec(split, grids=())
    if isinstance(runs := table.get("runs"), list):
        table["runs"] = [_path("runs", run, folder) for run in runs]
    if "placements" in table:
        table["placements"] = _path("placements", table["placements"], folder)
    options = Options.parse("experiment", table).given()
    return Experiment(str(beside) if is_path else source, reading, models, options, test, out)


def _path(key: str, value: Any, folder: Path) -> Path | None:
    if value is not None and not isinstance(value, str):
        raise LikemindError(f"{key} should be a path in quotes, not {value!r}.")
    return None if value is None else folder / Path(value).expanduser()


def _model_spec(entry: Any) -> str:
    """A list makes a grid, except for a setting that is a list itself."""
    if isinstance(entry, str):
        return entry
    settings = model_class(_name(entry)).settings_class.model_fields
    lists = {key for key, setting in settings.items() if isinstance(setting.default, tuple)}
    return _spec(entry, tuple(key for key in entry if key.replace("-", "_") not in lists))


def _spec(table: Mapping[str, Any], grids: tuple[str, ...]) -> str:
    def written(key: str, value: Any) -> str:
        choices = value if key in grids and isinstance(value, list) else [value]
        return f"{key}={'/'.join(map(format_value, choices))}"

    settings = ",".join(written(key, value) for key, value in table.items() if key != "name")
    return f"{_name(table)}:{settings}" if settings else _name(table)


def _name(table: Any) -> str:
    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        raise LikemindError(f"{table!r} should be a spec in quotes, or a table with a name.")
    return str(table["name"])
