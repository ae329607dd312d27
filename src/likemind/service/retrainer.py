"""When to retrain, and the process that does it, whose failure cannot harm a worker."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from filelock import Timeout

from likemind._core.errors import LikemindError
from likemind._core.redaction import redacted
from likemind.service.config import Config
from likemind.service.online import variants
from likemind.service.online.experiments import in_service
from likemind.service.releases import Attempt, Record, Releases, Task, stamp_of
from likemind.service.training import adopt, retrain
from likemind.store.store import EventStore

_LONGEST_REASON = 1000  # so that it fits the pipe, which is read only after the process ends
_log = logging.getLogger("likemind")


class Retrainer:
    """Every worker has one. Whichever takes the folder's lock runs the task that is due."""

    def __init__(self, config: Config, store: EventStore, releases: Releases) -> None:
        self._config, self._store, self._releases = config, store, releases

    def due(self, record: Record) -> Task | None:
        config = self._config
        if stamp_of(config.model_file) not in (None, record.stamp):
            return "adopt"
        if variants.stale_models(record, in_service(self._store.database)):
            return "variants"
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
        with suppress(Timeout), releases.lock.acquire(blocking=False):
            self._requeue()  # the task of a service that was killed
            if task := await asyncio.to_thread(self.due, before := releases.read()):
                try:
                    await self._run(task)
                finally:
                    self._requeue()
                for last in releases.read().attempts[-1:]:
                    if last not in before.attempts:
                        _log.info("Model %s: %r", last.outcome, last.reason)

    def _requeue(self) -> None:
        """Record a task that ended without an outcome. An unread model file is still due."""
        if (record := self._releases.read()).running == "variants":  # they are still stale
            self._releases.finish(None)
        elif record.running:
            if record.running == "retrain":
                self._releases.request.touch()
            reason = "It was stopped before it finished, and will be done again."
            self._releases.finish(record.note("interrupted", reason))

    async def _run(self, task: Task) -> None:
        position = await asyncio.to_thread(self._store.position)
        stamp, started = stamp_of(self._config.model_file), datetime.now(UTC)
        with self._releases.editing() as record:
            record.running = task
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
            if process.exitcode == -signal.SIGTERM or not self._releases.read().running:
                return
            ended = f"The training process ended with status {process.exitcode}."
            reason = failures.recv() if failures.poll() else ended
        seconds = (datetime.now(UTC) - started).total_seconds()
        failure = Attempt(outcome="failed", reason=reason, position=position, seconds=seconds)
        if task == "retrain":
            self._releases.finish(failure)
        elif task == "variants":
            wanted = await asyncio.to_thread(in_service, self._store.database)
            self._releases.finish(
                None, variants=variants.failed(self._releases.read(), wanted, reason)
            )
        else:  # a file that was still being copied is no failure, and is read again
            is_whole = stamp == stamp_of(self._config.model_file)
            self._releases.finish(failure if is_whole else None, stamp=stamp)


def _work(config: Config, task: Task, report: Callable[[str], None]) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["LIKEMIND_QUIET"] = "1"
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        with EventStore(config.store, create=False) as store:
            releases = Releases.of(config, store)
            if task == "adopt" and config.model_file is not None:
                adopt(config.model_file, store, releases)
            elif task == "variants":
                variants.train_variants(store, releases)
            else:
                retrain(config, store, releases)
    except Exception as error:
        is_expected = isinstance(error, LikemindError)
        report(redacted(str(error) if is_expected else repr(error))[:_LONGEST_REASON])
        if not is_expected:
            raise


def end_with_parent() -> None:
    """A killed parent must leave no orphan that holds the port or writes to the model folder."""
    if (parent := multiprocessing.parent_process()) is not None:

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
