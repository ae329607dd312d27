"""`likemind placements`."""

import json
from pathlib import Path

from likemind._core.errors import LikemindError
from likemind._core.progress import notice
from likemind._core.words import counted
from likemind.cli.output import printable
from likemind.cli.serve import DEFAULT_STORE, StoreAddress


def run(
    file: Path | None = None,
    /,
    *,
    store: StoreAddress = DEFAULT_STORE,
    model_file: Path | None = None,
    model_folder: Path | None = None,
) -> None:
    """Print a store's placements as TOML, or replace them all. A running service follows at once.

    Args:
        file: A TOML file of placements. If any is faulty, nothing changes.
        model_file: The model whose items the rules must suit. By default, the live release.
        model_folder: As given to `likemind serve`.
    """
    from likemind.placements.definitions import read_definitions
    from likemind.service.batches import deployment_of  # these need the extra `serve`
    from likemind.store.placements import read_placements, write_placements
    from likemind.store.store import EventStore

    with EventStore(store, create=False) as opened:
        if file is None:
            for name, fields in read_placements(opened.database).items():
                base = f'base = "{fields["base"]}"\n' if fields["base"] else ""
                rules = json.dumps(fields["rules"], indent=2, ensure_ascii=False)  # also TOML
                print(printable(f"[{name}]\n{base}rules = {rules}\n"))
            return
        definitions = read_definitions(file)
        if (deployment := deployment_of(opened, model_file, model_folder)) is None:
            notice("No model is live, so the names of attributes were not checked.")
        else:
            for name, definition in definitions.items():
                for fault in definition.faults(deployment.compiler):
                    raise LikemindError(f"Placement {name!r}: {fault}")
        changes = {name: each.fields for name, each in definitions.items()}
        write_placements(opened.database, changes, whole=True)
    print(f"Stored {counted(len(changes), 'placement')}.")
