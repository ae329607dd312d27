"""The page and the files of a paper's reproduction."""

import json
from functools import partial
from pathlib import Path

from likemind._core.files import write_text
from likemind.experiments.folder import OutputFolder
from likemind.experiments.papers.reproduction import Reproduction
from likemind.report.page import render
from likemind.report.plots import Chart, box_plot
from likemind.report.tables import Table

_PAGE = "report.html"


def write_reproduction(reproduction: Reproduction, folder: OutputFolder) -> Path:
    """Write the page, each table and figure, and the results as JSON. Gives the page's path."""
    tables = [
        Table.of(each.key, each.title, each.frame, each.notes)
        for each in reproduction.tables
        if not each.frame.is_empty()
    ]
    figures = [
        Chart(
            each.key,
            each.title,
            partial(box_plot, each.values, each.measure, each.references),
            each.caption,
        )
        for each in reproduction.figures
    ]
    texts = {
        _PAGE: render("reproduction.html", paper=reproduction, tables=tables, figures=figures),
        "results.json": json.dumps(reproduction.to_json(), indent=2),
    }
    texts |= {f"tables/{name}": text for each in tables for name, text in each.exports().items()}
    texts |= {f"figures/{figure.key}.svg": figure.svg for figure in figures}
    with folder.publishing() as staging:
        for name, text in texts.items():
            write_text(staging / name, text)
    return folder.written[_PAGE]
