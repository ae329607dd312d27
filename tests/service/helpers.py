import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

import likemind as lm
from likemind.store.schema import Event

PATIENCE = 300  # seconds: enough for a crowded machine that must first compile kernels


def until(condition, despite=()):
    """The first true result of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except despite:
            pass
        time.sleep(0.02)
    raise TimeoutError


def bound_socket():
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    return listener


@contextmanager
def running(app, listener):
    """Serve on a thread of this process, and give the address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_keep_alive=PATIENCE))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        until(lambda: server.started or not thread.is_alive())
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def client_of(address):
    return httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False, verify=False)


def ok(response):
    assert response.is_success, response.text
    return response.json()


def post(api, user, *items, type="purchase", **fields):
    events = [{"user": user, "item": item, "type": type, **fields} for item in items]
    return ok(api.post("/events", json=events))


def entries(api, user, **query):
    return ok(api.get(f"/users/{user}/recommendations", params=query))["items"]


def listed(api, user, **query):
    return [entry["item"] for entry in entries(api, user, **query)]


def retrained(api):
    """Ask for a retrain, and give its outcome once this worker has acted on it."""
    before = ok(api.get("/status"))
    ok(api.post("/retrain"))

    def ended():
        status = ok(api.get("/status"))
        if len(status["retraining"]) > len(before["retraining"]):
            attempt = status["retraining"][0]
            is_swapped = status["model"] and status["model"]["file"] != (before["model"] or {}).get(
                "file"
            )
            return attempt if attempt["outcome"] != "released" or is_swapped else None
        return None

    return until(ended)


def live_model(releases):
    return lm.load_model(releases.folder / releases.read().live.file)


def views(count, start=0):
    return [
        [Event(f"e{n}", "u1", "sku-1", "view", time=10**15) for n in range(start, start + count)]
    ]
