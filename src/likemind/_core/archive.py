"""A single file of a JSON manifest, NumPy arrays and Parquet tables. It holds no pickles.

It is an uncompressed zip whose arrays are aligned, so they can be used where they lie.
"""

import io
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from likemind._core.files import PathLike, atomic_write

Member = np.ndarray | pl.DataFrame

_MANIFEST = "manifest.json"
_ALIGNMENT = 64
_PADDING_FIELD = 0xD935  # the extra field that Android's zipalign uses
_LOCAL_HEADER_BYTES, _ZIP64_FIELD_BYTES, _FIELD_HEADER_BYTES = 30, 20, 4
_LONGEST_ARRAY_HEADER = 1 << 16


def write_archive(path: PathLike, manifest: Any, members: Mapping[str, Member]) -> None:
    """The names of arrays end in `.npy`, and those of tables in `.parquet`."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for name, member in members.items():
            entry = zipfile.ZipInfo(name)
            header = _LOCAL_HEADER_BYTES + len(name) + _FIELD_HEADER_BYTES + _ZIP64_FIELD_BYTES
            padding = -(file.tell() + header) % _ALIGNMENT
            entry.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            with archive.open(entry, "w", force_zip64=True) as stream:
                if isinstance(member, pl.DataFrame):
                    member.write_parquet(table := io.BytesIO())
                    stream.write(table.getbuffer())
                else:
                    np.lib.format.write_array(stream, member, version=(1, 0), allow_pickle=False)


def is_archive(path: PathLike) -> bool:
    """Whether the file begins as ours do, even if the rest is damaged."""
    with Path(path).open("rb") as file:
        file.seek(_LOCAL_HEADER_BYTES)
        return file.read(len(_MANIFEST)) == _MANIFEST.encode()


def read_archive(path: PathLike, memory_map: bool = False) -> tuple[Any, dict[str, Member]]:
    """The manifest and the members, with every checksum verified."""
    members: dict[str, Member] = {}
    with Path(path).open("rb") as file, zipfile.ZipFile(file) as archive:
        manifest = json.loads(archive.read(_MANIFEST))
        file.seek(0)
        whole = np.memmap(file, np.uint8, "c") if memory_map else np.fromfile(file, np.uint8)
        for entry in archive.infolist():
            header_end = entry.header_offset + _LOCAL_HEADER_BYTES
            start = header_end + sum(struct.unpack("<HH", whole[header_end - 4 : header_end].data))
            content = np.asarray(whole[start : start + entry.file_size])
            if zlib.crc32(content.data) != entry.CRC:
                raise zipfile.BadZipFile(f"{entry.filename} fails its checksum")
            if entry.filename.endswith(".npy"):
                members[entry.filename] = _array_in(content)
            elif entry.filename.endswith(".parquet"):
                members[entry.filename] = pl.read_parquet(content.tobytes())
    return manifest, members


def _array_in(content: np.ndarray) -> np.ndarray:
    header = io.BytesIO(content[:_LONGEST_ARRAY_HEADER].tobytes())
    np.lib.format.read_magic(header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    values = np.frombuffer(content.data, dtype, math.prod(shape), header.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")
