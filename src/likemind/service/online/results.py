"""What the lists earned, and each experiment's figures and verdict. Only roll-ups are read."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sql
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from likemind.service.messages import as_datetime
from likemind.service.online import statistics
from likemind.service.online.experiments import (
    INTERLEAVED,
    Conflict,
    Experiment,
    Goal,
    State,
    Variant,
    named,
    now,
    read_all,
)
from likemind.service.online.rollups import DAY, HOUR
from likemind.store.database import Database
from likemind.store.online import MEASURES, hourly, outcomes, totals

_HOURS_BY_THE_HOUR = 48


class Counts(BaseModel):
    lists: int = Field(description="How many were served.")
    views: int = Field(description="Events of that type.")
    clicks: int = Field(description="Events of that type.")
    carts: int = Field(description="Events of that type.")
    purchases: int = Field(description="Order lines, less those that were returned in full.")
    returns: int = Field(description="Returns of those purchases.")
    revenue: float = Field(description="Price times quantity, less refunds.")


class Source(Counts):
    placement: str = Field(description="Of the lists.")
    release: str = Field(description="Its version, or `variant-N` for a variant's own model.")
    experiment: str | None = Field(description="The one that was under way or promoted.")
    variant: str | None = Field(description="In that experiment.")


class Step(Counts):
    placement: str = Field(description="Of the lists.")
    time: datetime = Field(description="The start of the hour or the day.")


class Attribution(BaseModel):
    sources: list[Source] = Field(description="Totals for each placement and release.")
    hours_per_step: int = Field(description="1 or 24.")
    steps: list[Step] = Field(description="For each placement over time, without the empty steps.")


class VariantResult(Counts):
    name: str = Field(description="As it was given.")
    definition: Variant = Field(description="As it was given.")
    users: int = Field(description="Those who were shown it.")
    per_user: float | None = Field(description="The goal's mean, before capping and adjusting.")
    lift: float | None = Field(
        None, description="Over the first variant: 0.1 is 10% more. Null while it is unknown."
    )
    preferred_by: float | None = Field(
        None, description="In interleaving: its share of the users who chose a side."
    )
    low: float | None = Field(None, description="Of the always-valid 95% interval of either.")
    high: float | None = Field(None, description="Null while there is no upper bound.")


class Result(BaseModel):
    name: str = Field(description="As it was given.")
    placement: str = Field(description="Whose lists are tested.")
    kind: str = Field(description="ab or interleaving.")
    goal: Goal = Field(description="What is compared.")
    state: State = Field(description="Running: every worker serves its variants.")
    created: datetime = Field(description="When it was started.")
    stopped: datetime | None = Field(description="Later events do not count, apart from returns.")
    promoted: str | None = Field(description="The variant that now gets all the traffic.")
    variants: list[VariantResult] = Field(description="The control first.")
    winner: str | None = Field(
        default=None, description="The variant that beats every other, if one does."
    )
    verdict: str = Field(default="", description="The result in one sentence.")
    sample_ratio_mismatch: bool = Field(
        default=False, description="Users are not split by the shares."
    )
    users_needed: int | None = Field(
        default=None,
        description="How many more give an 80% chance to show the present gap, or one of 5%.",
    )
    days_needed: float | None = Field(
        default=None, description="For those users, at the rate so far."
    )


def attribution(database: Database, days: int) -> Attribution:
    """The credited events of the last days."""
    hour, recent = hourly.c.hour, hourly.c.hour > (now() - days * DAY) // HOUR
    keys = hourly.primary_key.columns.values()[1:]
    sums = [sql.func.sum(hourly.c[name]).label(name) for name in MEASURES]
    with database.reading() as connection:
        first = connection.scalar(sql.select(sql.func.min(hour)).where(recent))
        span = 24 if first and now() // HOUR - first >= _HOURS_BY_THE_HOUR else 1
        step = (hour // sql.literal_column(str(span), sql.BigInteger)).label("step")
        by_source = sql.select(*keys, *sums).where(recent).group_by(*keys)
        by_step = sql.select(keys[0], step, *sums).where(recent).group_by(keys[0], step)
        sources = _sources(connection, by_source)
        steps = [
            Step(
                placement=r.placement,
                time=as_datetime(r.step * span * HOUR),
                **_counts(r._asdict()),
            )
            for r in connection.execute(by_step.order_by(step))
        ]
    return Attribution(sources=sources, hours_per_step=span, steps=steps)


def in_use(database: Database) -> list[Source]:
    """The totals since its first list, for each source that has been active in the last day."""
    keys = hourly.primary_key.columns.values()[1:]
    sums = [sql.func.sum(hourly.c[name]).label(name) for name in MEASURES]
    is_active = sql.func.max(hourly.c.hour) >= (now() - DAY) // HOUR
    with database.connected() as connection:
        return _sources(connection, sql.select(*keys, *sums).group_by(*keys).having(is_active))


def _sources(connection: Connection, query: Any) -> list[Source]:
    rows = connection.execute(
        query.order_by(
            hourly.c.placement,
            sql.func.min(hourly.c.hour).desc(),
            hourly.c.release,
            hourly.c.variant,
        )
    )
    return [
        Source(
            placement=row.placement,
            release=row.release,
            experiment=row.experiment or None,
            variant=row.variant or None,
            **_counts(row._asdict()),
        )
        for row in rows
    ]


def _counts(sums: Mapping[str, Any]) -> dict[str, Any]:
    return {name: round(sums.get(name, 0), 4) for name in MEASURES}


def results(database: Database, name: str | None = None) -> list[Result]:
    """Of one experiment, or of all, the latest first."""
    with database.reading() as connection:
        known = read_all(connection)
        wanted = known.values() if name is None else [named(known, name)]
        return [_result(connection, each) for each in wanted]


def winner_of(database: Database, name: str) -> str:
    [result] = results(database, name)
    if winner := result.promoted or result.winner:
        return winner
    raise Conflict(f"{name!r} has no winner. To promote a variant all the same, name it.")


def _result(connection: Connection, experiment: Experiment) -> Result:
    name, definition = experiment.name, experiment.definition
    rows = connection.execute(totals.select().filter_by(experiment=name))
    sums = {row.variant: row._asdict() for row in rows}
    filled = outcomes.select().filter_by(experiment=name).where(outcomes.c.users > 0)
    cells, variants = connection.execute(filled).all(), []
    for label, variant in definition.variants.items():
        shown = INTERLEAVED if experiment.is_interleaved else label
        counts = _counts(sums.get(label, {}) | {"lists": sums.get(shown, {}).get("lists", 0)})
        users = sum(cell.users for cell in cells if cell.variant == shown)
        mean = counts[experiment.measure] / users if users else None
        variants.append(
            VariantResult(name=label, definition=variant, users=users, per_user=mean, **counts)
        )
    result = Result(
        name=name,
        placement=definition.placement,
        kind=definition.kind,
        goal=definition.goal,
        state=experiment.state,
        created=as_datetime(experiment.created),
        stopped=as_datetime(experiment.stopped) if experiment.stopped else None,
        promoted=experiment.promoted,
        variants=variants,
    )
    if experiment.state == "failed":
        result.verdict = f"It could not start: {experiment.error}"
    elif experiment.state == "training":
        result.verdict = "The variants are being trained and loaded."
    else:
        judge = _judge_interleaving if experiment.is_interleaved else _judge_split
        finding, growth = judge(result, experiment, cells)
        if growth and growth > 1 and not result.winner and not experiment.stopped:
            more = (growth - 1) * sum(cell.users for cell in cells)
            result.users_needed = math.ceil(float(f"{more:.2g}"))
            result.days_needed = round((growth - 1) * (now() - experiment.created) / DAY, 1)
            finding += f"; about {result.users_needed:,} more users may be needed"
        result.verdict = f"{finding}."
    return result


def _no_difference(experiment: Experiment) -> str:
    return "No difference was shown" if experiment.stopped else "No difference yet"


def _judge_split(
    result: Result, experiment: Experiment, cells: Sequence[Any]
) -> tuple[str, float | None]:
    """Fill in the lifts and the winner. Give the finding, and the growth in users that it needs."""
    variants, names = result.variants, list(experiment.arms)
    counts, measure = [each.users for each in variants], experiment.measure
    if statistics.sample_ratio_mismatch(counts, experiment.shares):
        result.sample_ratio_mismatch = True
        return "Users are not split as planned, so the figures cannot be trusted", None
    if min(counts) < statistics.FEWEST_USERS:
        too_few = f"a variant has fewer than {statistics.FEWEST_USERS} users"
        return f"{_no_difference(experiment)}: {too_few}", None
    if not any(cell.bin > 0 for cell in cells):
        return (
            f"{_no_difference(experiment)}: there is no {measure.removesuffix('s')} to count",
            None,
        )
    found = statistics.compare(
        np.array([cell.total / cell.users if cell.bin else 0.0 for cell in cells]),
        np.array([cell.earlier for cell in cells]),
        np.array([[cell.users * (cell.variant == name) for cell in cells] for name in names]),
    )
    for place, each in enumerate(variants[1:], 1):
        figures = (found.lift[place], found.low[place], found.high[place])
        each.lift, each.low, each.high = (float(x) if np.isfinite(x) else None for x in figures)
    second, best = map(int, np.argsort(found.means)[-2:])
    beaten = [name for name, beats in zip(names, found.beats[best], strict=True) if beats]
    shown = variants[best or second]  # the lifts are over the first
    lift = f"{shown.name} has {_lift(shown)} in {measure} per user against {names[0]}"
    if len(beaten) == len(names) - 1:
        result.winner = names[best]
        return f"{names[best]} wins: {lift}", None
    gap = (found.means[best] - found.means[second]) / np.average(found.means, weights=counts)
    alpha = statistics.pair_alpha(len(names))
    growth = statistics.growth_needed(float(found.errors[best, second]), float(gap), alpha)
    if beaten:
        rivals = " or ".join(name for name in names if name not in (*beaten, names[best]))
        return (
            f"{names[best]} beats {' and '.join(beaten)}, but is not shown to beat {rivals}",
            growth,
        )
    return f"{_no_difference(experiment)}: {lift}", growth


def _lift(variant: VariantResult) -> str:
    upper = "or more" if variant.high is None else f"to {variant.high:+.1%}"
    interval = f"{variant.low or 0:+.1%} {upper}"
    return interval if variant.lift is None else f"{variant.lift:+.1%} ({interval})"


def _judge_interleaving(
    result: Result, experiment: Experiment, cells: Sequence[Any]
) -> tuple[str, float | None]:
    """Each user has one vote, for the variant whose items drew more of their goal events."""
    votes = [sum(cell.users for cell in cells if side * cell.bin > 0) for side in (-1, 1)]
    if not (voters := sum(votes)):
        return f"{_no_difference(experiment)}: no user has chosen a side", None
    for each, own in zip(result.variants, votes, strict=True):
        each.preferred_by = own / voters
        each.low, each.high = statistics.preference_interval(voters - own, own)
    best = result.variants[votes[1] >= votes[0]]
    share = f"{best.preferred_by:.0%} ({best.low:.0%} to {best.high:.0%})"
    finding = f"{share} of the {voters:,.0f} users who chose a side prefer {best.name}"
    if statistics.preference_shown(votes):
        result.winner = best.name
        return f"{best.name} wins: {finding}", None
    gap = abs(votes[1] - votes[0]) / voters
    growth = statistics.growth_needed(voters**-0.5, gap, statistics.ALPHA)
    return f"{_no_difference(experiment)}: {finding}", growth
