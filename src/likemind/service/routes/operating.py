"""Health, metrics, and the state of the model."""

from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from likemind import __version__
from likemind.service.activity import Timeline
from likemind.service.metrics import Latency
from likemind.service.releases import Attempt, Quality
from likemind.service.routes import ThisWorker
from likemind.store.database import StoreUnavailable

router = APIRouter(tags=["Operating"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = __version__


class Readiness(BaseModel):
    status: Literal["ready", "degraded"] = Field(description="Degraded: lists, but no writes.")
    store: bool
    model: bool


class LiveModel(BaseModel):
    spec: str
    file: str
    released: datetime
    interactions: int
    users: int
    items: int
    notes: list[str]
    quality: Quality | None


class Status(BaseModel):
    model: LiveModel | None
    store: str
    events: Timeline | None = Field(description="Null while the store is unavailable.")
    events_since_release: int | None
    retraining: list[Attempt] = Field(description="The latest first.")
    latency: list[Latency]


@router.get("/health")
async def health() -> Health:
    """Whether the process answers."""
    return Health()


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
    gauges = [("likemind_store_up", "Whether the store answers.", float(worker.store_is_up))]
    if live := worker.live:
        age = (datetime.now(UTC) - live.release.time).total_seconds()
        behind = live.position - live.release.since
        gauges.append(("likemind_model_age_seconds", "Since the model's release.", age))
        gauges.append(("likemind_model_changes", "Writes to the store since then.", behind))
    if attempts := worker.releases.read().attempts:
        failed = attempts[-1].outcome in ("failed", "refused")
        gauges.append(("likemind_retrain_failed", "The last retrain failed or was worse.", failed))
    return Response(worker.metrics.exposition(gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/status")
async def status(worker: ThisWorker) -> Status:
    """All that the dashboard shows."""
    live, record, model = worker.live, worker.releases.read(), None
    if live is not None:
        release, data = live.release, live.model.data
        # The first model is measured after its release.
        latest = record.live if record.live and record.live.file == release.file else release
        model = LiveModel(
            spec=release.spec,
            file=release.file,
            released=release.time,
            interactions=len(data),
            users=len(data.users),
            items=len(data.items),
            notes=list(live.model.notes),
            quality=latest.quality,
        )
    try:
        events = await worker.in_store(worker.activity.timeline)
        newer = await worker.in_store(worker.store.count, live.release.since if live else 0)
    except StoreUnavailable:
        events, newer = None, None
    return Status(
        model=model,
        store=worker.store.database.name,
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
