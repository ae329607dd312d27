"""Results that the models of a grid compute once and share."""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class SharedWork:
    """Set one as `Dataset.shared_work` while several models train on that dataset."""

    def __init__(self, budget_bytes: int = 1 << 30) -> None:
        self._free_bytes = budget_bytes
        self._results: dict[Hashable, tuple[Any, float]] = {}
        # What reused results first took, so that each model's time can include its share.
        self.borrowed_seconds = 0.0

    def fits(self, key: Hashable, size_bytes: int) -> bool:
        return key in self._results or size_bytes <= self._free_bytes

    def get(self, key: Hashable, compute: Callable[[], Result], size_bytes: int = 0) -> Result:
        result: Result
        if key in self._results:
            result, seconds = self._results[key]
            self.borrowed_seconds += seconds
            return result
        started, borrowed = time.perf_counter(), self.borrowed_seconds
        result = compute()
        if size_bytes <= self._free_bytes:
            self._free_bytes -= size_bytes
            seconds = time.perf_counter() - started + self.borrowed_seconds - borrowed
            self._results[key] = result, seconds
        return result
