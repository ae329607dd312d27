"""Lists for very many users, as a folder of Parquet parts that are never all in memory."""

import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

import polars as pl

from likemind._core.cluster import spread
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind._core.forks import require_polars
from likemind._core.progress import Progress

USERS_PER_PART = 50_000


def write_parts(
    lists_for: Callable[[pl.Series], pl.DataFrame], users: pl.Series, folder: PathLike
) -> int:
    """The folder appears whole or not at all. Gives the number of rows."""
    require_polars("Writing Parquet")
    target = Path(folder).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise LikemindError(
            f"{folder} already exists. Name a new or an empty folder for the parts."
        )
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    parts = [
        users[start : start + USERS_PER_PART] for start in range(0, len(users), USERS_PER_PART)
    ]

    def write_part(number: int) -> int:
        lists = lists_for(parts[number])
        # A retry may overlap an attempt that was given up, so each writes under its own name.
        attempt = draft / "attempts" / secrets.token_hex(8)
        lists.write_parquet(attempt)
        attempt.replace(draft / f"part-{number:05}.parquet")
        return len(lists)

    (draft / "attempts").mkdir(parents=True)
    for made in (draft, draft / "attempts"):
        shutil.copymode(target.parent, made)  # a cluster's workers may run under another account
    try:
        rows = 0
        with Progress("Writing parts", len(parts)) as progress:
            for written in spread(write_part, range(len(parts))):
                rows += written
                progress.advance()
        shutil.rmtree(draft / "attempts")
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return rows
