"""The model folder: which model is live, and how each retraining ended.

Whoever holds the folder's lock may change it. Workers only read, and follow `releases.json`.
"""

import hashlib
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from likemind._core.errors import LikemindError
from likemind._core.files import write_text
from likemind.service.config import Config
from likemind.store.store import EventStore

FORMAT = 1
_MOST_ATTEMPTS = 50
Outcome = Literal["released", "measured", "refused", "failed"]


class Quality(BaseModel):
    """nDCG@10 on the latest events, which none of the three models had seen."""

    users: int
    new: float
    current: float | None
    popular: float


class Release(BaseModel):
    file: str
    spec: str
    position: int  # it has trained on the store's events up to here
    since: int  # the store's position when it was released
    is_given: bool = False  # from a file, so it may hold users who were deleted at any time
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    quality: Quality | None = None


class Attempt(BaseModel):
    outcome: Outcome
    reason: str
    position: int
    seconds: float = 0.0
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    quality: Quality | None = None


class Record(BaseModel):
    format: int = FORMAT
    live: Release | None = None
    given: Release | None = None  # the copy of the model file that the service was started with
    given_stamp: str | None = None  # the size and time of that file when it was copied
    refused_stamp: str | None = None  # and those of a later version that would not open
    attempts: list[Attempt] = []


class Releases:
    """Services that differ in their store, model file or spec keep apart in the same folder."""

    def __init__(self, config: Config, store: EventStore) -> None:
        beside = store.database.path or Path("likemind").resolve()
        lineage = f"{store.identity} {config.model_file} {config.spec}"
        root = config.model_folder or Path(f"{beside}-models")
        self.folder = root / hashlib.sha256(lineage.encode()).hexdigest()[:12]
        self.folder.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(self.folder / "lock", thread_local=False)
        self.request = self.folder / "retrain-requested"
        self._file = self.folder / "releases.json"

    def read(self) -> Record:
        if not self._file.exists():
            return Record()
        try:
            record = Record.model_validate_json(self._file.read_bytes())
        except ValidationError:
            record = None
        if record is None or record.format > FORMAT:
            raise LikemindError(
                f"{self._file} is damaged, or was written by a newer likemind. "
                "Delete its folder, and the service will start from the store again."
            )
        return record

    def write(self, record: Record, attempt: Attempt) -> None:
        """Make `record` current, and remove the models that it no longer names."""
        record.attempts = [*record.attempts, attempt][-_MOST_ATTEMPTS:]
        write_text(self._file, record.model_dump_json(indent=1))
        kept = {release.file for release in (record.live, record.given) if release}
        for path in (*self.folder.glob("*.model"), *self.folder.glob(".*.part")):
            if path.name not in kept:
                with suppress(OSError):  # Windows keeps a file that a worker has mapped
                    path.unlink()

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)

    def new_file(self) -> Path:
        return self.folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.model"


def stamp_of(path: Path | None) -> str | None:
    if path is None or not path.is_file():
        return None
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
