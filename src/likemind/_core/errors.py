"""The error that bad input raises, and help with misspelt names."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES_SHOWN = 30


class LikemindError(ValueError):
    """Input that the user can put right. The message names the cause."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> LikemindError:
    """The error for a name that is not among `known`, with the likeliest intended one."""
    choices = {choice.lower(): choice for choice in known}
    message = f"Unknown {kind} {name!r}."
    if close := get_close_matches(str(name).lower(), choices, n=1):
        message += f" Did you mean {choices[close[0]]!r}?"
    if not choices:
        message += " There are none to choose from."
    elif len(choices) <= _MOST_CHOICES_SHOWN:
        message += f" Choose from: {', '.join(choices.values())}."
    return LikemindError(message)
