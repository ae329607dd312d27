"""`likemind serve`."""

import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from likemind._core.errors import LikemindError
from likemind._core.redaction import redacted

if TYPE_CHECKING:
    from likemind.data.dataset import Dataset

StoreAddress = Annotated[
    str,
    Parameter(
        env_var="LIKEMIND_STORE",
        help="The event store: an SQLite file, sqlite:///FILE or postgresql://USER@HOST/DATABASE.",
    ),
]
DEFAULT_STORE = "likemind.db"
_DEMO_SPEC = "ease"


def run(
    model_file: Annotated[Path | None, Parameter(name="MODEL")] = None,
    /,
    *,
    store: StoreAddress = DEFAULT_STORE,
    create_store: bool = False,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    model: Annotated[str | None, Parameter(alias="-m")] = None,
    retrain: Annotated[bool, Parameter(negative="--no-retrain")] = True,
    retrain_minutes: float = 60,
    retrain_events: int = 10_000,
    model_folder: Path | None = None,
    admin_token: Annotated[str | None, Parameter(env_var="LIKEMIND_ADMIN_TOKEN")] = None,
    client_token: Annotated[str | None, Parameter(env_var="LIKEMIND_CLIENT_TOKEN")] = None,
    signing_key: Annotated[str | None, Parameter(env_var="LIKEMIND_SIGNING_KEY")] = None,
    allow_origin: tuple[str, ...] = (),
    access_log: bool = False,
    log_days: float = 30,
    attribution_hours: float = 24,
    experiment: bool = False,
) -> None:
    """Collect events and serve recommendations over HTTP.

    Args:
        model_file: A file from `likemind train`, or "demo" for a storefront on a temporary store.
            Without it, a model is trained on the store.
        create_store: Start on a new store if there is none. The default store needs no flag.
        host: The address to listen on. Any but loopback needs the admin token.
        port: With 0, a free one is chosen.
        workers: The number of processes that answer requests.
        model: The spec that retraining fits. By default that of MODEL, or else auto.
        retrain: Whether to retrain without being asked.
        retrain_minutes: Retrain this often, if the store has changed.
        retrain_events: Retrain after this many new events.
        model_folder: Where models are kept. By default beside the store's file, or else here.
        admin_token: Allows every route. Set it in the environment, where others cannot see it.
        client_token: For the shop's server: events, recommendations, logins and user tokens.
        signing_key: Lets the shop's server sign user tokens itself.
        allow_origin: A site whose pages may call with user tokens, as https://shop.example.
        access_log: Print a line for each request.
        log_days: How long lists are kept in the store.
        attribution_hours: How long after a list an event without its id is credited to it.
        experiment: With "demo", run an A/B test on generated shoppers.
    """
    from likemind.service.config import Config  # the service needs the extra `serve`

    for name in map(str, (model_file, model_folder, host, model, *allow_origin)):
        if redacted(name) != name:
            raise LikemindError(f"{redacted(name)} looks like a store. Give it with --store.")
    is_demo = model_file == Path("demo") and not Path("demo").is_file()
    config = Config(
        store=store,
        create_store=create_store or store == DEFAULT_STORE,
        model_file=None if is_demo or model_file is None else model_file.expanduser().absolute(),
        spec=model or (_DEMO_SPEC if is_demo else None),
        model_folder=model_folder,
        host=host,
        port=port,
        workers=workers,
        admin_token=admin_token,
        client_token=client_token,
        signing_key=signing_key,
        origins=allow_origin,
        retrain=retrain,
        retrain_minutes=retrain_minutes,
        retrain_events=retrain_events,
        access_log=access_log,
        storefront=is_demo,
        shoppers=experiment,
        log_days=log_days,
        attribution_hours=attribution_hours,
    )
    from likemind.service.server import serve

    # So that temporary folders are removed, as they are after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if not is_demo:
        if store == DEFAULT_STORE and not Path(store).exists():
            print(f"Starting on a new, empty store: {Path(store).absolute()}", file=sys.stderr)
        return serve(config)

    from likemind.loading import load
    from likemind.store.snapshot import Snapshot
    from likemind.store.store import EventStore

    # Never the given store: generated events must not get among real ones.
    with tempfile.TemporaryDirectory(prefix="likemind-demo-") as folder:
        config = replace(config, store=f"{folder}/demo.db", model_folder=None)
        with EventStore(config.store) as demo:
            demo.add(Snapshot.of(_ending_today(load("demo"))))
        return serve(config)


def _ending_today(data: "Dataset") -> "Dataset":
    """So that the visitor's clicks carry on the shop's history."""
    assert data.rows.time is not None
    shift = int(time.time() - data.end_time)
    return data.of(data, rows=replace(data.rows, time=data.rows.time + shift))
