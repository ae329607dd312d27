"""`likemind experiment`."""

import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from likemind._core.errors import LikemindError, unknown_name
from likemind.cli.options import Json
from likemind.cli.output import print_json, print_table, printable
from likemind.cli.serve import DEFAULT_STORE, StoreAddress

_COLUMNS = ("name", "users", "lists", "clicks", "carts", "purchases", "revenue")


def run(
    action: Literal["show", "start", "stop", "promote", "delete"] = "show",
    name: str | None = None,
    /,
    *variants: str,
    placement: str = "for-you",
    goal: Literal["view", "click", "cart", "purchase", "revenue"] = "click",
    kind: Literal["ab", "interleaving"] = "ab",
    rule: tuple[str, ...] = (),
    share: tuple[str, ...] = (),
    store: StoreAddress = DEFAULT_STORE,
    model_folder: Path | None = None,
    json: Json = False,
) -> None:
    """Start, read, stop or promote a live test. A running service follows at once.

    Args:
        action: Stop also takes back a promotion.
        name: The experiment. Without it, show prints them all.
        variants: For start, each as NAME=SPEC, NAME=FILE, NAME=live or NAME=best-sellers, the
            control first. For promote, one name, or none for the winner.
        placement: Whose lists are tested.
        goal: What is compared, for each user.
        kind: Split the users, or merge two variants' lists.
        rule: A rule for one variant, as "b=cap 2 per category".
        share: A variant's weight, as a=9. Each is 1 by default.
        model_folder: As given to `likemind serve`. A variant's file is copied there.
    """
    from likemind.service import config, releases  # these need the extra `serve`
    from likemind.service.online import experiments, results
    from likemind.store.store import EventStore

    if name is None and action != "show":
        raise LikemindError(f"Name the experiment to {action}.")
    if action != "start" and len(variants) > (action == "promote"):
        raise LikemindError(f"{action} does not take {variants[-1]!r}.")
    with EventStore(store, create=False) as opened:
        database = opened.database
        folder = releases.model_folder(config.Config(store, model_folder=model_folder), opened)
        if name is not None and action == "start":
            given: dict[str, Any] = {}
            for label, text in map(_pair, variants):
                if label in given:
                    raise LikemindError(f"The variant {label!r} is given twice.")
                given[label] = experiments.in_full(text)
                if Path(text).suffix == ".model" or Path(text).is_file():
                    (files := folder / experiments.FILES).mkdir(parents=True, exist_ok=True)
                    given[label] = {"file": f"{experiments.COPY}{releases.digest_of(Path(text))}"}
                    shutil.copyfile(text, files / given[label]["file"])
            for label, _ in map(_pair, rule + share):
                if label not in given:
                    raise unknown_name("variant", label, given)
            for label, text in map(_pair, rule):
                given[label].setdefault("rules", []).append(text)
            for label, text in map(_pair, share):
                given[label]["share"] = text
            fields = {"placement": placement, "variants": given, "goal": goal, "kind": kind}
            try:
                definition = experiments.Definition.model_validate(fields)
            except ValidationError as error:
                fault = error.errors()[0]
                where = ".".join(map(str, fault["loc"])) or name
                raise LikemindError(f"{where}: {fault['msg']}") from None
            experiments.start(database, folder, name, definition)
        elif name is not None and action == "promote":
            chosen = variants[0] if variants else results.winner_of(database, name)
            experiments.promote(database, name, chosen)
        elif name is not None and action == "stop":
            experiments.stop(database, name)
        elif name is not None and action == "delete":
            return experiments.delete(database, folder, name)
        found = results.results(database, name)
    if json:
        documents = [each.model_dump(mode="json") for each in found]
        return print_json(documents[0] if name else {"experiments": documents})
    for each in found:
        state = f"{each.promoted} is promoted" if each.promoted else each.state
        rows = ([getattr(row, c) for c in _COLUMNS[:-1]] + [row.revenue] for row in each.variants)
        print_table(_COLUMNS, rows, f"{each.name}, on {each.placement}: {state}")
        print(printable(each.verdict))
    return None


def _pair(text: str) -> tuple[str, str]:
    label, equals, value = text.partition("=")
    if not equals:
        raise LikemindError(f"{text!r} should start with a variant's name, as in a={text}.")
    return label, value
