"""A shop's placements: their figures, sample lists, and what the ranker went by."""

from functools import partial
from typing import Any, NamedTuple

from likemind.experiments.results import Results
from likemind.report.plots import Chart, Estimate, bar_plot
from likemind.report.tables import Column, Table

_JOBS = {
    "for-you": "Discovery: only items that are new to the user are listed, and count.",
    "buy-again": "Buying again: only the user's earlier purchases are listed, and count.",
    "cart": "Cart completion: a test basket shows up to three items, and hides another.",
    "bought-together": "A test basket shows one item, and hides another. The list passes over "
    "what is in every basket, which costs it hits.",
    "similar": "No log says which products are substitutes, so these only describe the lists of "
    "the best-sellers: the shares of entries that sold in the test period, that are distinct, and "
    "that have the product's category. Read the lists.",
    "trending": "Everyone gets the same list, judged on all that they went on to choose.",
    "new": "The share of the entries that sold in the test period.",
}


class Section(NamedTuple):
    table: Table
    model: str | None  # whose samples these are
    samples: list[dict[str, Any]]


def sections(results: Results) -> list[Section]:
    """One for each placement, with the samples of its best model."""
    found: list[Section] = []
    for (name,), rows in results.placements.group_by("placement", maintain_order=True):
        rows = rows.with_columns(rows["model"].fill_null("any"))
        cells = rows.rows_by_key(["model", "rules", "metric"], named=True, unique=True)
        metrics = rows["metric"].unique(maintain_order=True).to_list()
        lines = rows.filter(metric=metrics[0]).sort("value", descending=True, maintain_order=True)
        keys = lines["model", "rules"].rows()
        columns = [Column("Model", lines["model"].to_list(), holds_specs=True)]
        if lines["rules"].any():
            columns.append(Column("Rules", lines["rules"].to_list()))
        for metric in metrics:
            columns.append(Column(metric, [cells[*key, metric]["value"] for key in keys], best=max))
            if metric == metrics[0] and lines["margin"].count():
                columns.append(Column("\N{PLUS-MINUS SIGN} 95%", lines["margin"].to_list()))
        columns.append(Column("Lists", lines["lists"].to_list()))
        samples = results.placement_samples.filter(placement=name)
        best = keys[0][0] if samples["model"].count() else None
        samples = samples if best is None else samples.filter(model=best)
        if name == "trending":
            samples = samples.head(1).drop("subject")
        notes = [_JOBS.get(str(name), "One of the shop's own, judged as the one it is based on.")]
        table = Table(f"placement-{len(found) + 1}", str(name), columns, notes)
        found.append(Section(table, best, samples.to_dicts()))
    return found


def signals(results: Results) -> list[Chart]:
    charts: list[Chart] = []
    for model, overview in results.overviews.items():
        if bars := [Estimate(each["name"], each["share"]) for each in overview.get("signals", ())]:
            draw = partial(bar_plot, bars, "Share of the movement in scores", "{:.0%}")
            caption = "How much each group of features moves the ranker's scores within a list."
            charts.append(Chart(f"signals-{len(charts) + 1}", model, draw, caption))
    return charts
