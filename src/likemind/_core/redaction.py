"""Keeping database passwords out of messages."""

import re

_PASSWORD = re.compile(
    r"""
    # In a URL, of whose two slashes pathlib leaves one. The password may hold anything, even `@`.
    (?P<user> \b(?!https?:|sqlite:)[a-z][\w+]+:[/\\]{1,2}[^\s:/\\]*: | https?:/+[^\s:/]*:(?=\S*@) )
    .*(?=@)
    # In libpq's `key=value` form, or in a URL's query.
    | (?P<key> password\s*=\s* ) (?: '(?:\\.|[^'\\])*' | \S+ )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def redacted(text: str) -> str:
    """The text with `***` for the password of any URL or connection string in it."""
    return _PASSWORD.sub(r"\g<user>\g<key>***", text)
