"""Experiments and attribution over HTTP."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query

from likemind._core.errors import LikemindError
from likemind.service.errors import BadField, blaming
from likemind.service.online import experiments, results
from likemind.service.online.experiments import Conflict, Definition, NoExperiment
from likemind.service.online.results import Attribution, Result
from likemind.service.paging import PageRequest
from likemind.service.routes import Route, ThisWorker
from likemind.service.worker import Worker
from likemind.store.database import StoreUnavailable

router = APIRouter(tags=["Experiments"], route_class=Route)
_Name = Annotated[str, Path(pattern=experiments.NAME_PATTERN, description="The experiment's.")]


async def _call(worker: Worker, action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return await worker.in_store(action, worker.store.database, *arguments)
    except (NoExperiment, Conflict) as error:
        raise HTTPException(409 if isinstance(error, Conflict) else 404, str(error)) from None
    except StoreUnavailable:
        raise
    except LikemindError as error:
        raise BadField(str(error)) from None


async def _read(worker: Worker, reader: Callable[..., Any], *arguments: Any) -> Any:
    """With this worker's latest lists, unless the store cannot be written."""
    if worker.store_is_up:
        with suppress(StoreUnavailable):
            await worker.in_store(worker.online.log.write)
    return await _call(worker, reader, *arguments)


@router.get("/attribution")
async def attribution(
    worker: ThisWorker, days: Annotated[int, Query(ge=1, le=400, description="How far back.")] = 30
) -> Attribution:
    """Lists, and the events and revenue that they led to, by placement, release and time."""
    found: Attribution = await _read(worker, results.attribution, days)
    return found


@router.get("/experiments")
async def list_experiments(worker: ThisWorker) -> list[Result]:
    """Every experiment with its results, the latest first."""
    return list(await _read(worker, results.results))


@router.get("/experiments/{name}")
async def get_experiment(worker: ThisWorker, name: _Name) -> Result:
    """Its state and results. The verdict holds however often it is read."""
    found: list[Result] = await _read(worker, results.results, name)
    return found[0]


@router.put("/experiments/{name}")
async def start_experiment(worker: ThisWorker, name: _Name, definition: Definition) -> Result:
    """Train the variants, then test them. 409 if the name or the placement is taken."""
    if (live := await worker.current()) is not None:
        for label, variant in definition.variants.items():
            with blaming("variants", label, "rules"):
                live.placement(PageRequest(rules=tuple(variant.rules)))
    await _call(worker, experiments.start, worker.releases.folder.parent, name, definition)
    return await get_experiment(worker, name)


@router.post("/experiments/{name}/stop")
async def stop_experiment(worker: ThisWorker, name: _Name) -> Result:
    """End the test, or take back its promotion. The results are kept."""
    await _call(worker, experiments.stop, name)
    await worker.online.switch()
    return await get_experiment(worker, name)


@router.post("/experiments/{name}/promote")
async def promote_variant(
    worker: ThisWorker,
    name: _Name,
    variant: Annotated[str | None, Query(description="By default, the winner.")] = None,
) -> Result:
    """End the test, and serve one variant to everyone. 409 if there is no winner to take."""
    variant = variant or await _read(worker, results.winner_of, name)
    await _call(worker, experiments.promote, name, variant)
    await worker.online.switch()
    return await get_experiment(worker, name)


@router.delete("/experiments/{name}", status_code=204)
async def delete_experiment(worker: ThisWorker, name: _Name) -> None:
    """Forget a stopped experiment and its results."""
    await _call(worker, experiments.delete, worker.releases.folder.parent, name)
