"""`likemind import`."""

from dataclasses import replace

from likemind.cli.options import DataOptions, Json
from likemind.cli.output import print_json, printable
from likemind.cli.serve import DEFAULT_STORE, StoreAddress


def run(
    data: str,
    /,
    *,
    store: StoreAddress = DEFAULT_STORE,
    json: Json = False,
    options: DataOptions | None = None,
) -> None:
    """Add data to an event store, whole or not at all. Events that it already has are skipped.

    Args:
        data: A file, a folder, a public set's name, "demo", or the URL of a store to copy.
    """
    from likemind.store.reading import read_snapshot
    from likemind.store.snapshot import Snapshot
    from likemind.store.store import EventStore

    options = options or DataOptions()
    if data.startswith(("sqlite:", "postgres")) and "://" in data and options == DataOptions():
        snapshot = read_snapshot(data)
    else:
        # A store keeps addresses, so that they meet the events that are posted under them.
        snapshot = Snapshot.of(replace(options, emails=options.emails or "keep").load(data))
    with EventStore(store) as target:
        added = target.add(snapshot)
    if json:
        print_json(added._asdict() | {"store": target.database.name})
        return
    skipped = f" Skipped {added.skipped:,} events that it had, or that a deleted user made."
    print(
        f"Imported {added.events:,} events, and the attributes of {added.users:,} users and "
        f"{added.items:,} items, into {printable(target.database.name)}."
        + (skipped if added.skipped else "")
    )
