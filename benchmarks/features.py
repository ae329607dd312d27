"""Times sequences, placements, rules and the newer splits on generated shops of several shapes.

python -m benchmarks.features [--shapes NAME...] [--parts PART...] [--scale FACTOR]

It prints a Markdown table of CPU-milliseconds, summed over threads, so a busy machine changes
them little. "One" is the mean of a few requests, after a first. Run it at two scales to see the
growth. The shape million-items and the part ranker run only when they are named.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from http.client import HTTPConnection
from pathlib import Path

import polars as pl

import likemind as lm
from benchmarks.breadth import attribute_tables
from benchmarks.placements import request_for, rules_for, shop_service
from benchmarks.routes import milliseconds
from likemind.evaluation import trec
from likemind.evaluation.protocol import choose_protocol
from likemind.placements import NAMES

# Rows, users and items.
SHAPES = {
    "many-users": (300_000, 50_000, 1000),
    "many-items": (300_000, 5000, 100_000),
    "long-histories": (300_000, 100, 5000),
    "short-sessions": (200_000, 80_000, 5000),
    "million-items": (1_500_000, 50_000, 1_000_000),
}
SPLITS = ("last:validation=true", "sessions", "rolling")
BATCH, MANY_RULES, VARIANTS = 1000, 300, 8
COMMANDS = {
    "`--placement cart`": "recommend model --placement cart --history {item}",
    f"all lists, {MANY_RULES} rules": "recommend model --placement for-you --placements rules.toml "
    "--out lists.parquet",
    "`--audience-of`": "recommend model --audience-of {item}",
}


def shop(rows, users, items):
    """The demo shop sells few of very many items, so its products are split into variants."""
    variants = VARIANTS if items > rows / 10 else 1
    data = lm.load(f"demo:rows={int(rows)},users={int(users)},items={int(items / variants)},seed=7")
    if variants == 1:
        return data
    rows, (users, products) = data.to_frame(), attribute_tables(data)
    sizes = pl.DataFrame({"size": range(round(items / len(products)))})
    sold = sizes["size"].sample(len(rows), with_replacement=True, seed=0)
    variant = pl.format("{}-{}", "item", "size").alias("item")
    catalogue = products.join(sizes, how="cross").with_columns(variant)
    return lm.Dataset(rows.with_columns(sold).with_columns(variant).drop("size"), users, catalogue)


def cpu(action, *arguments, **options):
    """Of this process, and of the commands that it waits for."""
    before = time.process_time() + sum(os.times()[2:4])
    action(*arguments, **options)
    return (time.process_time() + sum(os.times()[2:4]) - before) * 1000


def requests(name, data, count):
    """Arguments of `recommend`, each for another user and other products."""
    draw = random.Random(0)
    for _ in range(count):
        items = data.items.ids.gather([int(draw.choice(data.rows.item)) for _ in range(24)])
        given = {"cart": {"history": items[:3]}, "rerank": {"among": items}}
        given |= {"similar": {"item": items[0]}, "bought-together": {"item": items[0]}}
        yield {"users": draw.choice(data.users.ids), "placement": name, **given.get(name, {})}


def one(model, name, **options):
    times = [cpu(model.recommend, **each, **options) for each in requests(name, model.data, 6)]
    return sum(times[1:]) / 5


def sequences(model):
    data = model.data
    yield "`next-item`: fit", cpu(lm.model("next-item").fit, data)
    yield "`next-item`: all lists", cpu(model.recommend)
    frame = data.to_frame().select("user", "item", "time")
    yield "`history=` a frame of all rows", cpu(model.recommend, history=frame)
    yield "`audience`", cpu(model.audience, data.items.ids[int(data.popular_order[5])])


def ranker(model):
    ranker = lm.model("ranker")
    yield "`ranker`: fit", cpu(ranker.fit, model.data)
    yield f"`ranker`: {BATCH:,} lists", cpu(ranker.recommend, model.data.users.ids[:BATCH])
    yield "`ranker`: one `for-you`, 5 rules", one(ranker, "for-you", rules=rules_for(model.data, 5))


def placements(model):
    yield "placements: fit", cpu(model.placement().fit)
    yield "placements: index", cpu(model.placement().prepare)
    for name in NAMES:
        yield f"one `{name}`", one(model, name)
    users = model.data.users.ids[:BATCH]
    for name in ("for-you", "buy-again", "cart"):
        request = next(requests(name, model.data, 1)) | {"users": users}
        if name == "cart":
            request["history"] = pl.DataFrame({"user": users}).join(
                request["history"].to_frame("item"), how="cross"
            )
        yield f"up to {BATCH:,} lists of `{name}`", cpu(model.recommend, **request)


def rules(model):
    many, users = rules_for(model.data, MANY_RULES), model.data.users.ids[:BATCH]
    yield f"{MANY_RULES} rules: first list", cpu(model.recommend, users[0], rules=many)
    yield f"{MANY_RULES} rules: one `for-you`", one(model, "for-you", rules=many)
    ids = model.data.items.ids.gather(model.data.popular_order[:MANY_RULES])
    paged = [f"pin {ids[n - 1]} if item = {item}" for n, item in enumerate(ids)]
    paged.append("boost category = this.category")
    yield f"{MANY_RULES} rules with `if`: one `cart`", one(model, "cart", rules=paged)
    yield f"{MANY_RULES} rules: up to {BATCH:,} lists", cpu(model.recommend, users, rules=many)


def evaluation(model):
    def tests(split):
        return [fold.list_test for fold in choose_protocol(data, split).folds(data)]

    def export():
        tables = trec.list_table("model", lists, fold), trec.truth_table(fold)
        for name, text in trec.trec_files(*tables):
            Path(name).write_text(text)

    data = model.data
    for split in SPLITS:
        yield f"split `{split}`", cpu(tests, split)
    fold = choose_protocol(data, "last").fold(data)
    lists = lm.Popular().fit(fold.train).placement().lists(fold.list_test.queries, 20).items
    yield "TREC: export", cpu(export)
    yield "TREC: read a run", cpu(trec.run_items, Path("1-model.run"), fold, 20)


def commands(model):
    model.save("model")
    Path("rules.toml").write_text(f"all = {rules_for(model.data, MANY_RULES)!r}")
    item = model.data.items.ids[int(model.data.popular_order[5])]
    for name, line in COMMANDS.items():
        command = [sys.executable, "-m", "likemind", *line.format(item=item).split()]
        yield f"command: {name}", cpu(subprocess.run, command, capture_output=True, check=True)


def http(model):
    data, draw = model.data, random.Random(0)
    with shop_service(model) as (port, server):
        connection = HTTPConnection("127.0.0.1", port)
        put = "PUT", "/placements/all", {"rules": rules_for(data, MANY_RULES)}
        milliseconds(connection, [put])
        for name in ("for-you", "similar", "cart"):
            first, *others = (request_for(name, data, draw) for _ in range(101))
            milliseconds(connection, [first])
            before = sum(server.cpu_times()[:2])
            milliseconds(connection, others)
            each = (sum(server.cpu_times()[:2]) - before) * 1000 / len(others)
            yield f"HTTP, {MANY_RULES} rules: one `{name}`", each


IN_PROCESS = sequences, ranker, placements, rules, evaluation
PARTS = {part.__name__: part for part in (*IN_PROCESS, commands, http)}


def measure(data, parts):
    model = lm.model("next-item").fit(data)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return {name: value for part in parts for name, value in part(model)}


def main(options):
    os.environ["LIKEMIND_QUIET"] = "1"
    parts, columns = [PARTS[name] for name in options.parts], {}
    measure(shop(10_000, 300, 500), [part for part in parts if part in IN_PROCESS])  # to compile
    for shape in options.shapes:
        data = shop(*(size * options.scale for size in SHAPES[shape]))
        print(f"{shape}: {data}", file=sys.stderr)
        columns[shape] = measure(data, parts)
    print(f"| CPU-milliseconds | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in columns[shape]:
        values = (column[name] for column in columns.values())
        print(f"| {name} | {' | '.join(f'{each:,.{int(each < 10)}f}' for each in values)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES)[:-1])
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=[name for name in PARTS if name != "ranker"]
    )
    parser.add_argument("--scale", type=float, default=1)
    main(parser.parse_args())
