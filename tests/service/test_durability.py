import itertools
import random
import signal
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from likemind.store.reading import read_snapshot
from tests.service.helpers import until

KILLS, WRITERS, BATCH = 4, 6, 20


def test_every_acknowledged_event_survives_sigkill_exactly_once(command, store_url, tmp_path):
    acknowledged, unanswered, numbers = [], [], itertools.count()

    def send(api, batch):
        events = [
            {"id": f"{batch}-{n}", "user": f"u{n}", "item": str(batch), "type": "view"}
            for n in range(BATCH)
        ]
        try:
            response = api.post("/events", json=events)
        except httpx.TransportError:
            unanswered.append(batch)
            return False
        (acknowledged if response.is_success else unanswered).append(batch)
        return True

    def write(api, retries):
        all(send(api, batch) for batch in itertools.chain(retries, numbers))

    for kill in range(KILLS):
        process, api = command("--store", store_url, "-m", "popular", "--no-retrain")
        retries, unanswered[:] = list(unanswered), []
        enough = len(acknowledged) + random.Random(kill).randrange(15, 40)
        with ThreadPoolExecutor(WRITERS) as pool:
            for writer in range(WRITERS):
                pool.submit(write, api, retries[writer::WRITERS])
            try:
                until(lambda: len(acknowledged) >= enough)  # noqa: B023
            finally:
                process.send_signal(signal.SIGKILL)
        assert unanswered
        events = read_snapshot(store_url).events
        sizes = Counter(map(int, events["item"]))
        assert events["id"].is_unique().all()
        assert set(sizes.values()) == {BATCH}
        assert set(acknowledged) <= set(sizes) <= {*acknowledged, *unanswered}


def test_a_taken_port_and_a_missing_model_are_reported(cli, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in cli("serve", "--port", taken.getsockname()[1]).stderr
    assert "no model file" in cli("serve", "typo.model", "--port", 0).stderr
    assert "Did you mean" in cli("serve", "-m", "eases", "--port", 0).stderr


def test_workers_share_the_model_and_end_with_their_parent(command, model_file):
    process, _ = command(model_file, workers=2)
    children = process.children()
    mapped = [each.path for child in children for each in child.memory_maps()]
    assert list(Counter(path for path in mapped if path.endswith(".model")).values()) == [2]
    process.kill()

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(has_ended, children)))
