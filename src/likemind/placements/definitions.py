"""A shop's own placements: each is a built-in one with rules, from a TOML file or a mapping."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from likemind._core.errors import LikemindError, unknown_name
from likemind.pipeline.rules.compiler import Compiler, RuleSet
from likemind.pipeline.rules.syntax import parse_rules
from likemind.placements.placement import NAMES

EVERYWHERE = "all"  # the name under which rules hold for every list
NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,63}$"
_KEYS = ("base", "rules")


class Definition(NamedTuple):
    base: str | None  # None where the name is a built-in one, or "all"
    rules: RuleSet

    @staticmethod
    def of(name: str, fields: Any) -> "Definition":
        """From a table of `base` and `rules`, or a list of rules."""
        if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
            raise LikemindError(
                "A placement's name is up to 64 lower-case letters, digits, hyphens and "
                f"underscores, not {name!r:.100}."
            )
        fields = fields if isinstance(fields, Mapping) else {"rules": fields}
        base, is_own = fields.get("base"), name not in (*NAMES, EVERYWHERE)
        try:
            for key in fields.keys() - _KEYS:
                raise unknown_name("key", key, _KEYS)
            if is_own and base is None:
                raise LikemindError(
                    f"It is not built in, so it needs a `base`: {', '.join(NAMES)}."
                )
            if is_own and base not in NAMES:
                raise unknown_name("base", base, NAMES)
            if not is_own and base not in (None, name):
                raise LikemindError("It is built in, so it takes `rules` and no `base`.")
            return Definition(base if is_own else None, RuleSet(parse_rules(fields.get("rules"))))
        except LikemindError as error:
            raise LikemindError(f"Placement {name!r}: {error}") from None

    @property
    def fields(self) -> dict[str, Any]:
        return {"base": self.base, "rules": [rule.text for rule in self.rules.rules]}

    def faults(self, compiler: Compiler) -> list[str]:
        """Why any of its rules does not suit a catalogue."""
        faults = []
        for rule in self.rules.rules:
            try:
                compiler.check(rule)
            except LikemindError as error:
                faults.append(str(error))
        return faults


Definitions = Mapping[str, Definition]


def read_definitions(source: Any) -> Definitions:
    """From a TOML file's path, a mapping of names to definitions, or None."""
    if source is not None and not isinstance(source, Mapping):
        try:
            source = tomllib.loads(Path(source).expanduser().read_text("utf-8-sig"))
        except (OSError, ValueError, TypeError) as error:
            raise LikemindError(f"Cannot read placements from {source!s:.200}: {error}.") from None
    return {
        name: fields if isinstance(fields, Definition) else Definition.of(name, fields)
        for name, fields in (source or {}).items()
    }
