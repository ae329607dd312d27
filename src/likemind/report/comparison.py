"""The report of a comparison: one page, and its tables and charts as files."""

from collections.abc import Iterator

from markupsafe import Markup

from likemind.experiments.results import Results
from likemind.report import charts, placements
from likemind.report.groups import groups
from likemind.report.leaderboards import leaderboard, seeds_table
from likemind.report.page import render
from likemind.report.plots import Chart
from likemind.report.samples import samples
from likemind.report.tables import Table
from likemind.report.trials import tuning


class Report:
    """Each table and chart is made once, for the page and for its files."""

    def __init__(self, results: Results) -> None:
        rankings = results.rankings
        self.results = results
        self.standings = [charts.standings(ranking) for ranking in rankings]
        self.leaderboards = [leaderboard(ranking) for ranking in rankings]
        self.spreads = list(filter(None, (charts.spread(results, each) for each in rankings)))
        self.speeds = [charts.speed(results, ranking) for ranking in rankings]
        self.activities = list(filter(None, (charts.activity(results, each) for each in rankings)))
        self.periods = list(filter(None, (charts.over_time(results, each) for each in rankings)))
        self.seeds = seeds_table(results)
        self.samples = samples(results)
        self.placements = placements.sections(results)
        self.signals = placements.signals(results)
        self.groups = groups(results)
        self.tuning = tuning(results)

    def html(self) -> str:
        return render("comparison.html", **vars(self))

    def notebook_html(self) -> str:
        """The page in a frame, which keeps its styles apart from the notebook's."""
        frame = '<iframe srcdoc="{}" sandbox="allow-scripts" style="{}" title="Report"></iframe>'
        # In such a frame, a link to a section would load the notebook's own address.
        page = self.html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return str(Markup(frame).format(page, "width: 100%; height: 760px; border: 0"))

    def files(self) -> dict[str, str]:
        """The text of each table and chart, by its path in the report's folder."""
        files = {}
        for exhibit in _exhibits(list(vars(self).values())):
            if isinstance(exhibit, Chart):
                files[f"figures/{exhibit.key}.svg"] = exhibit.svg
            else:
                files |= {f"tables/{name}": text for name, text in exhibit.exports().items()}
        return files


def _exhibits(part: object) -> Iterator[Chart | Table]:
    if isinstance(part, Chart | Table):
        yield part
    elif isinstance(part, list | tuple):
        for inner in part:
            yield from _exhibits(inner)
