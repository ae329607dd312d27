"""The rankings, and what they show in plain words. The terminal and the report both print them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from likemind.evaluation.metrics import Metric, by_ranking

_MOST_NAMED = 3
_TITLES = {"rating": "Rating accuracy", "list": "Top-N quality"}
Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Ranking:
    kind: str  # "rating" or "list"
    title: str
    metrics: list[Metric]  # the first decides the order
    # Best first: rank, model, family, baseline, each of `metrics`, fit_seconds, score_seconds,
    # fallbacks, and for the first metric the columns of `Results.comparisons`
    table: pl.DataFrame
    headline: str
    details: list[str]
    picked_on_test: bool  # whether the winner is the best of a grid

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @property
    def winner(self) -> str:
        return str(self.table["model"][0])

    @property
    def verdict(self) -> str:
        return " ".join([self.headline, *self.details])


def rankings(
    table: pl.DataFrame, comparisons: pl.DataFrame, metrics: Sequence[Metric]
) -> list[Ranking]:
    measured = [metric for metric in metrics if table[metric.name].is_not_null().any()]
    found = []
    for kind, shown in by_ranking(measured).items():
        ranked = table.select(
            "model",
            "family",
            "baseline",
            *(metric.name for metric in shown),
            "fit_seconds",
            score_seconds="predict_seconds" if kind == "rating" else "recommend_seconds",
            fallbacks=f"{kind}_fallbacks",
        )
        compared = comparisons.filter(metric=shown[0].name).drop("metric")
        ranked = ranked.join(compared, "model", maintain_order="right")
        found.append(_ranking(kind, shown, ranked.with_row_index("rank", 1)))
    return found


def _ranking(kind: str, metrics: list[Metric], table: pl.DataFrame) -> Ranking:
    rows = table.to_dicts()
    winner = rows[0]
    feat = "predicts ratings best" if kind == "rating" else "makes the best lists"
    headline = f"{winner['model']} {feat}, with {metrics[0].label} {winner['value']:.4f}."
    details = list(_margins(rows))
    rivals = sum(row["family"] == winner["family"] for row in rows)
    if rivals > 1:
        details.append(
            f"It is the best of {rivals} settings of {winner['family']} on the test rows, so its "
            "figure is a little optimistic. Tuning (--tune) chooses without them."
        )
    return Ranking(kind, _TITLES[kind], metrics, table, headline, details, rivals > 1)


def _margins(rows: list[Row]) -> Iterator[str]:
    winner, others = rows[0], rows[1:]
    if not others:
        return
    baseline = next((row for row in others if row["baseline"]), None)
    if winner["baseline"]:
        if not all(row["baseline"] for row in others):
            yield "It is a baseline, and no other model beats it."
    elif baseline is not None:
        yield _lead(winner, baseline, "the best baseline")
    if winner["baseline"] or others[0] is not baseline:
        yield _lead(winner, others[0], "the runner-up")
    tied = [row["model"] for row in others[1:] if row["standing"] == "tied" and row is not baseline]
    if len(tied) > _MOST_NAMED:
        yield f"{len(tied)} more models are not significantly behind it."
    elif tied:
        yield f"It is not significantly ahead of {' or '.join(tied)}."


def _lead(winner: Row, other: Row, role: str) -> str:
    name = f"{role}, {other['model']}"
    if f"{winner['value']:.4f}" == f"{other['value']:.4f}":
        return f"It is level with {name}."
    margin = f"{abs(other['difference']):.4f}"
    if other["value"] and (percent := 100 * abs(other["difference"] / other["value"])) >= 0.01:
        margin = f"{percent:,.0f}%" if percent >= 10 else f"{percent:.2g}%"
    if (p_value := other["p_holm"]) is None:
        evidence = "which could not be tested"
    else:
        evidence = f"which is {'' if other['standing'] == 'worse' else 'not '}significant "
        evidence += "(p < 0.001)" if p_value < 0.001 else f"(p = {p_value:.2g})"
    return f"It leads {name} ({other['value']:.4f}), by {margin}, {evidence}."
