"""Events over time, for the dashboard. Each event is counted once, however often it is shown."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from likemind.data.feedback import unknown_types
from likemind.service.messages import as_datetime
from likemind.store.store import EventStore

_HOUR = 3600 * 10**6
_HOURS_SHOWN, _DAYS_SHOWN = 48, 90
_TYPES_SHOWN, _UNKNOWN_SHOWN = 5, 20


class Timeline(BaseModel):
    total: int = Field(description="All events in the store.")
    hours_per_step: int = Field(description="1 or 24.")
    steps: list[datetime] = Field(description="The start of each.")
    counts: dict[str, list[int]] = Field(description="For each type, its events in each step.")
    unknown_types: dict[str, int] = Field(description="The commonest, with their counts.")


class Activity:
    def __init__(self, store: EventStore) -> None:
        self._store, self._lock = store, threading.Lock()
        self._position = 0
        self._counts: Counter[tuple[int | None, str]] = Counter()

    def timeline(self, known_types: Sequence[str]) -> Timeline:
        """By the hour or by the day, up to the latest event that is not in the future."""
        with self._lock:
            self._catch_up()
            rows = [(hour, kind, count) for (hour, kind), count in self._counts.items() if count]
        by_type: Counter[str] = Counter()
        for _, kind, count in rows:
            by_type[kind] += count
        unknown = [each for each in by_type.most_common() if unknown_types(each[:1], known_types)]
        timed = [(hour, kind, n) for hour, kind, n in rows if hour and hour <= time.time() / 3600]
        hours = [hour for hour, _, _ in timed] or [0]
        span, shown = (
            (1, _HOURS_SHOWN) if max(hours) - min(hours) < _HOURS_SHOWN else (24, _DAYS_SHOWN)
        )
        steps = range(max(hours) // span - shown + 1, max(hours) // span + 1)
        recent = [(hour // span - steps[0], kind, count) for hour, kind, count in timed]
        recent = [row for row in recent if row[0] >= 0]
        totals: Counter[str] = Counter()
        for _, kind, count in recent:
            totals[kind] += count
        counts = {kind: [0] * shown for kind, _ in totals.most_common(_TYPES_SHOWN)}
        for step, kind, count in recent:
            counts.setdefault(kind if kind in counts else "other", [0] * shown)[step] += count
        starts = [as_datetime(step * span * _HOUR) for step in steps] if counts else []
        total, named = by_type.total(), dict(unknown[:_UNKNOWN_SHOWN])
        return Timeline(
            total=total, hours_per_step=span, steps=starts, counts=counts, unknown_types=named
        )

    def _catch_up(self) -> None:
        position = self._store.position()
        for hour, kind, count in self._store.activity(self._position, position, _HOUR):
            self._counts[hour, kind] += count
        self._position = position
