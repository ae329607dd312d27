"""A ranking as a table."""

import polars as pl

from likemind.evaluation.metrics import Metric
from likemind.evaluation.significance import LEVEL
from likemind.experiments.results import Results
from likemind.experiments.verdict import Ranking, Row
from likemind.report.tables import Column, Table

_MOST_ROWS_UNFOLDED = 24
_LEADERS_SHOWN = 10


def leaderboard(ranking: Ranking) -> Table:
    rows, metric = ranking.table.to_dicts(), ranking.metric

    def values(name: str) -> list[object]:
        return [row[name] for row in rows]

    work = "predict the test ratings" if ranking.kind == "rating" else "make the test users' lists"
    columns = [
        Column("#", values("rank")),
        Column("Model", values("model"), holds_specs=True),
        metric_column(metric, values(metric.name)),
        Column("±", [_margin(row) for row in rows], hint="Half of the 95% confidence interval"),
        Column("p", values("p_holm"), _p_value, hint="Against the best model, after Holm"),
        *(metric_column(other, values(other.name)) for other in ranking.metrics[1:]),
        Column("Fit (s)", values("fit_seconds"), seconds, hint="Seconds to train on one fold"),
        Column("Score (s)", values("score_seconds"), seconds, hint=f"Seconds to {work} of a fold"),
        Column("Fallbacks", values("fallbacks"), _share, hint="Answers that a fallback gave"),
    ]
    note = (
        f"Ranked by {metric.label}; {direction(metric)}. ± is half of its 95% confidence interval. "
        "p is that of a paired test against the best model, with Holm's correction over all pairs: "
        f"below {LEVEL}, the model is significantly worse. The best value of each metric is bold."
    )
    return Table(f"{ranking.kind}-ranking", ranking.title, columns, [note], _row_classes(rows))


def seeds_table(results: Results) -> Table | None:
    deciding = [ranking.metric.name for ranking in results.rankings]
    if results.across_seeds.is_empty():
        return None
    table = results.across_seeds.filter(pl.col("metric").is_in(deciding)).rename(str.capitalize)
    return Table.of("seeds", "Across seeds", table, ["Sd is the standard deviation over seeds."])


def metric_column(metric: Metric, values: list[object], name: str = "") -> Column:
    best = max if metric.higher_is_better else min
    hint = f"{metric.definition} {direction(metric).capitalize()}."
    return Column(name or metric.label, values, best=best, hint=hint)


def best_of_each_family(rows: list[Row]) -> list[Row]:
    """Of rows that are in order of rank."""
    best: dict[str, Row] = {}
    for row in rows:
        best.setdefault(row["family"], row)
    return list(best.values())


def contenders(ranking: Ranking) -> list[Row]:
    """The rows without the weaker baselines, which would only squeeze the rest of a chart."""
    rows = ranking.table.to_dicts()
    best_baseline = next((row for row in rows if row["baseline"]), None)
    return [row for row in rows if not row["baseline"] or row is best_baseline]


def leaders(ranking: Ranking, count: int) -> list[Row]:
    """The best `count` families at their best, and the best baseline."""
    rows = best_of_each_family(contenders(ranking))
    models = [row for row in rows if not row["baseline"]][:count]
    return [row for row in rows if row["baseline"] or row in models]


def _margin(row: Row) -> float | None:
    return None if row["high"] is None else float(row["high"] - row["value"])


def direction(metric: Metric) -> str:
    return f"{'higher' if metric.higher_is_better else 'lower'} is better"


def seconds(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:,.{3 if value < 1 else 1}f}"


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _share(value: float) -> str:
    return "0" if value == 0 else "<0.1%" if value < 0.001 else f"{value:.1%}"


def _row_classes(rows: list[Row]) -> list[str]:
    """A long table shows its leaders and the best of each family, and folds the rest."""
    kept = rows[:_LEADERS_SHOWN] + best_of_each_family(rows)
    shown = {row["model"] for row in (rows if len(rows) <= _MOST_ROWS_UNFOLDED else kept)}
    return [
        " ".join(
            name
            for name, applies in (
                ("leader", row["standing"] in ("best", "tied")),
                ("muted", row["baseline"]),
                ("folded", row["model"] not in shown),
            )
            if applies
        )
        for row in rows
    ]
