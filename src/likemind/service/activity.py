"""Events over time, for the dashboard. Each event is counted once, however often it is shown."""

import threading
from collections import Counter
from datetime import datetime

from pydantic import BaseModel

from likemind.service.messages import as_datetime
from likemind.store.feed import Feed
from likemind.store.store import EventStore

_HOUR = 3600 * 10**6
_HOURS_SHOWN, _DAYS_SHOWN = 48, 90
_TYPES_SHOWN = 5


class Timeline(BaseModel):
    total: int
    hours_per_step: int
    steps: list[datetime]
    counts: dict[str, list[int]]  # by type of event


class Activity:
    def __init__(self, store: EventStore) -> None:
        self._store, self._lock = store, threading.Lock()
        self._position = 0
        self._counts: Counter[tuple[int | None, str]] = Counter()

    def timeline(self) -> Timeline:
        """By the hour or by the day, up to the latest event."""
        with self._lock:
            self._catch_up()
            total = self._counts.total()
            timed = [(hour, kind, count) for (hour, kind), count in self._counts.items() if hour]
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
        return Timeline(total=total, hours_per_step=span, steps=starts, counts=counts)

    def _catch_up(self) -> None:
        with Feed(self._store) as feed:
            position = feed.position()
            if feed.erased(self._position):
                self._position, self._counts = 0, Counter()
        for hour, kind, count in self._store.activity(self._position, position, _HOUR):
            self._counts[hour, kind] += count
        self._position = position
