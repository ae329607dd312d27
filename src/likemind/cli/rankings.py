"""The rankings and verdicts of a comparison, in the terminal."""

import shutil
import sys
import textwrap
from collections.abc import Iterable

from likemind.cli.output import print_table, printable
from likemind.experiments.results import Results
from likemind.experiments.verdict import Ranking

_TEXT_WIDTH, _COLUMN_GAP = 100, 3
Column = tuple[str, list[str]]


def print_rankings(results: Results) -> None:
    data = results.data
    origin = "generated " if data.generated and "generated" not in data.name else ""
    _print_text(
        f"{data.name}: {data.interactions:,} {origin}{data.kind} by {data.users:,} users of "
        f"{data.items:,} items. {results.protocol[0]}"
    )
    for shortcut in results.shortcuts:
        _print_text(shortcut)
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


def _columns(ranking: Ranking) -> list[Column]:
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
