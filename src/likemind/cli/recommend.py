"""`likemind recommend`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from likemind._core.errors import LikemindError
from likemind.cli.cluster_options import LOCAL, ClusterOptions
from likemind.cli.options import Json, assignments
from likemind.cli.output import announce_written, check_destination, emit


def run(
    model: Path,
    /,
    *,
    user: Annotated[tuple[str, ...], Parameter(alias="-u")] = (),
    n: Annotated[int, Parameter(name=("-n", "--n"))] = 10,
    history: tuple[str, ...] = (),
    histories: str | None = None,
    catalogue: str | None = None,
    attribute: tuple[str, ...] = (),
    similar_to: str | None = None,
    where: tuple[str, ...] = (),
    context: tuple[str, ...] = (),
    repeats: Annotated[bool | None, Parameter(negative="--no-repeats")] = None,
    titles: bool = False,
    explain: bool = False,
    out: Path | None = None,
    parts: Path | None = None,
    json: Json = False,
    cluster: ClusterOptions = LOCAL,
) -> None:
    """Make top-N lists with a saved model: for every user, unless some are named.

    Args:
        model: A file from `likemind train`.
        user: A user to make a list for. Repeat it for more.
        n: The length of each list.
        history: An item that a new user, or the one named user, has had. Repeat it, oldest first.
        histories: A table of events, for a list for each of its users. With --user, its rows
            follow those users' training rows.
        catalogue: A table of the items as they are now: item, and any of in_stock and attributes.
        attribute: NAME=VALUE: something known about a new user.
        similar_to: List the items most like this one instead, without those that the user rejected.
        where: NAME=VALUE: only items with this attribute. Repeat a name to allow more values.
        context: NAME=VALUE: the situation that the lists are for.
        repeats: Allow items that the user has already had.
        titles: Add a column of item titles.
        explain: Add each score's main reasons. Needs --user or --history.
        out: Write a .csv, .tsv, .parquet or .jsonl file.
        parts: Write a new folder of Parquet parts, for very many users.
    """
    import polars as pl

    from likemind.data.frames.options import ReadOptions
    from likemind.io.locations import attribute_tables, tables_at
    from likemind.pipeline import Pipeline
    from likemind.pipeline.batches import write_parts
    from likemind.pipeline.inputs import catalogue_of
    from likemind.zoo import load_model

    check_destination(out, model)
    if explain and (similar_to or not (user or history or attribute)):
        raise LikemindError("--explain needs --user or --history, and no --similar-to.")
    if history and histories:
        raise LikemindError("Give --history or --histories, not both.")
    if explain and histories:
        raise LikemindError("--explain takes --history, and no --histories.")
    if similar_to is not None and (len(user) > 1 or histories or attribute or context):
        raise LikemindError(
            "--similar-to gives one list, and takes at most one --user, and no --histories, "
            "--attribute or --context."
        )
    if parts and (out or user or history or histories or attribute or similar_to):
        raise LikemindError("--parts writes the lists of all users, and takes the place of --out.")
    loaded = load_model(model, memory_map=True)
    filters: dict[str, list[str]] = {}
    for condition in where:
        for name, value in assignments([condition], "--where").items():
            filters.setdefault(name, []).append(value)
    now = None
    if catalogue is not None:
        tables = attribute_tables(catalogue, "item", ReadOptions())
        now = pl.concat([table.frame for table in tables], how="diagonal_relaxed")
    request: dict[str, Any] = {
        "history": tables_at(histories, ReadOptions()).main.frame if histories else history or None,
        "catalogue": catalogue_of(loaded.data, now),
        "attributes": assignments(attribute, "--attribute") or None,
        "context": assignments(context, "--context"),
    }

    def lists_for(users: Any) -> pl.DataFrame:
        if similar_to is not None:
            lists = loaded.similar(
                similar_to,
                n,
                user=users and users[0],
                where=filters,
                history=request["history"],
                catalogue=request["catalogue"],
            )
        else:
            lists = loaded.recommend(users, n, where=filters, repeats=repeats, **request)
        if titles:
            items = Pipeline(loaded, request["catalogue"]).items
            lists = lists.with_columns(title=items.titles.gather(items.codes(lists["item"])))
        if explain:
            explained = [loaded.explain(*pair, **request) for pair in lists["user", "item"].rows()]
            reasons = ["; ".join(part.reason for part in each.parts[:3]) for each in explained]
            lists = lists.with_columns(why=pl.Series(reasons, dtype=pl.String))
        return lists

    with cluster.connected():
        if parts:
            announce_written(write_parts(lists_for, loaded.data.users.ids, parts), parts, json)
        else:
            emit(lists_for(user or None), out, "recommendations" if json else None)
