"""The model folder: the releases that are kept, which is live, and how each retrain ended."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, Field

from likemind._core.errors import LikemindError
from likemind._core.files import write_text
from likemind.models.base import Model
from likemind.service.config import Config
from likemind.store.store import EventStore
from likemind.zoo import load_model

FORMAT = 2
_MOST_ATTEMPTS = 50
_KEPT_OF_EACH_KIND = 3  # so that no run of model files pushes out the retrained models
Task = Literal["adopt", "retrain", "variants"]
Outcome = Literal["released", "measured", "refused", "failed", "interrupted", "held", "switched"]


class Quality(BaseModel):
    """nDCG@10 on the latest events, which none of the three models had seen."""

    users: int = Field(description="How many users were judged.")
    new: float = Field(description="Of the retrained model.")
    current: float | None = Field(description="Of the model that was live.")
    popular: float = Field(description="Of the most popular items.")


class Release(BaseModel):
    version: int = Field(default=0, description="Counts up from 1.")
    file: str = Field(description="Its name in the model folder.")
    spec: str = Field(description="The model and its settings.")
    position: int = Field(description="It has trained on the store's writes up to here.")
    since: int = Field(description="The store's position when it was released.")
    is_given: bool = Field(default=False, description="From a model file, not a retrain.")
    digest: str | None = Field(default=None, description="The SHA-256 of that file.")
    base: int | None = Field(default=None, description="The model file that it builds on.")
    previous: int | None = Field(default=None, description="The version to roll back to.")
    time: datetime = Field(default_factory=lambda: datetime.now(UTC), description="Its release.")
    quality: Quality | None = Field(default=None, description="Null until it is measured.")


class Attempt(BaseModel):
    outcome: Outcome = Field(description="Held: a version is pinned. Switched: by an operator.")
    reason: str = Field(description="Why, in a sentence or two.")
    position: int = Field(description="The store's position at its start.")
    seconds: float = Field(default=0.0, description="How long it took.")
    time: datetime = Field(default_factory=lambda: datetime.now(UTC), description="When it ended.")
    quality: Quality | None = Field(default=None, description="Null if nothing was measured.")


class VariantModel(BaseModel):
    """A model that an experiment serves, and how its latest training ended."""

    release: Release | None = None
    error: str | None = None
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Record(BaseModel):
    """The contents of `releases.json`."""

    format: int = FORMAT
    store: str | None = None  # its identity
    releases: dict[int, Release] = {}  # by version, oldest first
    version: int = 0  # the live one
    pinned: bool = False
    running: Task | None = None  # a task that has no outcome yet
    stamp: str | None = None  # the size and time of the model file when it was last read
    attempts: list[Attempt] = []
    variants: dict[str, VariantModel] = {}
    variant_version: int = 0  # the latest; they are counted apart from the releases

    @property
    def live(self) -> Release | None:
        return self.releases.get(self.version)

    @property
    def given(self) -> Release | None:
        """The model file whose rows and spec the next retrain starts from."""
        return self.live and self.releases.get(self.live.base or 0)

    @property
    def last_finished(self) -> Attempt | None:
        """The latest attempt that ran to its end."""
        unfinished = "interrupted", "switched"
        return next((each for each in self.attempts[::-1] if each.outcome not in unfinished), None)

    def note(self, outcome: Outcome, reason: str) -> Attempt:
        """An entry that trained nothing, and so leaves the same events waiting."""
        position = self.attempts[-1].position if self.attempts else 0
        return Attempt(outcome=outcome, reason=reason, position=position)


class Releases:
    """Any process may read or edit the record. Only the holder of `lock` adds or removes models."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.request = folder, folder / "retrain-requested"
        self.lock = FileLock(folder / "lock", thread_local=False)
        self._file = folder / "releases.json"

    @staticmethod
    def of(config: Config, store: EventStore) -> "Releases":
        """Services that differ in their store, model file or spec get different subfolders."""
        lineage = f"{store.identity} {config.model_file} {config.spec}".encode()
        folder = model_folder(config, store) / hashlib.sha256(lineage).hexdigest()[:12]
        folder.mkdir(parents=True, exist_ok=True)
        return Releases(folder)

    @staticmethod
    def under(root: Path, store: EventStore) -> "list[Releases]":
        """Those of this store in a model folder, or in one of its subfolders."""
        found = (Releases(path.parent) for path in root.glob("**/releases.json"))
        return [each for each in found if each.read().store in (store.identity, None)]

    def read(self) -> Record:
        if not self._file.exists():
            return Record()
        with suppress(ValueError, LookupError, TypeError):
            fields = json.loads(self._file.read_bytes())
            if fields["format"] <= FORMAT:
                return Record(**(self._migrated(fields) if fields["format"] == 1 else fields))
        raise LikemindError(
            f"{self._file} is damaged, or was written by a newer likemind. "
            "Delete its folder, and the service will start from the store again."
        )

    def _migrated(self, old: dict[str, Any]) -> dict[str, Any]:
        """Format 1 kept the live model, and the model file's copy if that was another."""
        given, live, releases = old["given"], old["live"], {}
        if given:
            digest = digest_of(self.folder / given["file"])
            releases[1] = given | {"version": 1, "base": 1, "digest": digest}
        if live and not live["is_given"]:
            base, version = 1 if given else None, len(releases) + 1
            releases[version] = live | {"version": version, "base": base, "previous": base}
        return {"releases": releases, "version": len(releases), "attempts": old["attempts"]}

    @contextmanager
    def editing(self) -> Iterator[Record]:
        """Under a lock of its own, so that a rollback need not wait for a retrain."""
        with FileLock(self.folder / "record-lock"):
            yield (record := self.read())
            record.attempts = record.attempts[-_MOST_ATTEMPTS:]
            write_text(self._file, record.model_dump_json(indent=1))

    def finish(self, attempt: Attempt | None, new: Release | None = None, **changes: Any) -> None:
        """End the running task: record its outcome and any new release, and delete the oldest."""
        with self.editing() as record:
            if attempt and new:
                overtaken = new.previous not in (None, record.version)  # by a rollback
                new.version, new.previous = max(record.releases, default=0) + 1, record.version
                new.base = new.version if new.is_given else new.base
                record.releases[new.version] = new
                if record.pinned or overtaken:
                    why = "is pinned" if record.pinned else "was made live meanwhile"
                    attempt.outcome = "held"
                    attempt.reason += f" Kept as version {new.version}: {record.version} {why}."
                else:
                    record.version = new.version
            record.attempts += [attempt] if attempt else []
            vars(record).update(changes, running=None, releases=_kept(record))
        self.sweep()

    def sweep(self) -> None:
        """Delete the files that the record does not name."""
        record = self.read()
        variants = (each.release for each in record.variants.values() if each.release)
        named = {release.file for release in (*record.releases.values(), *variants)}
        for path in (*self.folder.glob("*.model"), *self.folder.glob(".*.part")):
            if path.name not in named:
                with suppress(OSError), FileLock(self.folder / "record-lock"):
                    path.unlink()  # Windows keeps a file that a worker has mapped

    def switch(self, version: int | None = None, pin: bool | None = None) -> Release:
        """Make a kept version live: by default the previous one, or with `pin` the live one."""
        with self.editing() as record:
            if version is None and record.live:
                version = record.live.previous if pin is None else record.version
            if version not in record.releases or not (
                (self.folder / record.releases[version].file).exists()
            ):
                kept = ", ".join(map(str, record.releases)) or "none"
                wanted = f"Version {version} is not kept" if version else "There is no such release"
                raise LikemindError(f"{wanted}. The kept versions are: {kept}.")
            record.version, record.pinned = version, record.pinned if pin is None else pin
            reason = f"Version {version} is live, and {'' if record.pinned else 'not '}pinned."
            record.attempts.append(record.note("switched", reason))
        return record.releases[version]

    def load(self, release: Release) -> Model:
        return load_model(self.folder / release.file, memory_map=True)

    def new_file(self) -> Path:
        return self.folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.model"


def _kept(record: Record) -> dict[int, Release]:
    """The latest of each kind, the live one and the one before it, and their model files."""
    releases, kept = record.releases, {record.version, record.live and record.live.previous}
    for is_given in (True, False):
        kept |= {*[v for v in releases if releases[v].is_given == is_given][-_KEPT_OF_EACH_KIND:]}
    kept |= {release.base for version, release in releases.items() if version in kept}
    return {version: release for version, release in releases.items() if version in kept}


def model_folder(config: Config, store: EventStore) -> Path:
    return config.model_folder or Path(f"{store.database.path or 'likemind'}-models").absolute()


def stamp_of(path: Path | None) -> str | None:
    status = path.stat() if path and path.is_file() else None
    return status and f"{status.st_size} {status.st_mtime_ns}"


def digest_of(path: Path) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None
