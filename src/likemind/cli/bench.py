"""`likemind bench`: compare models, print the ranking and write a report."""

import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from likemind.cli.cluster_options import LOCAL, ClusterOptions
from likemind.cli.options import DataOptions, Json
from likemind.cli.output import print_json, print_table, printable
from likemind.support.errors import LikemindError

if TYPE_CHECKING:
    from likemind.experiments.results import Results
    from likemind.experiments.verdict import Ranking

DEFAULT_FOLDER = Path("likemind-results")
_JUDGING = Group("Judging the lists")
_FLAGS = {"metrics": "--metric", "events": "--event"}
_PASSWORD = re.compile(r"(?<=://)([^:/]*):.*@|(?<=password=)[^&]*")
_TEXT_WIDTH, _COLUMN_GAP = 100, 3
Column = tuple[str, list[str]]


def run(
    data: Annotated[
        str, Parameter(help="A file, a folder, a public set, demo, a store's URL or a .toml file.")
    ],
    /,
    *,
    model: Annotated[
        tuple[str, ...],
        Parameter(alias="-m", help="A spec, such as item-knn:k=20/40. By default, all that suit."),
    ] = (),
    split: Annotated[
        str | None,
        Parameter(help="kfold, holdout, users, time, last or given, such as kfold:folds=5."),
    ] = None,
    test: Annotated[
        Path | None, Parameter(help="A file of test rows, in place of a split.")
    ] = None,
    metric: Annotated[
        tuple[str, ...],
        Parameter(help="Such as rmse or ndcg@10. The first for ratings and for lists rank."),
    ] = (),
    tune: Annotated[
        int | None, Parameter(help="Trials for each model, on a validation split in each fold.")
    ] = None,
    seed: Annotated[int | None, Parameter(help="Seeds the split and the tuner.")] = None,
    out: Annotated[
        Path | None, Parameter(help=f"The folder for the report. By default, {DEFAULT_FOLDER}.")
    ] = None,
    fresh: Annotated[bool, Parameter(help="Do not resume from an earlier run's work.")] = False,
    as_json: Json = False,
    threshold: Annotated[
        float | None,
        Parameter(group=_JUDGING, help="A rating above it is relevant. By default 3.5 of 1 to 5."),
    ] = None,
    repeats: Annotated[
        bool | None,
        Parameter(
            group=_JUDGING,
            negative="--no-repeats",
            help="Whether a user's own items may be listed and count. By default, by the data.",
        ),
    ] = None,
    event: Annotated[
        tuple[str, ...],
        Parameter(group=_JUDGING, help="Only events of this type make an item relevant."),
    ] = (),
    lists_per: Annotated[
        Literal["user", "context"] | None,
        Parameter(group=_JUDGING, help="One list for each user, or for each of their contexts."),
    ] = None,
    test_users: Annotated[
        int | None, Parameter(group=_JUDGING, help="Judge a sample of this many users.")
    ] = None,
    reading: DataOptions | None = None,
    cluster: ClusterOptions = LOCAL,
) -> int:
    """Compare models, print the ranking and write a report."""
    from likemind.api import compare
    from likemind.experiments.files import Experiment, read_experiment
    from likemind.experiments.plan import Options, expand_models
    from likemind.support.progress import notice

    written = read_experiment(Path(data)) if data.endswith(".toml") else Experiment(data)
    flags = {"split": split, "metrics": metric or None, "tune": tune, "seed": seed}
    flags |= {"threshold": threshold, "repeats": repeats, "events": event or None}
    flags |= {"lists_per": lists_per, "test_users": test_users}
    given = {**written.options, **{name: flag for name, flag in flags.items() if flag is not None}}
    if test is not None and split is None:
        given.pop("split", None)
    test = test or (None if split else written.test)
    if test is not None and "split" in given:
        raise LikemindError("Give either --split or --test, not both.")
    models, out = model or written.models, out or written.out or DEFAULT_FOLDER
    reading = _merged(DataOptions.from_table(written.reading, Path(data).parent), reading)
    options = Options.parse("bench", given | ({"split": "given"} if test else {}))
    expand_models(models)

    command = _command(written.source, reading.arguments(), models, test, given)
    with cluster.connected():
        loaded = reading.load(written.source, test)
        results = compare(loaded, models, options, command, out=out, fresh=fresh)
    if not as_json:
        _print_results(results)
    page = results.write(out)
    if as_json:
        print_json(results.to_dict() | {"report": page})
    notice(f"Report: {page}")
    for spec, error in results.failures.items():
        print(printable(f"Error: {spec} gave no results. {error}"), file=sys.stderr)
    return 1 if results.failures else 0


def _merged(written: DataOptions, flags: DataOptions | None) -> DataOptions:
    defaults = asdict(DataOptions())
    given = asdict(flags or DataOptions())
    return replace(written, **{key: given[key] for key in given if given[key] != defaults[key]})


def _command(
    source: str,
    reading: Sequence[str],
    models: Sequence[str],
    test: Path | None,
    options: Mapping[str, Any],
) -> str:
    """The command that repeats the run. A report gets passed on, so it holds no password."""
    if "://" in source:
        source = _PASSWORD.sub(lambda found: f"{found[1]}:***@" if found[1] else "***", source)
    words = ["likemind", "bench", source, *reading]
    for name, value in {"-m": models, "test": test or (), **options}.items():
        flag = name if name == "-m" else _FLAGS.get(name, f"--{name.replace('_', '-')}")
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [flag, str(each)]
    return shlex.join(words)


def _print_results(results: "Results") -> None:
    data = results.data
    origin = "generated " if data.generated else ""
    _print_text(
        f"{data.name}: {data.interactions:,} {origin}{data.kind} by {data.users:,} users of "
        f"{data.items:,} items. {results.protocol[0]}"
    )
    for ranking in results.rankings:
        title = ranking.title
        if ranking.kind == "list":
            title += " (buy again)" if results.repeats else " (discover)"
        columns = _fitting(_columns(ranking), len(ranking.metrics))
        print()
        print_table(
            [name for name, _ in columns], zip(*(cells for _, cells in columns), strict=True), title
        )
        print()
        _print_text(ranking.verdict)
    sys.stdout.flush()


def _columns(ranking: "Ranking") -> list[Column]:
    table = ranking.table

    def written(name: str, values: Iterable[float | None], form: str) -> Column:
        cells = ["" if value is None else format(value, form) for value in values]
        return name, [cell.rjust(max(map(len, [name, *cells]))) for cell in cells]

    first, *others = (written(each.label, table[each.name], ".4f") for each in ranking.metrics)
    return [
        written("", table["rank"], "d"),
        ("Model", table["model"].to_list()),
        first,
        written("± 95%", table["high"] - table["value"], ".4f"),
        *others,
        written("Fit s", table["fit_seconds"], ".3f"),
        written("Score s", table["score_seconds"], ".3f"),
        written("Fallback", table["fallbacks"], ".1%"),
    ]


def _fitting(columns: list[Column], metric_count: int) -> list[Column]:
    """Without the last metrics if the terminal is too narrow. The report has them all."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for _ in range(metric_count - 1):
        if sum(max(map(len, [name, *cells])) + _COLUMN_GAP for name, cells in columns) > room:
            del columns[-4]
    return columns


def _print_text(text: str) -> None:
    width = min(shutil.get_terminal_size((_TEXT_WIDTH, 0)).columns, _TEXT_WIDTH)
    print(textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False))
