"""Public data sets by name, downloaded once and verified by their checksums."""

import os
from pathlib import Path

from likemind._core.errors import LikemindError
from likemind._core.progress import notice

_HOME = "https://files.grouplens.org/datasets/movielens/"
_TIMEOUT_SECONDS = 30
CHECKSUMS = {
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
    "ml-latest-small": "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}


def fetch(name: str) -> Path:
    """The set's archive in the cache. LIKEMIND_CACHE moves that; LIKEMIND_MIRROR the server."""
    import pooch

    folder = Path(os.environ.get("LIKEMIND_CACHE") or pooch.os_cache("likemind")).expanduser()
    file = f"{name}.zip"
    url = f"{(os.environ.get('LIKEMIND_MIRROR') or _HOME).rstrip('/')}/{file}"
    if not (folder / file).exists():
        notice(
            f"Downloading {name} to {folder}. MovieLens is by GroupLens, University of Minnesota; "
            "the README in the archive gives its terms of use."
        )
    pooch.get_logger().setLevel("ERROR")
    progress = not os.environ.get("LIKEMIND_QUIET")
    downloader = pooch.HTTPDownloader(progressbar=progress, timeout=_TIMEOUT_SECONDS)
    by_hand = f"You can download {_HOME}{file} yourself and give likemind its path."
    try:
        pooch.retrieve(url, f"sha256:{CHECKSUMS[name]}", file, folder, downloader=downloader)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else error.strerror or type(error).__name__
        raise LikemindError(f"Cannot download {name}: {cause}. {by_hand}") from None
    except ValueError:
        raise LikemindError(
            f"The download of {name} does not match its checksum, so it was discarded. The set may "
            f"have been replaced by a newer one. {by_hand}"
        ) from None
    return folder / file
