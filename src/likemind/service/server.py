"""Starting the service: the socket, the first model, then the workers."""

import copy
import gc
import os
import socket
import tempfile
import threading
from contextlib import suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import LOGGING_CONFIG, STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from likemind import zoo
from likemind._core.errors import LikemindError
from likemind._core.progress import notice
from likemind.service.app import create_app
from likemind.service.config import Config
from likemind.service.metrics import SHARED_FOLDER
from likemind.service.online.shoppers import run_demo
from likemind.service.releases import Record, Release, Releases, stamp_of
from likemind.service.retrainer import end_with_parent
from likemind.service.training import adopt, retrain, spec_to_train
from likemind.store.store import EventStore


def serve(config: Config) -> None:
    """Run until Ctrl-C or SIGTERM."""
    if config.spec is not None:
        zoo.model(config.spec)
    with _bound_socket(config) as listener, tempfile.TemporaryDirectory() as metrics_folder:
        prepare(config)
        host, port = listener.getsockname()[:2]
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        greeting = f"Serving at {address}" + ("/shop" if config.storefront else "")
        if config.shoppers:
            own = address.replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]")
            threading.Thread(target=run_demo, args=(own, config.admin_token), daemon=True).start()
        logs = copy.deepcopy(LOGGING_CONFIG)
        logs["loggers"]["likemind"] = {"handlers": ["default"], "level": "INFO", "propagate": False}
        logs["loggers"]["uvicorn.error"]["level"] = "WARNING"
        settings = uvicorn.Config(
            partial(_worker_app, config, greeting),
            factory=True,
            workers=config.workers,
            lifespan="on",
            ws="none",
            log_config=logs,
            access_log=config.access_log,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than that of the usual proxies, which must close first
            timeout_graceful_shutdown=30,
            timeout_worker_healthcheck=30,
        )
        if config.workers > 1:
            os.environ[SHARED_FOLDER] = metrics_folder
            (supervisor := Multiprocess(settings, [listener])).run()
            failed = any(each.exitcode == STARTUP_FAILURE for each in supervisor.processes)
        else:
            server = uvicorn.Server(settings)
            with suppress(KeyboardInterrupt):
                server.run([listener])
            failed = not server.started
    if failed:
        raise LikemindError("A worker could not start. Its error is above.")


def prepare(config: Config) -> None:
    """Open the store, and have a model ready if one can be had."""
    if (file := config.model_file) is not None and not file.is_file():
        raise LikemindError(f"There is no model file at {file}. Make one with `likemind train`.")
    with EventStore(config.store, create=config.create_store) as store:
        releases = Releases.of(config, store)

        def usable(record: Record) -> dict[int, Release]:
            # A store that was restored from a backup is behind the models made from it.
            return {
                version: each
                for version, each in record.releases.items()
                if each.since <= store.position() and (releases.folder / each.file).exists()
            }

        record = releases.read()
        is_current = record.store and record.stamp == stamp_of(file)
        if is_current and record.live and record.releases == usable(record):
            return  # without the lock, which another machine may hold for a whole retrain
        with releases.lock:
            with releases.editing() as record:
                record.store, record.releases = store.identity, usable(record)
                if record.live is None or (file and record.given is None):
                    record.version, record.pinned, record.attempts = 0, False, []
            if record.running == "retrain":  # so that adopting the file cannot lose it
                releases.request.touch()
            try:
                if file is not None:
                    adopt(file, store, releases)
                elif record.live is None and (count := store.count()):
                    notice(f"Training {spec_to_train(config, record)} on {count:,} events.")
                    retrain(config, store, releases)
            except LikemindError as error:
                if file and not record.live:
                    raise
                until = "The live model stays." if file else "Lists stay empty until a retrain."
                notice(f"{error} {until}")


def _bound_socket(config: Config) -> socket.socket:
    """Bound before any long work, so that a port that is taken is reported at once."""
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(("127.0.0.1" if config.host == "localhost" else config.host, config.port))
    except OSError as error:
        listener.close()
        raise LikemindError(
            f"Cannot listen on {config.host}, port {config.port}: {error.strerror}."
        ) from None
    return listener


def _worker_app(config: Config, greeting: str) -> ASGIApp:
    end_with_parent()
    gc.freeze()  # or each full collection would pause requests to walk every imported module
    gc.set_threshold(20_000)  # 16 waiting requests hold more objects than the default of 700
    return create_app(config, greeting)
