"""likemind beside its peers: speed, quality and peak memory on each job, as a Markdown table.

python -m benchmarks.compare [JOB...] [--size SIZE]... [--only TOOL]... [--limit SECONDS]
"""

import argparse
import math
import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.jobs import grid, http, models, part
from benchmarks.jobs.outcome import Outcome

NAMES = {name.lower(): name for name in ("Cornac", "LensKit", "myFM", "Surprise", "Weka")}


class Job(NamedTuple):
    name: str
    size: str
    enough: float  # a peer may be stopped once it has taken this many times as long
    peers: tuple[str, ...]
    measure: Callable[[str, str, int], Outcome]


def model_job(name: str, size: str, enough: float, *peers: str) -> Job:
    return Job(name, size, enough, peers, partial(models.measure, name))


# The larger size leaves out the peers that were far behind at the smaller, or cannot fit.
JOBS = (
    model_job("user-knn", "1m", 30, "cornac", "lenskit", "surprise"),
    model_job("item-knn", "1m", 30, "cornac", "lenskit", "surprise"),
    model_job("item-knn-lists", "1m", 2.5, "similaripy", "implicit", "irspack", "lenskit"),
    model_job("ials", "1m", 2, "irspack", "implicit", "lenskit"),
    model_job("ease", "1m", 5, "irspack", "lenskit"),
    model_job("rp3beta", "1m", 2, "irspack"),
    model_job("slim", "1m", 2, "irspack"),
    model_job("bpr", "1m", 2, "implicit"),
    model_job("mf", "1m", 4, "cornac", "surprise", "lenskit"),
    model_job("bayesian-fm", "1m", 3, "myfm"),
    Job("http", "1m", 2, ("cornac",), http.measure),
    Job("grid", "100k", 30, ("surprise",), grid.measure),
    Job("part", "10k", 10, ("weka",), part.measure),
    model_job("item-knn-lists", "60k-items", 4, "similaripy", "implicit"),
    model_job("item-knn-lists", "10m", 2, "similaripy", "implicit", "irspack"),
    model_job("ials", "10m", 2, "irspack", "implicit"),
    model_job("ease", "10m", 5, "irspack"),
    model_job("rp3beta", "10m", 2, "irspack"),
    model_job("slim", "10m", 2, "irspack"),
    model_job("bpr", "10m", 2, "implicit"),
    model_job("mf", "10m", 4, "cornac", "lenskit"),
    model_job("bayesian-fm", "10m", 3, "myfm"),
    Job("http", "10m", 2, ("cornac",), http.measure),
    model_job("item-knn", "10m", 30, "cornac", "lenskit"),
    model_job("user-knn", "10m", 10, "lenskit"),
)


def cell(outcome: Outcome) -> str:
    if not outcome.finished:
        return f"stopped after {outcome.seconds:,.0f} s"
    decimals = max(2 - math.floor(math.log10(outcome.seconds)), 0)
    speed = outcome.speed or f"{outcome.seconds:,.{decimals}f} s"
    return f"{speed}, {outcome.quality}, {outcome.peak_bytes / 1e9:.1f} GB"


def run(job: Job, tools: list[str], limit: int) -> dict[str, Outcome]:
    outcomes = {}
    for tool in tools:
        outcomes[tool] = job.measure(tool, job.size, limit)
        print(f"{job.name} at {job.size}, {tool}: {cell(outcomes[tool])}", file=sys.stderr)
        if tool == "likemind":
            limit = max(limit, math.ceil(1.1 * job.enough * outcomes[tool].seconds))
        elif outcomes[tool].finished:  # a peer that is far behind another need not finish
            limit = min(limit, math.ceil(1.5 * outcomes[tool].seconds) + 5)
    return outcomes


def row(job: Job, outcomes: dict[str, Outcome]) -> str:
    ours = outcomes.get("likemind")
    peers = sorted((each, tool) for tool, each in outcomes.items() if tool != "likemind")
    fastest, *others = [f"{NAMES.get(tool, tool)} {cell(each)}" for each, tool in peers] or [""]
    verdict = ""
    if ours and peers:
        ratio = (best := peers[0][0]).seconds / ours.seconds
        verdict = f"{'' if best.finished else 'over '}{ratio:.1f}x"
    cells = [f"`{job.name}`", job.size.upper(), cell(ours) if ours else "", fastest, verdict]
    return f"| {' | '.join(cells)} | {'; '.join(others)} |"


def main() -> None:
    names = list(dict.fromkeys(job.name for job in JOBS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(names))
    parser.add_argument("--size", action="append", choices=sorted({job.size for job in JOBS}))
    parser.add_argument("--only", action="append", metavar="TOOL", help="run just these tools")
    parser.add_argument("--limit", type=int, default=600, help="seconds before a fit is stopped")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(names):
        parser.error(f"no job is called {', '.join(unknown)}")
    wanted = options.jobs or names
    jobs = [job for job in JOBS if job.name in wanted and job.size in (options.size or [job.size])]
    for name, found in (("http", shutil.which("wrk")), ("part", part.WEKA.exists())):
        if not found and any(job.name == name for job in jobs):
            parser.error(f"the job {name} needs a program: apt-get install wrk weka")
    print("| Job | Rows | likemind | Fastest peer | Ratio | Other peers |")
    print("|---|---|---|---|--:|---|", flush=True)
    for job in jobs:
        tools = [tool for tool in ("likemind", *job.peers) if tool in (options.only or [tool])]
        print(row(job, run(job, tools, options.limit)), flush=True)


if __name__ == "__main__":
    main()
