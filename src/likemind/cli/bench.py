"""`likemind bench`."""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from likemind._core.errors import LikemindError
from likemind.cli.cluster_options import LOCAL, ClusterOptions
from likemind.cli.options import DataOptions, Json
from likemind.cli.output import print_json, print_table, printable

if TYPE_CHECKING:
    from likemind.experiments.results import Results
    from likemind.experiments.verdict import Ranking

_DEFAULT_FOLDER = Path("likemind-results")
_WIDEST, _COLUMN_GAP = 100, 3
_FLAGS = {"metrics": "--metric", "events": "--event", "runs": "--run", "rules": "--rule"}


@Parameter(name="*", group="What counts as a hit")
@dataclass(frozen=True)
class RelevanceOptions:
    threshold: float | None = None
    """A rating above it is relevant. By default, 3.5 on a scale of 1 to 5."""
    repeats: Annotated[bool | None, Parameter(negative="--no-repeats")] = None
    """Whether a user's own items may be listed, and count. By default, if the data has many."""
    events: Annotated[tuple[str, ...] | None, Parameter(name="--event")] = None
    """Only events of this type make an item relevant."""
    lists_per: Literal["user", "context"] | None = None
    """One list for each user, or one for each of their contexts."""
    test_users: int | None = None
    """Judge a sample of this many users."""


def run(
    data: str,
    /,
    *,
    model: Annotated[tuple[str, ...] | None, Parameter(alias="-m")] = None,
    split: str | None = None,
    test: Path | None = None,
    metric: tuple[str, ...] | None = None,
    tune: int | None = None,
    sample: int | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    trec: bool | None = None,
    runs: Annotated[tuple[Path, ...] | None, Parameter(name="--run")] = None,
    rules: Annotated[tuple[str, ...] | None, Parameter(name="--rule")] = None,
    placements: Path | None = None,
    out: Path | None = None,
    fresh: bool = False,
    json: Json = False,
    relevance: RelevanceOptions | None = None,
    reading: DataOptions | None = None,
    cluster: ClusterOptions = LOCAL,
) -> int:
    """Compare models, print the ranking and write a report.

    Args:
        data: A file, a folder, a public set's name, "demo", a store's URL or an experiment's .toml.
        model: A spec or a grid, such as item-knn:k=20/40. By default, all that suit the data.
        split: kfold, holdout, users, time, rolling, last, sessions or given, as a spec such as
            last:validation=true.
        test: A file of test rows, in place of a split.
        metric: Such as rmse or ndcg@10. The first for ratings and the first for lists rank.
        tune: The trials for each model, on a validation split inside each training fold.
        sample: Use random users with about this many rows. Without -m, 10 million by default.
        seed: Seeds the split, the tuner and any sample.
        seeds: Repeat every fold with this many successive seeds, for the split and the models.
        trec: Write the test lists and the truth as TREC files, to trec/ in the folder.
        runs: An outside tool's TREC run file, to score beside the models.
        rules: A rule for every placement, which are then judged with and without it.
        placements: A TOML file of a shop's own placements, to judge beside the built-in ones.
        out: The folder for the report. By default, likemind-results.
        fresh: Do not reuse an earlier run's work.
    """
    from likemind._core.progress import notice
    from likemind.api import compare
    from likemind.experiments.files import Experiment, read_experiment
    from likemind.experiments.plan import Options, expand_models

    written = read_experiment(Path(data)) if data.endswith(".toml") else Experiment(data)
    flags: dict[str, Any] = {"split": split, "metrics": metric, "tune": tune, "sample": sample}
    flags |= {"seed": seed, "seeds": seeds, "trec": trec, "runs": runs, "rules": rules}
    flags |= {"placements": placements} | asdict(relevance or RelevanceOptions())
    given = {**written.options, **{name: flag for name, flag in flags.items() if flag is not None}}
    if test is not None and split is None:
        given.pop("split", None)
    test = test or (None if split and not split.startswith("sessions") else written.test)
    if test is not None and not given.get("split", "sessions").startswith("sessions"):
        raise LikemindError("Give either --split or --test, not both.")
    models, out = model or written.models, out or written.out or _DEFAULT_FOLDER
    reading = _merged(DataOptions.from_table(written.reading, Path(data).parent), reading)
    options = Options.parse("bench", given)
    expand_models(models)  # a misspelt model is refused before the data is read

    with cluster.connected():
        loaded = reading.load(written.source, test)  # the test rows become the data's own fold
        # A report gets passed on, and a store's name is its URL without the password.
        source = [loaded.name if "://" in written.source else written.source, *reading.arguments()]
        command = _command(source, models, test, given)
        results = compare(loaded, models, options, command, out=out, fresh=fresh, source=source)
    page = results.write(out)  # first, since a reader such as `head` may end the printing
    if json:
        print_json(results.to_dict() | {"report": page})
    else:
        print_rankings(results)
    notice(f"Report: {page}")
    for spec, error in results.failures.items():
        print(printable(f"Error: {spec} gave no results. {error}"), file=sys.stderr)
    return 1 if results.failures else 0


def _merged(written: DataOptions, flags: DataOptions | None) -> DataOptions:
    defaults = asdict(DataOptions())
    given = asdict(flags or DataOptions())
    return replace(written, **{key: given[key] for key in given if given[key] != defaults[key]})


def _command(
    source: Sequence[str], models: Sequence[str], test: Path | None, options: Mapping[str, Any]
) -> str:
    """The command that repeats the run."""
    words = ["likemind", "bench", *source]
    for name, value in {"-m": models, "test": test or (), **options}.items():
        flag = name if name == "-m" else _FLAGS.get(name, f"--{name.replace('_', '-')}")
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [flag, str(each)]
    return shlex.join(words)


def print_rankings(results: "Results") -> None:
    """The rankings, their verdicts and the next steps, in the terminal's width up to 100."""
    data, width = results.data, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)

    def say(text: str) -> None:
        print(textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False))

    origin = "generated " if data.generated and "generated" not in data.name else ""
    size = (
        f"{data.interactions:,} {origin}{data.kind} by {data.users:,} users of {data.items:,} items"
    )
    say(" ".join([f"{data.name}: {size}.", results.protocol[0], *results.shortcuts]))
    for ranking in results.rankings:
        lists = " (buy again)" if results.repeats else " (discover)"
        columns = _columns(results, ranking, width)
        rows = zip(*(cells for _, *cells in columns), strict=True)
        print()
        print_table(
            [each[0] for each in columns], rows, ranking.title + lists * bool(ranking.metric.k)
        )
        print()
        say(ranking.verdict)
    if not results.placements.is_empty():
        print()
        header = ["Placement", "Best model", "Metric", "Value", "± 95%", "With rules"]
        header = header[: 5 + results.placements["rules"].any()]
        print_table(header, _best_placed(results), "Placements", width)
    print("\nNext:", *(f"  {printable(line)}" for line in results.next_steps.commands), sep="\n")
    say(results.next_steps.note)
    sys.stdout.flush()


def _best_placed(results: "Results") -> Iterator[list[Any]]:
    """For each placement, its first metric and the model that does best by it."""
    ruled = results.placements["rules"].any()
    for (name,), rows in results.placements.group_by("placement", maintain_order=True):
        for metric in rows["metric"].unique(maintain_order=True):
            if metric.startswith(rows["metric"][0]):
                found = rows.filter(metric=metric).sort("rules", "value", descending=[False, True])
                best = found.row(0, named=True)
                own = {
                    each["rules"]: each
                    for each in found.to_dicts()
                    if each["model"] == best["model"]
                }
                values = [
                    own.get(False, {}).get("value"),
                    best["margin"],
                    own.get(True, {}).get("value"),
                ]
                yield [name, best["model"] or "any", metric, *values[: 2 + ruled]]


def _columns(results: "Results", ranking: "Ranking", width: int) -> list[list[str]]:
    """Each is a heading and its cells. The report has those that do not fit."""
    table = ranking.table

    def column(name: str, values: Iterable[float | None], form: str = ".4f") -> list[str]:
        cells = [name, *("" if value is None else format(value, form) for value in values)]
        return [cell.rjust(max(map(len, cells))) for cell in cells]

    first, *others = (column(each.label, table[each.name]) for each in ranking.metrics)
    columns = [column("", table["rank"], "d"), ["Model", *table["model"]], first]
    columns += [column("± 95%", table["high"] - table["value"])]
    model_rows = results.across_seeds.filter(metric=ranking.metric.name)
    if spreads := dict(model_rows["model", "sd"].rows()):
        columns.append(column("Seed SD", map(spreads.get, table["model"])))
    for (period,), rows in results.over_time.group_by("period", maintain_order=True):
        values = dict(rows["model", ranking.metric.name].rows())
        columns.append(column(str(period)[:10], map(values.get, table["model"])))
    fit, fallback = column("Fit s", table["fit_seconds"], ".2f"), table["fallbacks"]
    columns += [*others[:2], fit, column("Fallback", fallback, ".0%"), *others[2:]]
    ends = accumulate(max(map(len, each)) + _COLUMN_GAP for each in columns)
    return columns[: max(sum(end <= width + _COLUMN_GAP for end in ends), 3)]
