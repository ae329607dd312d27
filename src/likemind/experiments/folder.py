"""The folder that a run writes to. It may hold other files, and none of those is ever touched."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from likemind._core.errors import LikemindError
from likemind._core.files import PathLike, write_text

_OURS = ".likemind"


class OutputFolder:
    """A ledger holds the hash of each file written, so one that was edited is no longer ours."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.cache = self.path / _OURS / "cache"
        self.written: dict[str, Path] = {}  # where each published file went
        self._ledger = self.path / _OURS / "written.json"
        try:
            self.cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LikemindError(f"Cannot write to the folder {path}: {error.strerror}.") from None

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """A staging folder, whose files replace the last run's when the block ends well."""
        with tempfile.TemporaryDirectory(dir=self.path / _OURS) as name:
            yield (staging := Path(name))
            before = self._unchanged()
            drafts = sorted(path for path in staging.rglob("*") if path.is_file())
            moves = {draft: self._place(draft.relative_to(staging), before) for draft in drafts}
            # The ledger comes first and names both runs' files, in case this is cut short.
            self._record([*before.items(), *((moves[d], file_digest(d)) for d in drafts)])
            for draft, target in moves.items():
                target.parent.mkdir(exist_ok=True)
                self.written[draft.relative_to(staging).as_posix()] = draft.replace(target)
            for stale in before.keys() - moves.values():
                stale.unlink(missing_ok=True)

    def _unchanged(self) -> dict[Path, str]:
        try:
            entries = [
                (self.path / name, hash_) for name, hash_ in json.loads(self._ledger.read_text())
            ]
        except (OSError, ValueError, TypeError):
            return {}
        return {
            path: digest
            for path, digest in entries
            if path.resolve().is_relative_to(self.path.resolve())
            and not path.is_symlink()
            and path.is_file()
            and file_digest(path) == digest
        }

    def _place(self, name: Path, ours: dict[Path, str]) -> Path:
        """`report.html`, or `report-2.html` if another file has that name."""
        wanted = self.path / name
        names = (wanted.with_stem(f"{wanted.stem}-{n}") if n > 1 else wanted for n in count(1))
        return next(
            path for path in names if path in ours or not (path.exists() or path.is_symlink())
        )

    def _record(self, files: list[tuple[Path, str]]) -> None:
        entries = [(path.relative_to(self.path).as_posix(), digest) for path, digest in files]
        write_text(self._ledger, json.dumps(entries))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
