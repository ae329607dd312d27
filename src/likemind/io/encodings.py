"""Bytes as UTF-8 text."""

from collections import Counter
from contextlib import suppress

from likemind._core.errors import LikemindError

# With more code pages to choose from, Western text is often taken for another.
_USUAL_ENCODINGS = ["utf_16", "utf_32", "cp1252", "cp1251"]
_ASCII = bytes(range(128))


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
