import contextlib
import re
import subprocess
import sys

import httpx
import polars as pl
import psutil
import pytest

import likemind as lm
from likemind.service import worker
from likemind.service.app import create_app
from likemind.service.config import Config
from likemind.service.releases import Releases
from likemind.service.server import prepare
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore
from tests.databases import postgres, store_url  # noqa: F401
from tests.service.helpers import PATIENCE, bound_socket, client_of, running, until


@pytest.fixture(scope="session")
def shop():
    return lm.load("demo:rows=6000,users=150,items=120")


@pytest.fixture(scope="session")
def model(shop):
    return lm.model("item-knn").fit(shop)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model") / "shop.model")
    return path


@pytest.fixture(scope="session")
def halves(shop):
    """The shop before and after a cut in time."""
    early = shop.rows.time < pl.Series(shop.rows.time).quantile(0.7)
    return shop.take(early), shop.take(~early)


@pytest.fixture
def folder(tmp_path):
    """A store and its model folder with no service, as (config, store, releases)."""
    with EventStore(f"{tmp_path}/store.db") as store:

        def make(data=None, **settings):
            if data is not None:
                store.add(Snapshot.of(data))
            config = Config(f"{tmp_path}/store.db", **settings)
            prepare(config)
            return config, store, Releases.of(config, store)

        yield make


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start a service on a thread of this process, and give a client of it.

    `data` is imported first. The other arguments are those of `Config`.
    """
    monkeypatch.setattr(worker, "_CHORE_SECONDS", 0.05)
    monkeypatch.setattr(worker, "_WRITE_CHECK_SECONDS", 0.2)
    monkeypatch.setattr(worker, "_PATIENCE_SECONDS", PATIENCE)
    with contextlib.ExitStack() as stack:

        def start(data=None, **settings):
            defaults = {"store": f"{tmp_path}/store.db", "model_folder": tmp_path / "models"}
            config = Config(**{"retrain": False, "create_store": True} | defaults | settings)
            if data is not None:
                with EventStore(config.store) as store:
                    store.add(Snapshot.of(data))
            prepare(config)
            address = stack.enter_context(running(create_app(config), bound_socket()))
            return stack.enter_context(client_of(address))

        yield start


@pytest.fixture
def api(serve, model_file):
    """A service with a trained model and an empty store."""
    return serve(model_file=model_file)


@pytest.fixture
def command(tmp_path):
    """Start `likemind serve ARGUMENTS`, and give its process and a client of it."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, workers=1):
            log = tmp_path / "serve.log"
            line = ["-m", "likemind", "serve", *arguments, "--port", 0, "--workers", workers]
            line.append("--create-store")
            with log.open("w") as output:
                process = psutil.Popen(
                    [sys.executable, *map(str, line)],
                    cwd=tmp_path,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
            stack.callback(process.wait)
            stack.callback(lambda: process.poll() is None and process.terminate())

            def addresses():
                assert process.poll() is None, log.read_text()
                found = re.findall(r"http://127\.0\.0\.1:\d+", log.read_text())
                return found if len(found) == workers else None

            client = stack.enter_context(client_of(until(addresses)[0]))
            until(lambda: client.get("/health"), despite=httpx.ConnectError)
            return process, client

        yield start
