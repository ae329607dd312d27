"""The experiments of Haddad et al. (2015): Tables 3 and 4, Figure 2, and the claim on fuzziness."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes
from likemind._core.errors import LikemindError
from likemind._core.pool import map_chunks
from likemind._core.progress import Progress
from likemind.data.dataset import Dataset
from likemind.data.sharing import SharedWork
from likemind.evaluation.evaluate import Measurement, measure_ratings
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.protocol import Protocol, choose_protocol
from likemind.evaluation.significance import LEVEL, Pooled, holm, paired_test, pool
from likemind.experiments.papers import haddad_plan as plan
from likemind.experiments.papers.haddad_plan import Row
from likemind.experiments.papers.reproduction import BoxPlot, Reproduction, Table
from likemind.models.needs import RATINGS
from likemind.models.registry import model
from likemind.pipeline import Pipeline

_METRICS = ("mae", "rmse")
_AGREEMENT = 0.02
_FUZZY_SEEDS = 3


class _Errors(NamedTuple):
    mae: float
    rmse: float

    def gap(self, row: Row) -> float:
        return max(abs(self.mae - row.mae), abs(self.rmse - row.rmse))

    def __str__(self) -> str:
        return f"{self.mae:.4f} / {self.rmse:.4f}"


class _Outcome(NamedTuple):
    users: Codes
    measurements: dict[str, Measurement]
    fallbacks: float


def _measure(fold: Fold, specs: Sequence[str], progress: Progress) -> dict[str, _Outcome]:
    queries, pairs, _ = fold.rating_test
    if not len(pairs):
        raise LikemindError("A fold has no ratings to test, so there is nothing to measure.")
    outcomes, sharing = {}, None
    for spec in specs:
        each = model(spec)
        # Only runs of one similarity have work in common, so what came before can be let go.
        if (key := (each.name, getattr(each.settings, "similarity", None))) != sharing:
            sharing, fold.train.shared_work = key, SharedWork()
        if not each.unmet_needs(fold.train):
            ratings, from_model = Pipeline(each.fit(fold.train)).ratings(queries, pairs)
            measurements = measure_ratings(ratings, fold, _METRICS)
            outcomes[spec] = _Outcome(fold.users, measurements, 1 - float(from_model.mean()))
        progress.advance()
    return outcomes


class _Results:
    """Every spec measured on every fold. One that the data cannot feed has no figures."""

    def __init__(self, data: Dataset, protocol: Protocol, specs: Iterable[str]) -> None:
        self._users = len(data.users)
        wanted, count = list(dict.fromkeys(specs)), protocol.count(data)
        with Progress("Reproducing", len(wanted) * count) as progress:

            def run(number: int, _: int) -> dict[str, _Outcome]:
                return _measure(protocol.fold(data, number), wanted, progress)

            folds = map_chunks(run, count, 1, "Folds")
        self._outcomes = {
            spec: [outcomes[spec] for outcomes in folds]
            for spec in wanted
            if all(spec in outcomes for outcomes in folds)
        }

    def __contains__(self, spec: str) -> bool:
        return spec in self._outcomes

    def pooled(self, specs: Sequence[str], metric: str) -> Pooled:
        outcomes = [each for spec in specs for each in self._outcomes[spec]]
        folds = [(each.users, each.measurements[metric]) for each in outcomes]
        return pool(parse_metric(metric), folds, self._users)

    def errors(self, spec: str) -> _Errors:
        if spec not in self:
            return _Errors(np.nan, np.nan)
        return _Errors(*(self.pooled([spec], name).value for name in _METRICS))

    def fallbacks(self, spec: str) -> str | None:
        shares = [each.fallbacks for each in self._outcomes.get(spec, ())]
        return f"{np.mean(shares):.1%}" if shares else None


def reproduce(data: Dataset, seed: int = 0) -> Reproduction:
    if not data.has_ratings:
        raise LikemindError(f"The paper predicts ratings, and the data has none. {RATINGS.remedy}")
    protocol = choose_protocol(data, seed=seed)
    table_3, grid = plan.table_3(seed), plan.figure_2(seed)
    rows = [*table_3, *plan.TABLE_4]
    seeds = range(seed, seed + _FUZZY_SEEDS)
    fuzzy = {
        (reading, method): [plan.fuzzy_trial(reading, method, each) for each in seeds]
        for reading, method in product(plan.FUZZY_READINGS, plan.FUZZY_METHODS)
    }
    defaults = plan.defaults(seed)
    specs = [*plan.BASELINES.values(), *defaults.values(), *(row.spec for row in rows)]
    specs += [spec for row in rows for spec in row.other_readings.values()]
    specs += [spec for group in (*grid.values(), *fuzzy.values()) for spec in group]
    results = _Results(data, protocol, specs)

    fuzzy_table, on_fuzziness = _fuzziness(results, fuzzy)
    assert protocol.split is not None
    origin = "generated " if data.generated else ""
    count = np.count_nonzero(~np.isnan(np.asarray(data.rows.rating)))
    notes = [
        f"{data.name}: {count:,} {origin}ratings, tested by "
        f"{protocol.split.describe(data)}. Each figure is the mean over the folds.",
        *plan.READING,
    ]
    if missing := sum(row.spec not in results for row in rows):
        notes.append(
            f"{missing} rows are blank because the data lacks their attributes. "
            "Add them with --users FILE and --items FILE."
        )
    findings = ["The paper used MovieLens 100K, so its figures do not apply to this data."]
    why: dict[str, tuple[str, ...]] = dict.fromkeys(plan.WHY_ROWS_DIFFER, (findings[0],))
    if (len(data), *data.shape) == plan.MOVIELENS_100K and not data.generated:
        findings, why = _findings(results, rows, defaults), plan.WHY_ROWS_DIFFER
    findings.append(on_fuzziness)
    values = {
        family: [results.errors(spec).mae for spec in group if spec in results]
        for family, group in grid.items()
    }
    figure = BoxPlot(
        "figure-2",
        "Figure 2: each family over its settings",
        "MAE",
        {family: each for family, each in values.items() if each},
        "Each box spans the MAE of one family over 24 settings: six measures, each with two sizes "
        "and two estimators, or with two views of users and of items. Lower is better, and a short "
        "box means that settings matter little. The lines mark two trivial guesses.",
        {name: results.errors(plan.BASELINES[name]).mae for name in plan.TRIVIAL},
    )
    tables = (
        _beside_the_paper("table-3", "Table 3: the frequentist model", table_3, results, why),
        _beside_the_paper("table-4", "Table 4: the other families", plan.TABLE_4, results, why),
        _other_readings(rows, results),
        _our_defaults(rows, defaults, results),
        fuzzy_table,
    )
    return Reproduction(
        "haddad-2015", plan.TITLE, plan.CITATION, tuple(notes), tuple(findings), tables, (figure,)
    )


def _beside_the_paper(
    key: str, title: str, rows: Sequence[Row], results: _Results, why: dict[str, tuple[str, ...]]
) -> Table:
    lines: list[dict[str, Any]] = []
    for row in rows:
        ours = results.errors(row.spec)
        agrees = ours.gap(row) <= _AGREEMENT if row.spec in results else None
        lines.append(
            {
                "Row": row.name,
                "Paper MAE": row.mae,
                "Our MAE": ours.mae,
                "Paper RMSE": row.rmse,
                "Our RMSE": ours.rmse,
                f"Within {_AGREEMENT}": agrees,
                "Fallbacks": results.fallbacks(row.spec),
            }
        )
    for name, spec in plan.BASELINES.items():
        ours = results.errors(spec)
        lines.append({"Row": name, "Our MAE": ours.mae, "Our RMSE": ours.rmse})
    return Table.of(key, title, lines, why[key])


def _other_readings(rows: Sequence[Row], results: _Results) -> Table:
    lines = [
        {
            "Row": row.name,
            "Paper": str(_Errors(row.mae, row.rmse)),
            "Our reading": str(results.errors(row.spec)),
            "Changed to": change,
            "Then": str(results.errors(spec)),
        }
        for row in rows
        for change, spec in row.other_readings.items()
        if spec in results and results.errors(row.spec).gap(row) > _AGREEMENT
    ]
    note = "MAE / RMSE of the rows that differ, under other readings that the paper's text allows."
    return Table.of("readings", "What the open choices change", lines, (note,))


def _best(rows: Sequence[Row], family: str) -> _Errors:
    own = [row for row in rows if row.family == family]
    return _Errors(min(row.mae for row in own), min(row.rmse for row in own))


def _our_defaults(rows: Sequence[Row], defaults: dict[str, str], results: _Results) -> Table:
    lines = [
        {
            "Family": family,
            "Model": spec.partition(":")[0],
            "Paper's best MAE": _best(rows, family).mae,
            "Our MAE": results.errors(spec).mae,
            "Paper's best RMSE": _best(rows, family).rmse,
            "Our RMSE": results.errors(spec).rmse,
        }
        for family, spec in defaults.items()
    ]
    return Table.of("defaults", "The same families with likemind's defaults", lines)


def _findings(results: _Results, rows: Sequence[Row], defaults: dict[str, str]) -> list[str]:
    ours = {row.name: results.errors(row.spec) for row in rows if row.spec in results}
    agreeing = sum(ours[row.name].gap(row) <= _AGREEMENT for row in rows if row.name in ours)
    trivial = min(plan.TRIVIAL, key=lambda name: results.errors(plan.BASELINES[name]).rmse)
    bar = results.errors(plan.BASELINES[trivial])
    printed = sum(row.mae < bar.mae and row.rmse < bar.rmse for row in rows)
    measured = sum(bool(np.less(each, bar).all()) for each in ours.values())
    run = {family: spec for family, spec in defaults.items() if spec in results}
    ahead = sum(
        bool(np.less(results.errors(spec), _best(rows, family)).all())
        for family, spec in run.items()
    )
    return [
        f"{agreeing} of {len(ours)} rows come within {_AGREEMENT} of the paper on both measures.",
        f"{trivial} alone scores {bar} (MAE / RMSE). It is beaten on both measures by {printed} of "
        f"the paper's {len(rows)} rows, and by {measured} of ours.",
        f"With likemind's defaults, {ahead} of {len(run)} families beat the paper's best MAE and "
        f"RMSE for that family. The frequentist model scores {results.errors(defaults['FM'])}.",
    ]


def _fuzziness(results: _Results, specs: dict[tuple[str, str], list[str]]) -> tuple[Table, str]:
    hard = plan.FUZZY_METHODS[0]
    lines: list[dict[str, Any]] = []
    p_values = []
    for (reading, method), group in specs.items():
        mae, rmse = (results.pooled(group, name) for name in _METRICS)
        line = {"Setting": reading, "Memberships": method, "MAE": mae.value, "RMSE": rmse.value}
        test = paired_test(rmse, results.pooled(specs[reading, hard], "rmse"))
        p_values.append(np.nan if method == hard else test.p_value)
        if method != hard:
            line |= {"RMSE less k-means": test.value, "95% from": test.low, "95% to": test.high}
        lines.append(line)
    for place, p_value in enumerate(holm(p_values).tolist()):
        lines[place] |= {} if np.isnan(p_value) else {"p": p_value}
    clear = np.array([line["RMSE less k-means"] for line in lines if line.get("p", 1) < LEVEL])
    count = len(lines) - len(plan.FUZZY_READINGS)
    worse, better = (clear > 0).sum(), (clear < 0).sum()
    verdict = "holds" if worse == count else "holds only in part" if worse else "does not hold"
    finding = (
        f"The claim that fuzzy memberships predict worse {verdict} here: of {count} comparisons "
        f"with k-means, {worse} are significantly worse by RMSE and {better} significantly better."
    )
    note = (
        f"15 groups and 30 categories, averaged over {_FUZZY_SEEDS} seeds. The tests are paired by "
        "user, and p has Holm's correction."
    )
    return Table.of("fuzzy", "Hard and soft memberships", lines, (note,)), finding
