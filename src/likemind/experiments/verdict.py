"""The rankings, and what they show in plain words. The terminal and the report both print them."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from likemind.evaluation.metrics import Metric, by_ranking
from likemind.evaluation.significance import FEWEST_USERS

if TYPE_CHECKING:
    from likemind.experiments.results import Results

_MOST_NAMED = 3
_TITLES = {"rating": "Rating accuracy", "list": "Top-N quality"}
_MODEL_FILE = "model.likemind"
Row = dict[str, Any]


class NextSteps(NamedTuple):
    commands: list[str]  # train, then serve
    note: str


@dataclass(frozen=True, eq=False)
class Ranking:
    """The models in order of one metric, with the verdict."""

    kind: str  # "rating" or "list"
    title: str
    metrics: list[Metric]  # the first decides the order
    # Best first: rank, model, family, baseline, each of `metrics`, fit_seconds, score_seconds,
    # fallbacks, hits_per_list, and for the first metric the columns of `Results.comparisons`
    table: pl.DataFrame
    headline: str
    details: list[str]
    plain: str = ""  # the result without jargon, where the figures allow it
    spec: str | None = None  # the winner after tuning; None if the data shows no winner
    picked_on_test: bool = False  # whether the winner is the best of a grid

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @property
    def winner(self) -> str:
        return str(self.table["model"][0])

    @property
    def verdict(self) -> str:
        return " ".join([self.plain, self.headline, *self.details]).strip()


def rankings(results: "Results") -> Iterator[Ranking]:
    table = results.table
    measured = [metric for metric in results.metrics if table[metric.name].is_not_null().any()]
    for kind, shown in by_ranking(measured).items():
        ranked = table.select(
            "model",
            "family",
            "baseline",
            *(metric.name for metric in shown),
            "fit_seconds",
            "hits_per_list",
            score_seconds="predict_seconds" if kind == "rating" else "recommend_seconds",
            fallbacks=f"{kind}_fallbacks",
        )
        compared = results.comparisons.filter(metric=shown[0].name).drop("metric")
        ranked = ranked.join(compared, "model", maintain_order="right")
        yield _ranking(results, kind, shown, ranked.with_row_index("rank", 1))


def next_steps(results: "Results") -> NextSteps:
    """For the winner in lists or, where no lists were judged, in ratings."""
    spec = (results.rankings[-1].spec if results.rankings else None) or "auto"
    spec = "auto" if spec.startswith("run:") else spec  # an outside tool's lists train nothing
    train = f"likemind.model({spec!r}).fit(data).save({_MODEL_FILE!r})"
    if results.source:
        train = shlex.join(["likemind", "train", *results.source, "-m", spec, "--out", _MODEL_FILE])
    note = "auto chooses, tunes and blends models on a validation split of its own."
    if spec.partition(":")[0] != "auto":
        note = f"This trains the winner on all rows. The default, {note.replace('auto', 'auto,')}"
        if "auto" not in results.table["family"]:
            note += " To compare it with these, add -m auto."
    if results.repeats:
        note += " For lists like those judged here, ask with repeats=true."
    return NextSteps([train, f"likemind serve {_MODEL_FILE}"], note)


def _ranking(results: "Results", kind: str, metrics: list[Metric], table: pl.DataFrame) -> Ranking:
    rows, metric = table.to_dicts(), metrics[0]
    winner = rows[0]
    name = spec = winner["model"]
    users = results.per_user.filter(model=name)
    judged = users.get_column(metric.name, default=users["user"]).count()
    if judged < FEWEST_USERS:
        why = f"a verdict takes {FEWEST_USERS} test users, and there are {judged}"
        return Ranking(
            kind, _TITLES[kind], metrics, table, f"The data is too small to judge: {why}.", []
        )
    if metric.kind == "list" and not winner["value"]:
        return Ranking(kind, _TITLES[kind], metrics, table, "No model listed a test item.", [])
    chosen = results.trials.filter("chosen", model=name, metric=metric.name)
    if (chosen["trial"] > 1).any():  # the first trial is the model as it was given
        spec = chosen["spec"][-1]
        where = "" if len(chosen) == 1 else " in each fold, in the last"
        name += f", tuned{where} to {spec},"
    feat = "predicts ratings best" if kind == "rating" else "makes the best lists"
    headline = f"{name} {feat}, with {metric.label} {winner['value']:.4f}."
    details = list(_margins(rows))
    rivals = sum(row["family"] == winner["family"] for row in rows)
    if rivals > 1:
        details.append(
            f"It is the best of {rivals} settings of {winner['family']} on the test rows, so its "
            "figure is a little optimistic. Tuning (--tune) chooses without them."
        )
    plain = _plain_lists(rows, metric, results.outcome) if metric.k else _plain_ratings(rows)
    return Ranking(kind, _TITLES[kind], metrics, table, headline, details, plain, spec, rivals > 1)


def _plain_lists(rows: list[Row], metric: Metric, outcome: str) -> str:
    if (hits := rows[0]["hits_per_list"]) is None:
        return ""
    usual = "best-sellers" if outcome == "bought" else "the most popular items"
    others = (row for row in rows[1:] if row["model"] == "popular")
    against = "".join(f", against {row['hits_per_list']:.2g} for {usual}" for row in others)
    return f"With {rows[0]['model']}, {hits:.2g} of {metric.k} suggestions were {outcome}{against}."


def _plain_ratings(rows: list[Row]) -> str:
    if (error := rows[0].get("mae")) is None:
        return ""
    others = (row for row in rows[1:] if row["model"] == "mean")
    against = "".join(f", against {row['mae']:.2f} for guessing the mean" for row in others)
    return f"With {rows[0]['model']}, a predicted rating is off by {error:.2f} on average{against}."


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
