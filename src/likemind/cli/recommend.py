"""`likemind recommend`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from likemind._core.errors import LikemindError
from likemind.cli.cluster_options import LOCAL, ClusterOptions
from likemind.cli.options import Json, assignments
from likemind.cli.output import announce_written, check_destination, emit

_CONFLICTS = {
    "history": "histories",
    "explain": "similar_to histories store",
    "similar_to": "histories attribute context placement item",
    "parts": "out similar_to user history histories attribute",
    "store": "catalogue histories",
    "audience_of": "similar_to item history histories attribute where among context explain "
    "titles parts",
}


def run(
    model: Path | None = None,
    /,
    *,
    user: Annotated[tuple[str, ...], Parameter(alias="-u")] = (),
    n: Annotated[int | None, Parameter(name=("-n", "--n"))] = None,
    placement: str | None = None,
    item: str | None = None,
    rule: tuple[str, ...] = (),
    placements: Path | None = None,
    store: str | None = None,
    model_folder: Path | None = None,
    history: tuple[str, ...] = (),
    histories: str | None = None,
    catalogue: str | None = None,
    attribute: tuple[str, ...] = (),
    similar_to: str | None = None,
    audience_of: str | None = None,
    where: tuple[str, ...] = (),
    among: tuple[str, ...] = (),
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
        model: A file from `likemind train`. With --store, by default the live release.
        user: A user to make a list for. Repeat it for more.
        n: The length of each list. By default 10, all of --among for rerank, or 100 users.
        placement: for-you, buy-again, similar, bought-together, cart, trending, new, rerank, or
            one of your own.
        item: The product whose page the list is for.
        rule: A rule, such as "cap 2 per brand". Repeat it for more.
        placements: A TOML file of placements and their rules. It takes the place of the store's.
        store: Use this event store's latest events, stock, deletions and rules.
        model_folder: As given to `likemind serve`.
        history: An item that a new user, or the one named user, has had. Repeat it, oldest first.
        histories: A table of events, for a list for each of its users. With --user, its rows
            follow those users' training rows.
        catalogue: A table of the items as they are now: item, and any of in_stock and attributes.
        attribute: NAME=VALUE: something known about a new user.
        similar_to: List the items most like this one instead, without those that the user rejected.
        audience_of: List the users most likely to want this item instead.
        where: NAME=VALUE: only items with this attribute. Repeat a name to allow more values.
        among: An item that the lists are limited to, or that rerank orders. Repeat it.
        context: NAME=VALUE: the situation that the lists are for.
        repeats: Allow items that the user has already had.
        titles: Add a column of item titles.
        explain: Add each score's main reasons. Needs --user or --history.
        out: Write a .csv, .tsv, .parquet or .jsonl file.
        parts: Write a new folder of Parquet parts, for very many users.
    """
    given = {name for name, value in locals().items() if value not in (None, (), False)}
    import polars as pl

    from likemind.cli.list_sources import FileLists, StoreLists
    from likemind.pipeline.batches import write_parts
    from likemind.placements.definitions import read_definitions

    check_destination(out, *filter(None, [model]))
    for option, others in _CONFLICTS.items():
        for other in others.split() if option in given else ():
            if other in given:
                raise LikemindError(f"--{option} does not go with --{other}.".replace("_", "-"))
    if explain and not (user or history or attribute or item):
        raise LikemindError("--explain needs --user, --history or --item.")
    if similar_to is not None and len(user) > 1:
        raise LikemindError("--similar-to gives one list, and takes at most one --user.")
    filters: dict[str, list[str]] = {}
    for condition in where:
        for name, value in assignments([condition], "--where").items():
            filters.setdefault(name, []).append(value)
    request: dict[str, Any] = {
        "n": n,
        "placement": placement,
        "rules": rule,
        "item": item if similar_to is None else similar_to,
        "history": history or None,
        "attributes": assignments(attribute, "--attribute") or None,
        "where": filters,
        "among": among or None,
        "context": assignments(context, "--context"),
        "repeats": repeats,
    }
    if n is not None and n < 1:
        raise LikemindError(f"n should be a whole number from 1 up, not {n}.")
    definitions = None if placements is None else read_definitions(placements)
    source: FileLists | StoreLists
    if store is not None:
        source = StoreLists(store, model, model_folder, user, definitions, request)
    elif model is not None:
        source = FileLists(model, catalogue, histories, user, definitions, request)
    else:
        raise LikemindError("Name a model file, or give --store for its live release.")

    def lists_for(users: Any) -> pl.DataFrame:
        lists = source.lists(users, similar_to is not None, explain)
        if titles:
            codes = pl.Series(source.items.codes(lists["item"])).replace(-1, None)
            lists.insert_column(lists.width - explain, source.items.titles[codes].alias("title"))
        return lists

    with cluster.connected():
        if audience_of is not None:
            emit(source.audience(audience_of, n or 100), out, "audience" if json else None)
        elif parts:
            announce_written(write_parts(lists_for, source.users, parts), parts, json)
        else:
            emit(lists_for(None), out, "recommendations" if json else None)
