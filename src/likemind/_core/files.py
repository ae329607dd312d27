"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from likemind._core.errors import LikemindError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, inputs: Iterable[Path] = ()) -> None:
    """Call this before long work, so that a wrong destination is refused at once."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise LikemindError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if target.exists() and any(each.is_file() and each.samefile(target) for each in inputs):
        raise LikemindError(f"Cannot write {path}: it is also the input. Choose another name.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise LikemindError(f"Cannot write {path}: {folder} is not a writable folder.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    check_writable(target)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise LikemindError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
