"""What an experiment found, as plain tables and text."""

import zipfile
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import polars as pl

from likemind._core.archive import read_archive, write_archive
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind._core.forks import require_polars
from likemind.evaluation import trec
from likemind.evaluation.metrics import Metric, parse_metric
from likemind.evaluation.placements import FIGURE_COLUMNS, SAMPLE_COLUMNS
from likemind.experiments.verdict import NextSteps, Ranking, next_steps, rankings

FORMAT, FORMAT_VERSION = "likemind-results", 2
# What is recorded for each fit beside the metrics.
COSTS: tuple[str, ...] = ("fit_seconds", "predict_seconds", "recommend_seconds")
COSTS += ("rating_fallbacks", "list_fallbacks", "hits_per_list")


@dataclass(frozen=True)
class DataSummary:
    name: str
    generated: bool
    kind: str  # "ratings" or "events"
    interactions: int
    users: int
    items: int
    scale: list[float] | None
    fingerprint: str
    notes: list[str]  # how it was read


@dataclass(eq=False, repr=False)
class Results:
    """In every table, `model` is the spec as it was written, and null means "does not apply"."""

    # model, each metric, `COSTS`, family, baseline. Best first by the first metric. Metrics and
    # fallback shares are means over folds, and seconds are medians.
    table: pl.DataFrame
    # model, fold (from 1), each metric, `COSTS`, fitted (the spec after tuning)
    by_fold: pl.DataFrame
    # metric, model, value, low, high (95%), and against the metric's best model: difference,
    # difference_low, difference_high, p_value, p_holm, standing ("best", "tied", "worse" or null)
    comparisons: pl.DataFrame
    # model, user, activity (items in the training history), each metric that has such values
    per_user: pl.DataFrame
    # metric, model, band (such as "5 to 19"), users, value; bands from least to most active
    by_activity: pl.DataFrame
    # For a few users of the first fold: user, model, rank, item, title, hit, source
    sample_lists: pl.DataFrame
    # The latest of what those users had: user, activity, item, title, rating
    sample_histories: pl.DataFrame
    # model, fold, trial (from 1), spec, metric, value (on the validation split), chosen
    trials: pl.DataFrame
    # With `trec`: model, query, item, rank; and query, item, grade
    test_lists: pl.DataFrame
    truth: pl.DataFrame
    # On a shop's first fold: placement, model (null if any gives the same lists), rules (whether
    # they applied), metric, value, margin (half of the 95% interval), lists
    placements: pl.DataFrame
    # placement, model, subject (the product, the cart or the user's latest items), titles
    placement_samples: pl.DataFrame
    placement_notes: list[str]  # sentences: the fees, stopped goods and variants

    data: DataSummary
    metric_names: list[str]
    split: str
    folds: int  # over all seeds
    seeds: int
    periods: list[str]  # with the split `rolling`, when each began
    repeats: bool  # "buy again" or "discover"
    skipped_users: int  # without a relevant test item, summed over folds
    protocol: list[str]  # sentences
    choices: list[str]  # sentences: what was chosen because it was not given
    shortcuts: list[str]  # sentences: what was sampled or left out to save time
    left_out: dict[str, str]  # a model of the default line-up, and why
    failures: dict[str, str]  # a model, and its error
    summaries: dict[str, str]  # a family of models, and what it does
    overviews: dict[str, dict[str, Any]]  # what `Model.overview` gave on the first fold
    command: str  # repeats the run
    seed: int
    versions: dict[str, str]
    seconds: float
    source: list[str]  # the data and its reading options, as words of a command; empty from Python
    outcome: str  # what users did with a relevant item: "bought", "liked" or "chosen"

    @cached_property
    def metrics(self) -> list[Metric]:
        return [parse_metric(name) for name in self.metric_names]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Rating accuracy and list quality, each with its own order and verdict."""
        return list(rankings(self))

    @property
    def next_steps(self) -> NextSteps:
        """The `commands` that train and serve the winner, and a `note` on them."""
        return next_steps(self)

    @property
    def over_time(self) -> pl.DataFrame:
        """With the split `rolling`: model, fold, period (its start) and each metric."""
        periods = pl.DataFrame({"period": self.periods}, {"period": pl.String})
        numbered = periods.with_columns(fold=pl.int_range(pl.len()) + 1)
        fold = (pl.col("fold") - 1) % (self.folds // self.seeds) + 1
        rows = self.by_fold.with_columns(fold).join(numbered, "fold", maintain_order="left")
        return rows.group_by("model", "fold", "period", maintain_order=True).agg(
            pl.mean(*self.metric_names)
        )

    @property
    def across_seeds(self) -> pl.DataFrame:
        """With several `seeds`: model, metric, and the seeds' mean, sd, min and max."""
        draw = (pl.col("fold") - 1) * self.seeds // self.folds
        means = self.by_fold.group_by("model", draw, maintain_order=True).agg(
            pl.mean(*self.metric_names)
        )
        values = means.unpivot(self.metric_names, index="model", variable_name="metric")
        value = pl.col("value")
        return (
            values.drop_nulls()
            .group_by("model", "metric", maintain_order=True)
            .agg(mean=value.mean(), sd=value.std(), min=value.min(), max=value.max())
            .drop_nulls("sd")
        )

    def __repr__(self) -> str:
        with pl.Config(
            tbl_rows=100, tbl_cols=-1, tbl_width_chars=200, fmt_str_lengths=100, float_precision=4
        ):
            table = str(self.table.select("model", *self.metric_names))
        return "\n".join([*(ranking.verdict for ranking in self.rankings), *self.shortcuts, table])

    def to_dict(self) -> dict[str, Any]:
        """What `likemind bench --json` prints."""
        compared = self.comparisons.rows_by_key(["model", "metric"], named=True, unique=True)
        folds = self.by_fold.rows_by_key("model", named=True)
        results = [
            {
                "model": row["model"],
                "metrics": {name: row[name] for name in self.metric_names},
                **{name: row[name] for name in ("baseline", *COSTS)},
                "comparisons": {
                    name: compared[row["model"], name]
                    for name in self.metric_names
                    if (row["model"], name) in compared
                },
                "folds": folds[row["model"]],
            }
            for row in self.table.iter_rows(named=True)
        ]
        verdicts = [
            {"metric": each.metric.name, "winner": each.spec and each.winner}
            | {"spec": each.spec, "verdict": each.verdict}
            for each in self.rankings
        ]
        facts = self._facts() | {"next_steps": self.next_steps._asdict()}
        tables = {
            name: getattr(self, name).to_dicts()
            for name in ("trials", "over_time", "across_seeds", "placements", "placement_samples")
        }
        del facts["overviews"], facts["metric_names"]
        return {"results": results, "rankings": verdicts, **facts, **tables}

    def flat_table(self) -> pl.DataFrame:
        """`by_fold`, with where each row came from, so that runs can be stacked in one sheet."""
        origin = {"data": self.data.name, "fingerprint": self.data.fingerprint, "split": self.split}
        constants = {**origin, "seed": self.seed, **self.versions}
        return self.by_fold.with_columns(pl.lit(v).alias(name) for name, v in constants.items())

    def save(self, path: PathLike) -> None:
        """Write all results to the one file `path`, for `Results.load`."""
        tables = {
            f"{name}.parquet": part
            for name, part in self.parts().items()
            if isinstance(part, pl.DataFrame)
        }
        write_archive(path, {"format": FORMAT, "version": FORMAT_VERSION, **self._facts()}, tables)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read the results that `save` or `likemind bench` wrote to `path`."""
        require_polars("Reading results")
        try:
            facts, tables = read_archive(path)
            if facts.pop("format") != FORMAT:
                raise KeyError("format")
            if (version := facts.pop("version")) <= FORMAT_VERSION:
                facts |= {name.removesuffix(".parquet"): table for name, table in tables.items()}
                facts["data"] = DataSummary(**facts["data"])
                return cls(**(_from_format_1(facts) if version == 1 else facts))
        except OSError as error:
            raise LikemindError(f"Cannot read {path}: {error.strerror or error}.") from None
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError):
            raise LikemindError(f"{path} is damaged, or is not a file of results.") from None
        raise LikemindError(f"{path} comes from a newer release of likemind. Upgrade to read it.")

    def parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _facts(self) -> dict[str, Any]:
        parts = self.parts() | {"data": asdict(self.data)}
        return {name: part for name, part in parts.items() if not isinstance(part, pl.DataFrame)}


def _from_format_1(parts: dict[str, Any]) -> dict[str, Any]:
    for name in ("table", "by_fold"):
        parts[name] = parts[name].with_columns(hits_per_list=pl.lit(None, pl.Float64))
    parts |= {"test_lists": trec.LIST_COLUMNS.to_frame(), "truth": trec.TRUTH_COLUMNS.to_frame()}
    parts |= {"placements": FIGURE_COLUMNS.to_frame(), "placement_notes": []}
    parts["placement_samples"] = SAMPLE_COLUMNS.to_frame()
    return parts | {"source": [], "outcome": "chosen", "seeds": 1, "periods": []}
