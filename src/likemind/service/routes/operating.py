"""Health, metrics, and the state of the model."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel, Field

from likemind import __version__
from likemind._core.errors import LikemindError
from likemind.service.activity import Timeline
from likemind.service.metrics import Latency
from likemind.service.online import results
from likemind.service.releases import Attempt, Release, Task
from likemind.service.routes import Route, ThisWorker
from likemind.service.worker import Worker
from likemind.store.database import StoreUnavailable
from likemind.store.online import MEASURES

router = APIRouter(tags=["Operating"], route_class=Route)
_Version = Annotated[int | None, Query(description="One of the `releases` of `GET /status`.")]


class Readiness(BaseModel):
    status: Literal["ready", "degraded"] = Field(description="Degraded: lists, but no writes.")
    store: bool = Field(description="Whether the store can be both read and written.")
    model: bool = Field(description="Whether a model is loaded.")


class LiveModel(Release):
    released: datetime = Field(description="The same as `time`.")
    interactions: int = Field(description="How many it was trained on.")
    users: int = Field(description="How many it knows.")
    items: int = Field(description="How many it knows.")
    notes: list[str] = Field(description="What it chose or left out in training.")


class Status(BaseModel):
    model: LiveModel | None = Field(description="The one that this worker serves.")
    releases: list[Release] = Field(description="Those that are kept, the latest first.")
    live_version: int = Field(description="The one that workers serve, or are switching to.")
    pinned: bool = Field(description="Whether the live version is pinned.")
    running: Task | None = Field(description="The task under way. Adopt: reading the model file.")
    retrain_requested: bool = Field(description="Whether a retrain is about to start.")
    store: str = Field(description="Its URL, without the password.")
    store_is_up: bool = Field(description="Whether it can be both read and written.")
    events: Timeline | None = Field(description="Null while the store cannot be read.")
    events_since_release: int | None = Field(description="Null while the store cannot be read.")
    lists_served: int = Field(description="By all workers, since the service started.")
    retraining: list[Attempt] = Field(description="The last 50 outcomes, the latest first.")
    latency: list[Latency] = Field(description="For each route, the busiest first.")


@router.get("/health")
async def health() -> dict[str, str]:
    """Whether the process answers. It gives `status`, which is `ok`, and likemind's `version`."""
    return {"status": "ok", "version": __version__}


@router.get("/ready")
async def readiness(worker: ThisWorker, response: Response) -> Readiness:
    """Whether to send it traffic. Only with neither a store nor a model is the answer 503."""
    has_model = await worker.current() is not None
    if not has_model and not worker.store_is_up:
        response.status_code = 503
    status: Literal["ready", "degraded"] = "ready" if worker.store_is_up else "degraded"
    return Readiness(status=status, store=worker.store_is_up, model=has_model)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(worker: ThisWorker) -> Response:
    """In Prometheus's text format."""
    gauges = [
        ("likemind_store_up", "The store can be read and written.", float(worker.store_is_up))
    ]
    if live := worker.live:
        age = (datetime.now(UTC) - live.release.time).total_seconds()
        behind = live.position - live.release.since
        gauges.append(("likemind_model_age_seconds", "Since the model's release.", age))
        gauges.append(("likemind_model_changes", "Writes to the store since then.", behind))
    if last := worker.releases.read().last_finished:
        failed = last.outcome in ("failed", "refused")
        gauges.append(("likemind_retrain_failed", "The last retrain failed or was worse.", failed))
    return Response(
        worker.metrics.exposition(gauges, _credited(worker)), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )


def _credited(worker: Worker) -> list[Metric]:
    """Gauges, since returns lower them. Only releases that are in use, to bound the series."""
    labels, sources = ["placement", "release", "experiment", "variant"], []
    if worker.store_is_up:
        with suppress(StoreUnavailable):
            sources = results.in_use(worker.store.database)
    families: list[Metric] = []
    for name in MEASURES:
        about = f"The {name} of each placement and release, as `GET /attribution` counts them."
        families.append(
            family := GaugeMetricFamily(f"likemind_credited_{name}", about, labels=labels)
        )
        for each in sources:
            family.add_metric([getattr(each, label) or "" for label in labels], getattr(each, name))
    return families


@router.get("/status")
async def status(worker: ThisWorker) -> Status:
    """All that the dashboard shows."""
    is_requested = worker.releases.request.exists()  # first, as it goes once a task is recorded
    live, record, model = worker.live, worker.releases.read(), None
    if live is not None:
        release, data = live.release, live.model.data
        latest = record.live  # the first model is measured after its release
        model = LiveModel(
            **dict(latest if latest and latest.file == release.file else release),
            released=release.time,
            interactions=len(data),
            users=len(data.users),
            items=len(data.items),
            notes=list(live.model.notes),
        )
    try:
        weighted = list(live.model.data.given_weights or ()) if live else []
        events = await worker.in_store(worker.activity.timeline, weighted)
        newer = await worker.in_store(worker.store.count, live.release.since if live else 0)
    except StoreUnavailable:
        events, newer = None, None
    return Status(
        model=model,
        releases=list(record.releases.values())[::-1],
        live_version=record.version,
        pinned=record.pinned,
        running=record.running,
        retrain_requested=is_requested,
        store=worker.store.database.name,
        store_is_up=worker.store_is_up,
        lists_served=worker.metrics.lists_served(),
        events=events,
        events_since_release=newer,
        retraining=record.attempts[::-1],
        latency=worker.metrics.latencies(),
    )


@router.post("/retrain", status_code=202)
async def request_retraining(worker: ThisWorker) -> dict[str, str]:
    """Start a retrain now, or after the one that is running. `GET /status` tells how it ended."""
    worker.releases.request.touch()
    return {"status": "requested"}


@router.post("/rollback")
def roll_back(worker: ThisWorker, version: _Version = None) -> Release:
    """Return to a kept version, by default the one before the live one. 409 if there is none."""
    return _switch(worker, version, None)


@router.put("/pin")
def pin(worker: ThisWorker, version: _Version = None) -> Release:
    """Serve a version, by default the live one, and let no retrain or model file replace it."""
    return _switch(worker, version, True)


@router.delete("/pin")
def unpin(worker: ThisWorker) -> Release:
    """Let the next retrain or model file replace the live version."""
    return _switch(worker, None, False)


def _switch(worker: Worker, version: int | None, pin: bool | None) -> Release:
    try:
        return worker.releases.switch(version, pin)
    except LikemindError as error:
        raise HTTPException(409, str(error)) from None
