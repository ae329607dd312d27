"""`likemind.benchmark`: experiments joined to their reports."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import likemind.zoo  # noqa: F401  (defines every built-in model)
from likemind._core.cluster import cluster
from likemind._core.files import PathLike, write_text
from likemind._core.forks import require_polars
from likemind._core.progress import notice
from likemind._core.tables import write_table
from likemind.data.dataset import Dataset
from likemind.evaluation.trec import trec_files
from likemind.experiments import results
from likemind.experiments.folder import OutputFolder
from likemind.experiments.lineup import TOO_SLOW
from likemind.experiments.plan import Options, make_plan
from likemind.experiments.runner import run_plan
from likemind.loading import load
from likemind.models.base import Model

if TYPE_CHECKING:
    from likemind.report.comparison import Report

PAGE, SAVED = "report.html", "results.likemind"


class Results(results.Results):
    """What `benchmark` found. `table` has a row for each model and a column for each metric.

    Example:
        >>> results = lm.benchmark("demo:rows=2000", "ease", metrics="ndcg@10")
        >>> results.rankings[0].title
        'Top-N quality'
    """

    def report(self, path: PathLike = PAGE) -> Path:
        """Write the report to `path`, as one HTML file that needs no network, and return it."""
        write_text(path, self._report().html())
        return Path(path)

    def write(self, folder: PathLike) -> Path:
        """Write the report, its tables and figures, and the results. Gives the report's path."""
        figures = self.table.select(self.metric_names).rows()
        output = OutputFolder(folder, origin=f"{self.data.fingerprint} {self.command} {figures}")
        with output.publishing() as staging:
            self.save(staging / SAVED)
            write_table(self.flat_table(), staging / "results.csv")
            report = self._report()
            trec = {f"trec/{name}": text for name, text in trec_files(self.test_lists, self.truth)}
            for name, text in (report.files() | trec | {PAGE: report.html()}).items():
                (staging / name).parent.mkdir(exist_ok=True)
                (staging / name).write_bytes(text.encode())
        return output.written[PAGE]

    def _repr_html_(self) -> str:
        return self._report().notebook_html()

    def _report(self) -> "Report":
        from likemind.report.comparison import Report

        return Report(self)


def benchmark(
    data: Any,
    models: str | Model | Sequence[str | Model] | None = None,
    *,
    split: str | None = None,
    test: Any = None,
    metrics: str | Sequence[str] | None = None,
    tune: int = 0,
    seed: int = 0,
    threshold: float | None = None,
    repeats: bool | None = None,
    events: Sequence[str] = (),
    lists_per: Literal["user", "context"] = "user",
    test_users: int | None = None,
    sample: int | None = None,
    seeds: int = 1,
    trec: bool = False,
    runs: Sequence[PathLike] = (),
    rules: Sequence[str] = (),
    placements: PathLike | None = None,
    out: PathLike | None = None,
    fresh: bool = False,
    scheduler: Any = None,
    shared_folder: PathLike = ".",
) -> Results:
    """Compare models, always beside the baselines. What is not given is chosen from the data.

    Args:
        data: A dataset, a table, or anything that `likemind.load` reads.
        models: Specs, which may be grids, or instances. By default, all that suit the data.
        split: A split's spec, such as "kfold:folds=5" or "last".
        test: Test rows, in any form that `data` takes.
        metrics: Such as "rmse" or "ndcg@10". The first for ratings and the first for lists rank.
        tune: The trials for each model, on a validation split inside each training fold.
        seed: Seeds the split, the tuner and any sample.
        threshold: A rating above it is relevant.
        repeats: Whether a user's own items may be listed, and count.
        events: The only event types that make an item relevant.
        lists_per: One list for each "user", or for each of their contexts.
        test_users: Judge a sample of this many users.
        sample: Use random users with about this many rows.
        seeds: Repeat every fold with this many successive seeds, for the split and the models.
        trec: Keep the test lists and the truth, which `write` puts in trec/.
        runs: Outside tools' TREC run files, to score beside the models.
        rules: Rules for every placement, which are then judged with and without them.
        placements: A TOML file of a shop's own placements, to judge beside the built-in ones.
        out: A folder for the report and its tables. A run that was killed resumes from it.
        fresh: Do not reuse the fits in `out`.
        scheduler: A Dask scheduler to spread the work over, as in `likemind.cluster`.
        shared_folder: A folder that its workers can read.

    Returns:
        The tables, the verdicts and the report.

    Example:
        >>> results = lm.benchmark("demo:rows=2000", "ease", metrics="ndcg@10")
        >>> sorted(results.table["model"])
        ['ease', 'popular', 'random']
    """
    require_polars("Comparing models")
    given = {name: value for name, value in locals().items() if name in Options.model_fields}
    options = Options.parse("benchmark", given | {"metrics": metrics or ()})
    models = [models] if isinstance(models, str | Model) else list(models or ())
    command = _call(data, models, test, options)
    data = _dataset(data)
    if test is not None:
        test = _dataset(test, context=list(data.context) or None, weights=data.given_weights)
    with cluster(scheduler, shared_folder):
        found = compare(data, models, options, command, test, out, fresh)
    if out is not None:
        found.write(out)
    return found


def compare(
    data: Dataset,
    models: Sequence[str | Model],
    options: Options,
    command: str,
    test: Dataset | None = None,
    out: PathLike | None = None,
    fresh: bool = False,
    source: Sequence[str] = (),
) -> Results:
    """Plan, say what was chosen, and run. Only the cache for resuming is written to `out`."""
    plan = make_plan(data, models, options, test)
    for choice in plan.choices + plan.shortcuts:
        notice(choice)
    for reason in dict.fromkeys(plan.left_out.values()):
        if reason != TOO_SLOW:
            names = [name for name, why in plan.left_out.items() if why == reason]
            notice(f"Left out {', '.join(names)}. {reason}")
    for model, reason in plan.refused.items():
        notice(f"Cannot run {model}: {reason}")
    cache = None if out is None else OutputFolder(out).cache
    return Results(**run_plan(plan, command, source, cache, fresh).parts())


def _call(data: Any, models: Sequence[str | Model], test: Any, options: Options) -> str:
    """The call that repeats the run."""
    arguments = [_shown(data, "data")]
    if models:
        arguments.append(repr([each.spec if isinstance(each, Model) else each for each in models]))
    if test is not None:
        arguments.append(f"test={_shown(test, 'test')}")
    changed = options.model_dump(mode="json", exclude_defaults=True)
    arguments += [f"{name}={value!r}" for name, value in changed.items()]
    return f"likemind.benchmark({', '.join(arguments)})"


def _shown(source: Any, variable: str) -> str:
    """A source as it appears in the repeating command. A URL may hold a password."""
    named = isinstance(source, str | os.PathLike) and "://" not in str(source)
    return repr(str(source)) if named else variable


def _dataset(source: Any, **options: Any) -> Dataset:
    return source if isinstance(source, Dataset) else load(source, **options)
