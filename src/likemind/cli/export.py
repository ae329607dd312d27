"""`likemind export`."""

from dataclasses import replace
from pathlib import Path

from likemind._core.errors import LikemindError
from likemind.cli.options import Json
from likemind.cli.output import check_destination, emit
from likemind.cli.serve import DEFAULT_STORE, StoreAddress


def run(
    *,
    store: StoreAddress = DEFAULT_STORE,
    out: Path | None = None,
    users: Path | None = None,
    items: Path | None = None,
    lists: Path | None = None,
    user: str | None = None,
    json: Json = False,
) -> None:
    """Write out a store's events, in the order of their arrival.

    Args:
        out: Write the events to a .csv, .tsv, .parquet or .jsonl file, and not to stdout.
        users: Also write the users' attributes to this file.
        items: Also write the items' attributes and stock to this file.
        lists: Also write the log of the lists that were served to this file.
        user: Write only this user's events, attributes and lists.
    """
    from likemind._core.tables import write_table
    from likemind.service.online.log import exported
    from likemind.store.reading import read_snapshot
    from likemind.store.store import EventStore

    named = [path for path in (out, users, items, lists) if path]
    if len({path.resolve() for path in named}) < len(named):
        raise LikemindError("--out, --users, --items and --lists each need a file of their own.")
    for path in named:
        check_destination(path, Path(store.removeprefix("sqlite:///")))
    snapshot = read_snapshot(store)
    if user is not None:
        own = snapshot.events.filter(user=user), snapshot.users.filter(id=user)
        snapshot = replace(snapshot, events=own[0], users=own[1])
    events, *described = snapshot.exported()
    for table, destination in zip(described, (users, items), strict=True):
        if destination is not None:
            write_table(table, destination)
    if lists is not None:
        with EventStore(store, create=False) as opened:
            write_table(exported(opened.database, user), lists)
    emit(events, out, "events" if json else None)
