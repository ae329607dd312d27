"""The folder that a run writes to. Other files in it, and other runs' results, are never lost."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock

from likemind._core.errors import LikemindError
from likemind._core.files import PathLike, write_text
from likemind._core.progress import notice

_OURS = ".likemind"


class OutputFolder:
    """A ledger holds the hash of each file written, so one that was edited is no longer ours.

    `origin` identifies the run. The files of a run with another move to `earlier/`.
    """

    def __init__(self, path: PathLike, origin: str = "") -> None:
        self._origin = hashlib.sha256(origin.encode()).hexdigest()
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
            with FileLock(self.path / _OURS / "lock"):
                self._set_aside_other_run()
                self._publish(staging)

    def _set_aside_other_run(self) -> None:
        mark, files = self.path / _OURS / "origin", self._unchanged()
        if files and not (mark.exists() and mark.read_text() == self._origin):
            folders = (self.path / "earlier" / str(number) for number in count(1))
            kept = next(folder for folder in folders if not folder.exists())
            for path in files:
                (target := kept / path.relative_to(self.path)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.replace(target)
            notice(f"The results of another run were in {self.path}. They are now in {kept}.")
        write_text(mark, self._origin)

    def _publish(self, staging: Path) -> None:
        before = self._unchanged()
        drafts = sorted(path for path in staging.rglob("*") if path.is_file())
        moves = {draft: self._place(draft.relative_to(staging), before) for draft in drafts}
        # The ledger comes first and names both runs' files, in case this is cut short.
        files = [*before.items(), *((moves[draft], file_digest(draft)) for draft in drafts)]
        entries = [(path.relative_to(self.path).as_posix(), digest) for path, digest in files]
        write_text(self._ledger, json.dumps(entries))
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


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
