"""`likemind reproduce`: a paper's experiments, with its figures beside ours."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from likemind._core.errors import LikemindError, unknown_name
from likemind.cli.options import DataOptions, Json
from likemind.cli.output import print_json, print_table, printable

_PAPERS = ("haddad-2015", "degemmis-2004")


def run(
    paper: Annotated[str, Parameter(help=f"{' or '.join(_PAPERS)}.")],
    data: Annotated[str, Parameter(help="A file, a folder, a public set, demo or a store's URL.")],
    /,
    *,
    seed: Annotated[int, Parameter(help="Seeds the split and the models.")] = 0,
    labels: Annotated[
        Path | None,
        Parameter(help="For degemmis-2004: an expert's file of users and their categories."),
    ] = None,
    out: Annotated[
        Path | None, Parameter(help="The folder for the report. By default, likemind-PAPER.")
    ] = None,
    as_json: Json = False,
    reading: DataOptions | None = None,
) -> None:
    """Run a paper's experiments, with its figures beside ours."""
    from likemind._core.progress import notice
    from likemind.experiments.folder import OutputFolder
    from likemind.experiments.papers import degemmis, haddad
    from likemind.report.reproduction import write_reproduction

    if paper not in _PAPERS:
        raise unknown_name("paper", paper, _PAPERS)
    if seed < 0:
        raise LikemindError(f"--seed should be 0 or more, not {seed}.")
    if labels is not None and paper != "degemmis-2004":
        raise LikemindError(f"{paper} uses no labels. Leave out --labels.")
    reading = reading or DataOptions()
    dataset = reading.load(data)
    words = [paper, dataset.name if "://" in data else data, *reading.arguments()]
    words += ["--seed", str(seed)] * bool(seed) + ["--labels", str(labels)] * bool(labels)
    command = shlex.join(["likemind", "reproduce", *words])
    folder = OutputFolder(out or f"likemind-{paper}", origin=f"{dataset.fingerprint} {command}")
    if paper == "haddad-2015":
        reproduction = replace(haddad.reproduce(dataset, seed), command=command)
    else:
        reproduction = replace(degemmis.reproduce(dataset, seed, labels), command=command)
    page = write_reproduction(reproduction, folder)
    if as_json:
        print_json(reproduction.to_json() | {"report": page})
    else:
        for table in reproduction.tables:
            if not table.frame.is_empty():
                print_table(table.frame.columns, table.frame.iter_rows(), table.title)
                print(*map(printable, table.notes), "", sep="\n")
        print(*map(printable, (*reproduction.protocol, "", *reproduction.findings)), sep="\n")
    notice(f"Report: {page}")
