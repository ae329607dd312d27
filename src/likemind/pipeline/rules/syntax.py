"""A rule is one line of text, the same in Python, a file, a command and a request."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

from likemind._core.errors import LikemindError, unknown_name

MOST_RULES = 1000  # of one placement
MOST_CHARACTERS = 20_000  # of one rule, which is room for about 2,000 ids
MOST_PLACES = 1000  # as deep as the service pages
WHOLE_LIST = 2**30  # as a window
_MOST_TESTS = 16
_MOST_FACTOR, _DEFAULT_FACTOR = 1000, 3
_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[!<>=]+|,|[^\s"'!<>=,][^\s!<>=,]*|\S)""")
_OPERATORS = ("=", "!=", "<", "<=", ">", ">=", "contains")
_THIS = "this."
# Each action's own options. All take `if`, `from` and `until`.
_ACTIONS = {
    "only": (),
    "exclude": (),
    "boost": ("by",),
    "bury": ("by",),
    "pin": ("at",),
    "cap": ("in",),
    "diversify": ("by", "in"),
}


class Comparison(NamedTuple):
    attribute: str
    operator: str
    values: tuple[str, ...]
    this: str | None = None  # the attribute of the page's product that gives the values


Condition = tuple[Comparison, ...]  # all must hold


@dataclass(frozen=True, eq=False)
class Rule:
    """Hashed by identity, which is quick: `parse_rules` gives one object for one text."""

    text: str
    action: str
    condition: Condition = ()  # the items that it acts on
    per: str | None = None  # or the attribute whose values group them
    number: float = 0  # the factor, the cap, or the pin's place from 1
    window: int = WHOLE_LIST
    trigger: Condition = ()  # on the page's product or the cart
    start: float = -inf  # seconds since 1970
    end: float = inf

    def fault(self, cause: object) -> LikemindError:
        return _fault(self.text, cause)


def parse_rules(texts: Any) -> tuple[Rule, ...]:
    """From one text or many. A fault names the rule and its cause."""
    if texts is None:
        return ()
    texts = tuple(texts) if isinstance(texts, list | tuple) else (texts,)
    if len(texts) > MOST_RULES:
        raise LikemindError(f"There are {len(texts):,} rules, and the limit is {MOST_RULES:,}.")
    for text in texts:
        if not isinstance(text, str):
            raise LikemindError(f'A rule is a text such as "cap 2 per brand", not {text!r:.60}.')
        if len(text) > MOST_CHARACTERS:
            raise _fault(text, f"It is longer than {MOST_CHARACTERS:,} characters.")
        if not text.isascii() and text.encode(errors="replace").decode() != text:
            raise _fault(ascii(text), "It is not valid Unicode.")
    return tuple(map(_parsed, texts))


@lru_cache(maxsize=2 * MOST_RULES)
def _parsed(text: str) -> Rule:
    try:
        return _Parser(text).rule()
    except LikemindError as error:
        raise _fault(text, error) from None


def _fault(text: str, cause: object) -> LikemindError:
    return LikemindError(f"In the rule {text[:200]!r}: {cause}")


class _Parser:
    """What a word means depends only on where it stands, so no word is reserved."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[str] = _TOKEN.findall(text.rstrip())[::-1]

    def rule(self) -> Rule:
        if (action := self._word("an action").lower()) not in _ACTIONS:
            raise unknown_name("action", action[:50], _ACTIONS)
        fields: dict[str, Any] = {"number": 1 if action == "pin" else _DEFAULT_FACTOR}
        if action == "cap":
            fields["number"] = self._number("the cap", int, MOST_PLACES)
        if action == "pin":
            fields["condition"] = (Comparison("item", "=", (self._word("an item's id"),)),)
        elif action == "diversify" or (action == "cap" and self._accept("per")):
            fields["per"] = self._word("an attribute")
        else:
            fields["condition"] = self._condition()
        options = [*_ACTIONS[action], "if", "from", "until"]
        while self._tokens:
            option = self._one_of(options, " A value with spaces needs quotes.")
            options.remove(option)
            fields |= self._option(option)
        rule = Rule(self._text, action, **fields)
        if rule.start >= rule.end:
            raise LikemindError("It ends before it starts.")
        if rule.window <= rule.number and action == "cap":
            raise LikemindError("The number after `in` should be above the cap.")
        if any(each.this for each in rule.trigger):
            raise LikemindError("`if` tests the page's product itself, so it takes no `this.`.")
        return rule

    def _option(self, name: str) -> dict[str, Any]:
        match name:
            case "by":
                return {"number": self._number("the factor", float, _MOST_FACTOR)}
            case "at":
                return {"number": self._number("the place", int, MOST_PLACES)}
            case "in":
                return {"window": self._number("the number of places", int, MOST_PLACES)}
            case "if":
                return {"trigger": self._condition()}
        return {"start" if name == "from" else "end": self._time(name == "until")}

    def _condition(self) -> Condition:
        tests = [self._comparison()]
        while self._accept("and"):
            tests.append(self._comparison())
        if len(tests) > _MOST_TESTS:
            raise LikemindError(f"A condition has at most {_MOST_TESTS} comparisons.")
        return tuple(tests)

    def _comparison(self) -> Comparison:
        attribute = self._word("an attribute")
        operator = self._one_of(_OPERATORS)
        if self._tokens and self._tokens[-1].startswith(_THIS):
            this = self._tokens.pop().removeprefix(_THIS)
            return Comparison(attribute, operator, (), this or self._word("an attribute"))
        values = [self._word("a value")]
        while self._accept(","):
            values.append(self._word("a value"))
        if len(values) > 1 and operator[0] in "<>":
            raise LikemindError(f"`{operator}` takes one value.")
        return Comparison(attribute, operator, tuple(values))

    def _number(self, what: str, kind: type[int | float], most: int) -> float:
        word = self._word(what)
        try:
            if 1 <= (number := kind(word)) <= most:
                return number
        except ValueError:
            pass
        wanted = f"a {'whole ' * (kind is int)}number from 1 to {most:,}"
        raise LikemindError(f"{what.capitalize()} should be {wanted}, not {word[:50]!r}.")

    def _time(self, is_end: bool) -> float:
        word = self._word("a date")
        try:
            time = datetime.fromisoformat(word)
        except ValueError:
            raise LikemindError(
                f"{word[:50]!r} is no date. Write 2030-11-29 or 2030-11-29T18:00+01:00."
            ) from None
        whole_day = timedelta(days=is_end and len(word) <= len("2030-11-29"))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp() + whole_day.total_seconds()

    def _word(self, what: str) -> str:
        if not self._tokens:
            raise LikemindError(f"It ends where {what} should follow.")
        token: str = self._tokens.pop()
        if token in ('"', "'"):
            raise LikemindError("A quote is not closed.")
        if token[0] in "!<>=,":
            raise LikemindError(f"Expected {what}, and found {token[:50]!r}.")
        return token[1:-1] if token[0] in "\"'" else token

    def _accept(self, word: str) -> bool:
        if found := bool(self._tokens) and self._tokens[-1].lower() == word:
            self._tokens.pop()
        return found

    def _one_of(self, words: Iterable[str], hint: str = "") -> str:
        for word in words:
            if self._accept(word):
                return word
        found = repr(self._tokens[-1][:50]) if self._tokens else "the end"
        expected = ", ".join(f"`{word}`" for word in words) or "the end"
        raise LikemindError(f"Expected {expected}, and found {found}.{hint}")
