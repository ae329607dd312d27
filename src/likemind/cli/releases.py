"""`likemind releases`."""

from pathlib import Path
from typing import Literal

from likemind._core.errors import LikemindError
from likemind.cli.serve import DEFAULT_STORE, StoreAddress


def run(
    action: Literal["list", "rollback", "pin", "unpin"] = "list",
    version: int | None = None,
    /,
    *,
    store: StoreAddress = DEFAULT_STORE,
    model_folder: Path | None = None,
) -> None:
    """List a service's releases, roll back, or pin one. A running service follows at once.

    Args:
        action: While a version is pinned, no retrain or model file replaces it.
        version: By default the release before the live one for rollback, the live one for pin.
        model_folder: As given to `likemind serve`, or one of its subfolders.
    """
    from likemind.service import config, releases  # these need the extra `serve`
    from likemind.store.store import EventStore

    with EventStore(store, create=False) as opened:
        root = releases.model_folder(config.Config(store, model_folder=model_folder), opened)
    if len(found := releases.Releases.under(root, opened)) != 1:
        names = "".join(f"\n  {each.folder}" for each in found)
        raise LikemindError(f"{root} has {len(found)} sets of releases. Use --model-folder.{names}")
    if action != "list":
        found[0].switch(version, {"pin": True, "unpin": False}.get(action))
    for number, each in (record := found[0].read()).releases.items():
        state = "" if number != record.version else "pinned" if record.pinned else "live"
        source = "model file" if each.is_given else "retrained"
        print(f"{number:4}  {state:6}  {each.time:%Y-%m-%d %H:%M} UTC  {source:10}  {each.spec}")
