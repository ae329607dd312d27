"""When to retrain, and the process that does it, whose failure cannot harm a worker."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from filelock import Timeout

from likemind._core.errors import LikemindError
from likemind.service.config import Config
from likemind.service.releases import Attempt, Record, Releases, stamp_of
from likemind.service.training import adopt, retrain
from likemind.store.store import EventStore

Task = Literal["adopt", "retrain"]
_LONGEST_REASON = 1000  # so that it fits the pipe, which is read only after the process ends
_log = logging.getLogger("likemind")


class Retrainer:
    """Every worker has one. Whichever takes the folder's lock runs the task that is due."""

    def __init__(self, config: Config, store: EventStore, releases: Releases) -> None:
        self._config, self._store, self._releases = config, store, releases

    def due(self, record: Record) -> Task | None:
        config = self._config
        if stamp_of(config.model_file) not in (None, record.given_stamp, record.refused_stamp):
            return "adopt"
        if self._releases.request.exists():
            return "retrain"
        if not config.retrain:
            return None
        if not record.attempts:
            return "retrain" if self._store.count() else None
        last = record.attempts[-1]
        rested = (datetime.now(UTC) - last.time).total_seconds()
        if rested < 2 * last.seconds:
            return None
        position, own = self._store.position(), record.given is None
        if own and record.live and len(record.attempts) == 1:
            return "retrain"  # the first model was released unmeasured, to start sooner
        if position == last.position:
            return None
        if rested >= config.retrain_minutes * 60:
            return "retrain"
        enough = config.retrain_events
        if own:  # a young store need not wait for so many events
            enough = min(enough, last.position // 2 + 1)
        many = position - last.position >= enough and self._store.count(last.position) >= enough
        return "retrain" if many else None

    async def run_if_due(self) -> None:
        releases = self._releases
        try:
            releases.lock.acquire(blocking=False)
        except Timeout:
            return
        try:
            if task := await asyncio.to_thread(self.due, releases.read()):
                await self._run(task)
                last = releases.read().attempts[-1]
                _log.info("Model %s: %r", last.outcome, last.reason)
        finally:
            releases.lock.release()

    async def _run(self, task: Task) -> None:
        position = await asyncio.to_thread(self._store.position)
        stamp, started = stamp_of(self._config.model_file), datetime.now(UTC)
        if task == "retrain":
            self._releases.request.unlink(missing_ok=True)
        spawner = multiprocessing.get_context("spawn")
        failures, reporter = spawner.Pipe(duplex=False)
        process = spawner.Process(target=_work, args=(self._config, task, reporter.send))
        with failures, reporter:
            process.start()
            try:
                while process.is_alive():
                    await asyncio.sleep(0.1)
            finally:
                process.kill()
                process.join()
            stopped = f"The training process ended with status {process.exitcode}."
            reason = failures.recv() if failures.poll() else process.exitcode and stopped
        if reason:
            record = self._releases.read()
            record.refused_stamp = stamp if task == "adopt" else record.refused_stamp
            seconds = (datetime.now(UTC) - started).total_seconds()
            failure = Attempt(outcome="failed", reason=reason, position=position, seconds=seconds)
            self._releases.write(record, failure)


def _work(config: Config, task: Task, report: Callable[[str], None]) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["LIKEMIND_QUIET"] = "1"
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        with EventStore(config.store, create=False) as store:
            releases = Releases(config, store)
            if task == "adopt" and config.model_file is not None:
                adopt(config.model_file, store, releases)
            else:
                retrain(config, store, releases)
    except LikemindError as error:
        report(str(error)[:_LONGEST_REASON])
    except Exception as error:
        report(repr(error)[:_LONGEST_REASON])
        raise


def end_with_parent() -> None:
    """A killed parent must leave no orphan that holds the port or writes to the model folder."""
    if (parent := multiprocessing.parent_process()) is not None:

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
