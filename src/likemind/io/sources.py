"""The files behind a path, a glob, an archive or standard input, as named bytes or text."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from likemind._core.errors import LikemindError
from likemind.data.frames.limits import MOST_FILES, check_unpacked

_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_PACKED_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz|zip)$")
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,  # a password
    NotImplementedError,
)
_BLOCK = 16 * 2**20
# With more code pages to choose from, Western text is often taken for another.
_USUAL_ENCODINGS = ["utf_16", "utf_32", "cp1252", "cp1251"]
_ASCII = bytes(range(128))


@dataclass(frozen=True)
class Source:
    name: str  # within its folder or archive
    load: Callable[[], bytes]
    packed_size: int | None = None  # in its archive, if it is in one

    @property
    def file_name(self) -> str:
        """In lower case, and without a suffix of compression."""
        return _PACKED_SUFFIX.sub("", PurePosixPath(self.name).name.lower())

    def content(self) -> bytes:
        with _reading(self.name):
            content = self.load()
            for magic, unpacker in _UNPACKERS.items():
                if re.match(magic, content):
                    with unpacker(io.BytesIO(content)) as stream:
                        return _unpacked(stream, self.packed_size or len(content), self.name)
        return content


def sources_at(location: str) -> list[Source]:
    """The file at a path, or all those in a folder or a glob. Empty if there are none."""
    if location == "-":
        return [Source("standard input", sys.stdin.buffer.read)]
    path = Path(os.path.expanduser(location))  # noqa: PTH111, as pathlib's can raise
    if os.path.isdir(path):  # noqa: PTH112, likewise
        root, paths = path, _files_under(path)
    elif os.path.exists(path):  # noqa: PTH110
        return [Source(path.name, path.read_bytes)]
    else:
        matches = glob.iglob(str(path), recursive=True)  # noqa: PTH207
        root, paths = None, (Path(each) for each in matches if Path(each).is_file())
    found = sorted(islice(paths, MOST_FILES + 1), key=_natural_order)
    _check_count(len(found), location)
    if found and root is None:
        root = Path(os.path.commonpath([each.parent for each in found]))
    return [Source(each.relative_to(root or "").as_posix(), each.read_bytes) for each in found]


def is_zip(content: bytes) -> bool:
    return content[:4] in (b"PK\x03\x04", b"PK\x05\x06")


def members(source: Source, content: bytes) -> list[Source] | None:
    """The files in a zip archive, or None if it is a workbook."""
    with _reading(source.name):
        archive = zipfile.ZipFile(io.BytesIO(content))
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    _check_count(len(entries), source.name)
    size = sum(entry.file_size for entry in entries)
    check_unpacked(size, source.packed_size or len(content), source.name)
    if not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
        return None
    if source.packed_size is not None:
        raise LikemindError(f"{source.name} is an archive inside an archive. Unpack the outer one.")
    return [
        Source(entry.filename, partial(_member, archive, entry), max(entry.compress_size, 1))
        for entry in sorted(entries, key=lambda entry: _natural_order(entry.filename))
        if not any(map(_is_hidden, entry.filename.split("/")))
    ]


def workbook_parts(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Unpacking each part also proves that it is no larger than the archive claims."""
    with _reading(name), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for entry in archive.infolist():
            yield entry.filename, _member(archive, entry)


def _natural_order(path: object) -> str:
    """Sort key that puts part-2 before part-10, since the order of rows breaks ties in time."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as stream:
        return _unpacked(stream, entry.compress_size, entry.filename)


def _unpacked(stream: IO[bytes], packed_size: int, name: str) -> bytes:
    whole = io.BytesIO()
    while whole.write(stream.read(_BLOCK)):
        check_unpacked(whole.tell(), packed_size, name)
    return whole.getvalue()


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        paths = (Path(parent, name) for name in names if not _is_hidden(name))
        yield from (path for path in paths if path.is_file())


def _is_hidden(name: str) -> bool:
    """Also Spark's markers, macOS's resource forks and Excel's lock files."""
    return name not in (".", "..") and name.startswith((".", "_", "~$"))


def _check_count(count: int, name: str) -> None:
    if count > MOST_FILES:
        raise LikemindError(f"{name} holds more than {MOST_FILES:,} files, which is the limit.")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
        raise LikemindError(f"Cannot read {name}: {cause}.") from None


def as_utf8(content: bytes, name: str, encoding: str | None = None) -> tuple[bytes, str | None]:
    """Text without a byte-order mark, and a warning if its code page was a guess."""
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode(), None
        except (UnicodeError, LookupError) as error:
            raise LikemindError(f"{name} is not in {encoding}: {error}.") from None
    # Bytes are hardly ever valid UTF-8 by chance, but the detector may prefer a code page.
    with suppress(UnicodeError):
        return (content if content.isascii() else content.decode("utf-8-sig").encode()), None
    from charset_normalizer import from_bytes

    matches = from_bytes(
        content, threshold=1, cp_isolation=_USUAL_ENCODINGS, preemptive_behaviour=False
    )
    if not matches:
        raise LikemindError(
            f"{name} is not text in Unicode or a usual Windows code page. If it is text, name its "
            "encoding, as in --encoding cp1250 or --encoding shift-jis."
        )
    match = matches[0]
    if match.encoding.startswith("utf"):
        return str(match).encode(), None
    guessed = Counter(content.translate(None, _ASCII)[:10_000].decode(match.encoding))
    return str(match).encode(), (
        f"{name} is not in Unicode, and its bytes do not say which code page it is in. Read as "
        f"{match.encoding}, it has {' '.join(each for each, _ in guessed.most_common(10))}. If "
        "those are the wrong letters, name another, as in --encoding cp1250 for Central Europe."
    )
