"""`likemind inspect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from likemind._core.words import listed
from likemind.cli.options import DataOptions, Json
from likemind.cli.output import check_destination, print_json, print_table, printable


def run(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    set_aside: Path | None = None,
    json: Json = False,
    options: DataOptions | None = None,
) -> None:
    """Show how the data was read, its shape and what is odd about it.

    Args:
        data: A file, a folder, a glob, - for standard input, a public set, demo or a store's URL.
        set_aside: Write the rows that were set aside to this file, each with its line and reason.
    """
    import polars as pl

    from likemind._core.progress import notice
    from likemind._core.tables import write_table
    from likemind.data.summary import summarise

    options = options or DataOptions()
    if set_aside is not None:
        check_destination(
            set_aside, *(Path(each) for each in (data, options.users, options.items) if each)
        )
    reading = options.read(data)
    summary = summarise(reading.data, reading.builder)
    if set_aside is not None:
        nothing = pl.DataFrame(schema={"file": pl.String, "line": pl.Int64, "reason": pl.String})
        rows = nothing if reading.builder is None else reading.builder.rejected.frame()
        write_table(rows, set_aside)
        notice(f"Wrote the rows that were set aside, {len(rows):,} in all, to {set_aside}.")
    if json:
        print_json(summary)
    else:
        _show(summary)


def _show(summary: dict[str, Any]) -> None:
    print(printable(f"{summary['name']}: {summary['description']}\n"))
    if columns := [list(each.values()) for each in summary["columns"] if each["example"]]:
        print_table(["Column", "Read as", "Example"], columns)
        print()
    facts = list(_facts(summary))
    width = max(len(label) for label, _ in facts)
    for label, text in facts:
        print(printable(f"{label:<{width}}  {text}"))
    for title, lines in (("Notes", summary["notes"]), ("Worth a look", summary["oddities"])):
        if lines:
            print(f"\n{title}", *(printable(f"- {line}") for line in lines), sep="\n")


def _facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if summary["format"]:
        yield "Format", summary["format"]
    for side, others in (("users", "items"), ("items", "users")):
        spread = summary[f"{others}_per_{side[:-1]}"]
        least, median, most = (f"{spread[key]:,.10g}" for key in ("least", "median", "most"))
        text = f"{summary[side]:,}, with {least} to {most} {others} each (median {median})"
        idle = summary[f"known_{side}"] - summary[side]
        yield side.capitalize(), text + (f"; {idle:,} more have no interactions" if idle else "")
    density = f"{100 * summary['density']:.3g}% of all possible"
    repeats = f"{summary['repeat_share']:.0%} of the rows repeat a pair"
    yield "Pairs", f"{summary['pairs']:,}, or {density}; {repeats}"
    if ratings := summary["ratings"]:
        scale = "from {:g} to {:g}".format(*ratings["scale"])
        yield "Ratings", f"{ratings['count']:,} {scale}, mean {ratings['mean']:.2f}"
        if ratings["values"]:
            yield "", _counts(ratings["values"])
    if events := summary["events"].items():
        types = (f"{name} {each['count']:,} (weight {each['weight']:g})" for name, each in events)
        yield "Events", ", ".join(types)
    if time := summary["time"]:
        yield "Time", f"{time['first']} to {time['last']} (UTC)"
    if summary["baskets"]:
        yield "Baskets", f"{summary['baskets']:,}"
    if folds := summary["folds"]:
        yield "Given folds", _counts(folds)
    for name, values in summary["context"].items():
        yield "Context", f"{name}: {_counts(values)}"
    for side in ("user", "item"):
        for each in summary[f"{side}_attributes"]:
            role = f", the {each['role']}" if each["role"] else ""
            counts = f"{each['distinct']:,} distinct; {each['missing']:,} missing"
            yield f"{side.title()} attribute", f"{each['name']}: {each['kind']}{role}; {counts}"


def _counts(counts: dict[str, int]) -> str:
    return listed(f"{value}: {count:,}" for value, count in counts.items())
