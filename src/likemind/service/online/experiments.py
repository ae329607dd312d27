"""What an experiment is, and its life in the store: start, stop, promote and delete."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from sqlalchemy import Connection

from likemind import zoo
from likemind._core.errors import LikemindError, unknown_name
from likemind.pipeline.rules.syntax import parse_rules
from likemind.placements import NAMES
from likemind.service.messages import Body, Name
from likemind.store.database import Database
from likemind.store.online import enrolments, experiments, outcomes, totals
from likemind.store.placements import read_placements

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"  # so a file's name cannot leave its folder
FILES = "variants"  # the model folder's subfolder for the files that variants name
COPY = "likemind-copy-"  # starts the name of a file there that the command copied
INTERLEAVED = "interleaved"  # the variant of a list that two variants made
Goal = Literal["view", "click", "cart", "purchase", "revenue"]
State = Literal["training", "running", "stopped", "promoted", "failed"]
UNDER_WAY = ("training", "running")
_Label = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
_Text = Annotated[str, StringConstraints(min_length=1, max_length=2000)]
_MOST_VARIANTS, _MOST_RULES = 8, 100


class Conflict(LikemindError):
    """The experiment's state, or another experiment, forbids this."""


class NoExperiment(LikemindError):
    """There is no experiment of this name."""


class Variant(Body):
    """Whatever it leaves out is as the placement serves it now."""

    spec: _Text | None = Field(None, description="A model for the service to train.")
    file: _Label | None = Field(None, description=f"A file in the model folder's `{FILES}`.")
    rules: list[_Text] = Field([], max_length=_MOST_RULES, description="Added to the placement's.")
    placement: Name | None = Field(None, description="Answer as this other placement does.")
    holdout: bool = Field(False, description="Show best-sellers.")
    share: float = Field(1, ge=0.001, le=1000, description="Its weight when users are assigned.")

    @model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if bool(self.spec) + bool(self.file) + self.holdout > 1:
            raise ValueError("Give only one of spec, file and holdout.")
        return self


def in_full(variant: Any) -> Any:
    """A variant's fields, from the text that may stand for them."""
    if not isinstance(variant, str):
        return variant
    return {"live": {}, "best-sellers": {"holdout": True}}.get(variant, {"spec": variant})


class Definition(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"variants": {"a": "live", "b": "ease"}, "goal": "click"}]}
    )

    placement: Name = Field("for-you", description="Whose lists are tested.")
    variants: dict[
        _Label, Annotated[Variant, BeforeValidator(in_full, json_schema_input_type=Variant | str)]
    ] = Field(
        min_length=2,
        max_length=_MOST_VARIANTS,
        description="By name, the control first. A text is a spec, `live` or `best-sellers`.",
    )
    goal: Goal = Field("click", description="What is compared, for each user.")
    kind: Literal["ab", "interleaving"] = Field("ab", description="Split users, or merge lists.")

    @model_validator(mode="after")
    def _can_be_interleaved(self) -> Self:
        if INTERLEAVED in self.variants:
            raise ValueError(f"No variant can be named {INTERLEAVED!r}.")
        shares = [each.share for each in self.variants.values()]
        if self.kind == "interleaving" and shares != shares[:1] * 2:
            raise ValueError("Interleaving takes two variants, with equal shares.")
        return self


class Arm(BaseModel):
    """How a variant is served."""

    model: str | None = None  # "spec SPEC" or "file TIME NAME"; None for the live release
    rules: tuple[str, ...] = ()
    placement: str | None = None
    holdout: bool = False


class Experiment(BaseModel):
    name: str
    definition: Definition
    arms: dict[str, Arm]
    created: int
    state: State = "training"
    stopped: int | None = None
    promoted: str | None = None
    error: str | None = None
    pruned: bool = False  # whether its enrolments have expired

    @cached_property
    def measure(self) -> str:
        goal = self.definition.goal
        return goal if goal == "revenue" else f"{goal}s"

    @cached_property
    def shares(self) -> list[float]:
        weights = [each.share for each in self.definition.variants.values()]
        return [each / sum(weights) for each in weights]

    @property
    def is_interleaved(self) -> bool:
        return self.definition.kind == "interleaving"

    @property
    def serving(self) -> dict[str, Arm]:
        """The variants that get traffic."""
        if self.state == "promoted":
            return {name: arm for name, arm in self.arms.items() if name == self.promoted}
        return self.arms if self.state in UNDER_WAY else {}

    @property
    def models(self) -> set[str]:
        return {arm.model for arm in self.serving.values() if arm.model}

    @property
    def key(self) -> str:
        """What a worker reports once it serves this."""
        return f"{self.name} {self.created} {self.promoted}"


def now() -> int:
    return time.time_ns() // 1000


def read_all(connection: Connection, *states: str) -> dict[str, Experiment]:
    """By name, the latest first."""
    query = experiments.select()
    rows = connection.execute(query.where(experiments.c.state.in_(states)) if states else query)
    found = [Experiment.model_validate_json(row.document) for row in rows]
    return {each.name: each for each in sorted(found, key=lambda each: -each.created)}


def in_service(database: Database) -> list[Experiment]:
    with database.connected() as connection:
        return list(read_all(connection, *UNDER_WAY, "promoted").values())


def save(connection: Connection, experiment: Experiment) -> None:
    connection.execute(experiments.delete().filter_by(name=experiment.name))
    row = experiment.name, experiment.state, experiment.model_dump_json()
    connection.execute(experiments.insert().values(row))


def named(known: dict[str, Experiment], name: str) -> Experiment:
    if name not in known:
        raise NoExperiment(str(unknown_name("experiment", name, known)))
    return known[name]


def start(database: Database, model_folder: Path, name: str, definition: Definition) -> None:
    """Begin training the variants. The same definition again changes nothing."""
    placement = definition.placement
    with database.connected() as connection:
        if _exists(read_all(connection), name, definition):
            return
    if not re.fullmatch(NAME_PATTERN, name):
        raise LikemindError(f"The name {name!r} should be of letters, digits, '.', '_' and '-'.")
    placements = [*NAMES, *(each for each in read_placements(database) if each != "all")]
    for variant in definition.variants.values():
        for each in (placement, variant.placement or placement):
            if each not in placements:
                raise unknown_name("placement", each, placements)
        parse_rules(variant.rules)
        if variant.spec:
            zoo.model(variant.spec)
        if variant.file and not (model_folder / FILES / variant.file).is_file():
            raise LikemindError(f"There is no file {variant.file!r} in {model_folder / FILES}.")
    with database.writing() as connection:
        if _exists(known := read_all(connection), name, definition):
            return
        base, created = Arm(), now()
        for other in known.values():
            if other.definition.placement == placement and other.state in UNDER_WAY:
                raise Conflict(f"{other.name!r} is under way on {placement}. Stop it first.")
            if other.definition.placement == placement and other.state == "promoted":
                [base] = other.serving.values()
        arms = {label: _arm(each, base, created) for label, each in definition.variants.items()}
        save(connection, Experiment(name=name, definition=definition, arms=arms, created=created))


def _exists(known: dict[str, Experiment], name: str, definition: Definition) -> bool:
    if name not in known or known[name].state == "failed":
        return False
    if known[name].definition.model_dump_json() != definition.model_dump_json():
        raise Conflict(f"{name!r} exists with other settings. Delete it, or use another name.")
    return True


def _arm(variant: Variant, base: Arm, created: int) -> Arm:
    if variant.holdout:
        return Arm(model="spec popular", rules=tuple(variant.rules), holdout=True)
    model = f"spec {variant.spec}" if variant.spec else None
    model = f"file {created} {variant.file}" if variant.file else model
    return Arm(
        model=model or base.model,
        rules=(*base.rules, *variant.rules),
        placement=variant.placement or base.placement,
        holdout=base.holdout and not model,
    )


@contextmanager
def _editing(database: Database, name: str) -> Iterator[tuple[Connection, Experiment]]:
    with database.writing() as connection:
        yield connection, (experiment := named(read_all(connection), name))
        experiment.stopped = experiment.stopped or now()
        save(connection, experiment)


def stop(database: Database, name: str) -> None:
    """End a test, or a promotion. The results are kept."""
    with _editing(database, name) as (_, experiment):
        if experiment.state != "failed":
            experiment.state, experiment.promoted = "stopped", None


def fail(database: Database, failed: Experiment, error: str) -> None:
    with database.writing() as connection:
        if read_all(connection, "training").get(failed.name) == failed:
            save(connection, failed.model_copy(update={"state": "failed", "error": error}))


def promote(database: Database, name: str, variant: str) -> None:
    """End the test, and give this variant all of the placement's traffic."""
    with _editing(database, name) as (connection, experiment):
        if variant not in experiment.arms:
            raise unknown_name("variant", variant, experiment.arms)
        if experiment.state in ("training", "failed"):
            raise Conflict(f"{name!r} has not run, so none of its variants can be promoted.")
        for other in read_all(connection, *UNDER_WAY, "promoted").values():
            if other.name != name and other.definition.placement == experiment.definition.placement:
                if other.state != "promoted":
                    raise Conflict(f"{other.name!r} is under way on that placement. Stop it first.")
                other.state, other.promoted = "stopped", None
                save(connection, other)
        experiment.state, experiment.promoted = "promoted", variant


def delete(database: Database, model_folder: Path, name: str) -> None:
    """Forget an experiment that gets no traffic, with its results and its copies of files."""
    with database.writing() as connection:
        if (experiment := named(read_all(connection), name)).serving:
            raise Conflict(f"{name!r} is {experiment.state}. Stop it first.")
        connection.execute(experiments.delete().filter_by(name=name))
        for table in (enrolments, totals, outcomes):
            connection.execute(table.delete().filter_by(experiment=name))
        others = read_all(connection).values()
    for file in _files(experiment).difference(*map(_files, others)):
        if file.startswith(COPY):
            (model_folder / FILES / file).unlink(missing_ok=True)


def _files(experiment: Experiment) -> set[str]:
    keys = (arm.model or "" for arm in experiment.arms.values())
    return {key.split()[-1] for key in keys if key.startswith("file ")}
