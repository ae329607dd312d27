"""Progress bars and notices, on stderr. Setting LIKEMIND_QUIET silences both."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

_TERMINAL_DELAY_SECONDS = 0.7
_LOG_INTERVAL_SECONDS = 10.0
_FORMAT = "{desc} {percentage:3.0f}% |{bar:24}| {remaining} left"


def notice(message: str) -> None:
    if not os.environ.get("LIKEMIND_QUIET"):
        from tqdm import tqdm

        tqdm.write(message, file=sys.stderr)


class Progress:
    """Shows nothing until the work has proved long. Threads may share it.

    A terminal or a notebook gets a bar, and a log gets a line now and then.
    """

    def __init__(self, label: str, total: float) -> None:
        self._label, self._total = label, total
        self._done = 0.0
        self._last_shown = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None

    def advance(self, amount: float = 1, label: str | None = None) -> None:
        with self._lock:
            self._done += amount
            self._label = label or self._label
            if self._bar is not None:
                self._bar.set_description_str(self._label, refresh=label is not None)
                self._bar.update(amount)
            elif (waited := time.monotonic() - self._last_shown) > _TERMINAL_DELAY_SECONDS:
                self._show(waited)

    def _show(self, waited: float) -> None:
        if os.environ.get("LIKEMIND_QUIET") or self._done >= self._total:
            return
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                leave=False,
                bar_format=_FORMAT,
            )
        elif waited > _LOG_INTERVAL_SECONDS:
            self._last_shown += waited
            notice(f"{self._label}: {self._done / self._total:.0%}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def steps(label: str, count: int) -> Iterator[int]:
    """`range(count)` with a progress bar."""
    with Progress(label, count) as progress:
        for step in range(count):
            yield step
            progress.advance()
