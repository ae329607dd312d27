"""`likemind.benchmark`: experiments joined to their reports."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from likemind._core.cluster import cluster
from likemind._core.files import PathLike, write_text
from likemind._core.progress import notice
from likemind._core.tables import write_table
from likemind.data.dataset import Dataset
from likemind.experiments import results
from likemind.experiments.folder import OutputFolder
from likemind.experiments.lineup import TOO_SLOW
from likemind.experiments.plan import Options, make_plan
from likemind.experiments.runner import run_plan
from likemind.models.base import Model

if TYPE_CHECKING:
    from likemind.report.comparison import Report

PAGE, SAVED = "report.html", "results.likemind"


class Results(results.Results):
    """What `benchmark` found. `table` has a row for each model and a column for each metric."""

    def report(self, path: PathLike = PAGE) -> Path:
        """Write the report as one HTML file that needs no network."""
        write_text(path, self._report().html())
        return Path(path)

    def write(self, folder: PathLike) -> Path:
        """Write the report, its tables and figures, and the results. Gives the report's path."""
        output = OutputFolder(folder)
        with output.publishing() as staging:
            self.save(staging / SAVED)
            write_table(self.flat_table(), staging / "results.csv")
            report = self._report()
            for name, text in (report.files() | {PAGE: report.html()}).items():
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
    out: PathLike | None = None,
    fresh: bool = False,
    scheduler: Any = None,
    shared_folder: PathLike = ".",
) -> Results:
    """Compare models, always beside the baselines. What is not given is chosen from the data.

    `data` and `test` are datasets, tables, or anything that `likemind.load` reads. `models` are
    specs, which may be grids, or instances. With `out`, the report and its tables go to that
    folder, and a run that was killed resumes from it unless `fresh`. `scheduler` and
    `shared_folder` spread the work over Dask, as in `likemind.cluster`.
    """
    given = {
        "split": split,
        "metrics": metrics or (),
        "tune": tune,
        "seed": seed,
        "threshold": threshold,
        "repeats": repeats,
        "events": events,
        "lists_per": lists_per,
        "test_users": test_users,
        "sample": sample,
    }
    options = Options.parse("benchmark", given)
    models = [models] if isinstance(models, str | Model) else list(models or ())
    command = _call(data, models, test, options)
    data = _dataset(data)
    test = (
        None
        if test is None
        else _dataset(test, context=list(data.context) or None, weights=data.given_weights)
    )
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
    return Results(**run_plan(plan, command, cache, fresh).parts())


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
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        from likemind.loading import load

        return load(source, **options)
    return Dataset(source, **options)
