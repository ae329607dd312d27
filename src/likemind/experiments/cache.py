"""Finished work on disk, so that a run which was killed can resume.

An entry's name is a hash of all that it depends on: the data, the protocol, the model's settings,
the source code and the libraries' versions. Nothing is ever looked up by less.
"""

import hashlib
import inspect
import json
import os
import platform
import re
import site
import sys
import zipfile
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import likemind
from likemind.evaluation.evaluate import Measurement
from likemind.experiments.folder import file_digest
from likemind.experiments.tasks import Outcome, Task
from likemind.models.base import SUBCLASSES, Model

_LIBRARIES = ("numpy", "scipy", "numba", "polars", "scikit-learn", "optuna")
_SETTING_VALUE = re.compile(r"=(\([^()=]*\)|[^,()=]+)")
_PACKAGE = Path(inspect.getfile(likemind)).parent


@dataclass(frozen=True)
class Cache:
    """Without a folder it remembers nothing. If `fresh`, it writes and does not read."""

    folder: Path | None
    experiment: str  # describes the data and the protocol in full
    fresh: bool

    def path(self, task: Task) -> Path | None:
        """Where this task's outcome belongs, or None if it cannot be remembered."""
        model = task.model
        if self.folder is None or (code := _code_of(model)) is None:
            return None
        work = task.fold, task.is_trial, task.keeps_lists, [metric.name for metric in task.metrics]
        settings = model.spec, model.settings.model_dump_json(), _files_named(model)
        described = repr((self.experiment, work, settings, code, versions()))
        return self.folder / f"{hashlib.sha256(described.encode()).hexdigest()[:32]}.npz"

    def read(self, path: Path | None) -> Outcome | None:
        """None if it is absent or damaged, so that the work is done again."""
        if path is None or self.fresh:
            return None
        try:
            with path.open("rb") as file, np.load(file) as saved:
                facts = json.loads(saved["facts"].tobytes())
                terms = dict(zip(facts.pop("by_user"), saved["terms"], strict=True))
                lists = saved.get("lists")
        except (OSError, EOFError, zipfile.BadZipFile, KeyError, ValueError):
            return None
        values = facts.pop("values")
        measurements = {name: Measurement(values[name], *terms.get(name, ())) for name in values}
        return Outcome(measurements, **facts, lists=lists, reused=True)

    def write(self, path: Path | None, outcome: Outcome) -> None:
        """A failure is not remembered: its cause, such as a lack of memory, may pass."""
        if path is None or outcome.error is not None:
            return
        measured = outcome.measurements.items()
        terms = {
            name: (totals, weights) for name, (_, totals, weights) in measured if totals is not None
        }
        facts = {
            "values": {name: part.value for name, part in measured},
            "by_user": list(terms),
            "costs": outcome.costs,
            "samples": outcome.samples,
            "overview": outcome.overview,
            "placements": outcome.placements,
        }
        # Its checksums expose a file that was cut short, so there is no need to wait for the disk.
        lists: dict[str, Any] = {} if outcome.lists is None else {"lists": outcome.lists}
        np.savez(path, facts=json.dumps(facts).encode(), terms=np.array([*terms.values()]), **lists)


@cache
def versions() -> dict[str, str]:
    ours = {"likemind": likemind.__version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


def _code_of(model: Model) -> list[str] | None:
    """Digests of this package and of any outside model in use, or None if one has no file."""
    inside = model.settings.model_dump_json()
    used = [type(model), *(kind for name, kind in SUBCLASSES.items() if name in inside)]
    outside: list[Any] = [
        ancestor
        for kind in used
        for ancestor in kind.__mro__
        if issubclass(ancestor, Model) and not ancestor.__module__.startswith("likemind.")
    ]
    try:
        return [_package_digest(), *map(_class_digest, outside)]
    except (OSError, TypeError):
        return None


def _files_named(model: Model) -> list[str]:
    """Digests of the files that a setting names, also inside the spec of an inner model."""
    texts = [
        str(each)
        for _, value in model.settings
        for each in (value if isinstance(value, tuple) else [value])
        if isinstance(each, str | Path)
    ]
    words = [word for text in texts for word in (text, *_SETTING_VALUE.findall(text))]
    paths = [os.path.expanduser(word.strip("()")) for word in words]  # noqa: PTH111
    return [file_digest(Path(path)) for path in paths if os.path.isfile(path)]  # noqa: PTH113


@cache
def _package_digest() -> str:
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


@cache
def _class_digest(kind: Any) -> str:
    """Of the class's file and the user's other code, as they were when the class first ran."""
    own = Path(inspect.getfile(kind))
    installed = tuple({sys.prefix, sys.base_prefix, site.getusersitepackages(), str(_PACKAGE)})
    loaded = (
        vars(each).get("__file__") for each in [*sys.modules.values()] if inspect.ismodule(each)
    )
    helpers = {Path(name) for name in loaded if name and not name.startswith(installed)}
    others = sorted(path for path in helpers.union(own.parent.glob("*.py")) if path.is_file())
    return f"{kind.__qualname__} {[file_digest(path) for path in (own, *others)]}"
