"""The options that every command which reads data shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from likemind.support.errors import LikemindError

if TYPE_CHECKING:
    from likemind.data.dataset import Dataset

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document and nothing else.")]


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True)
class DataOptions:
    users: Annotated[Path | None, Parameter(help="A table of user attributes.")] = None
    items: Annotated[Path | None, Parameter(help="A table of item attributes.")] = None
    column: Annotated[tuple[str, ...], Parameter(help="ROLE=NAME: a column's role.")] = ()
    context: Annotated[tuple[str, ...], Parameter(help="A column that holds context.")] = ()

    def load(self, source: str) -> "Dataset":
        """Read the data, and say on stderr how it was read."""
        from likemind.loading import load

        columns = assignments(self.column, "--column")
        return load(
            source,
            users=self.users,
            items=self.items,
            columns=columns,
            context=self.context or None,
        )


def assignments(given: Sequence[str], option: str) -> dict[str, str]:
    """The values of a repeated `option NAME=VALUE`."""
    for text in given:
        if "=" not in text:
            raise LikemindError(f"{option} takes NAME=VALUE, and {text!r} has no '='.")
    return {name.strip(): value for name, value in (text.split("=", 1) for text in given)}
