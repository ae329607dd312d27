"""The log of lists, and the traffic that live tests need.

python -m benchmarks.live results [LISTS]   # results over 10M logged lists
python -m benchmarks.live log [SECONDS]     # CPU for each list, memory and retention
python -m benchmarks.live traffic           # users that A/B and interleaving each need
"""

import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np
import psutil

from likemind.service.online import experiments, results, statistics
from likemind.service.online.assignment import hashed, team_draft
from likemind.service.online.attribution import TICKS
from likemind.service.online.experiments import Definition, now
from likemind.service.online.log import ListLog
from likemind.service.online.rollups import DAY
from likemind.store.schema import Event
from likemind.store.store import EventStore

ITEMS = [f"sku-{n}" for n in range(100, 110)]


@contextmanager
def logging(days):
    with tempfile.TemporaryDirectory() as folder, EventStore(f"{folder}/store.db") as store:
        log = ListLog(store.database, days, min(24, days * 24), sys.exit)
        log.write()
        yield store, log


def drain(log):
    while log.write():
        pass


def scalar(store, query):
    with store.database.connected() as connection:
        return connection.exec_driver_sql(query).scalar()


def time_results(lists=10_000_000):
    """Each user's first list, and the orders, go through the log. SQL copies 19 more for each."""
    random, users = np.random.default_rng(0), lists // 20
    with logging(30) as (store, log):
        definition = Definition(variants={"a": "live", "b": "live"}, goal="revenue")
        experiments.start(store.database, None, "t", definition)
        log.serving = [each.key for each in experiments.in_service(store.database)]
        for start in range(0, users, 5000):
            batch, position = [f"u{n:08}" for n in range(start, start + 5000)], store.position()
            for user in batch:
                source = "for-you", "1", "t", "ab"[hashed("t", user, [1, 1])]
                log.add(user, position, source, ITEMS)
            orders = zip(batch[::10], random.lognormal(3, 1.5, 500).round(2).tolist(), strict=True)
            store.append(
                [[Event(u, u, ITEMS[0], "purchase", time=now(), price=p) for u, p in orders]]
            )
            drain(log)
        with store.database.writing() as connection:
            connection.exec_driver_sql("CREATE TEMP TABLE seed AS SELECT * FROM likemind_lists")
            for day in range(1, 20):
                connection.exec_driver_sql(
                    f"INSERT INTO likemind_lists SELECT id - {day * DAY * TICKS}, user_id,"
                    " position, placement, release, experiment, variant, items, teams FROM seed"
                )
        started = time.perf_counter()
        [result] = results.results(store.database, "t")
        results.attribution(store.database, 30)
        seconds = time.perf_counter() - started
        logged = scalar(store, "SELECT count(*) FROM likemind_lists")
        print(
            f"Results with {logged:,} lists of {users:,} users: {seconds:.3f} s. {result.verdict}"
        )


def time_log(seconds=60):
    """5,000 lists each half second, which are kept for a sixth of the run."""
    kept, process = seconds / 6, psutil.Process()
    with logging(kept / 86_400) as (store, log):
        adding = writing = count = 0
        for step in range(1, 2 * seconds + 1):
            users = [f"u{n * 7919 % 100_003}" for n in range(count, count + 5000)]
            wall, first = time.monotonic(), time.process_time()
            for user in users:
                log.add(user, 0, ("for-you", "1", "", ""), ITEMS)
            second = time.process_time()
            drain(log)
            adding, writing = adding + second - first, writing + time.process_time() - second
            count += len(users)
            if step % (seconds // 3) == 0:
                size = sum(each.stat().st_size for each in store.database.path.parent.iterdir())
                age = (now() - scalar(store, "SELECT min(id) FROM likemind_lists") // TICKS) / 1e6
                print(
                    f"{count:>9,} lists: {process.memory_info().rss / 1e6:.0f} MB in memory, "
                    f"{size / 1e6:.0f} MB on disk, "
                    f"the oldest is {age:.1f} s old of {kept:.0f} s"
                )
            time.sleep(max(0, wall + 0.5 - time.monotonic()))
        print(f"CPU for a list: {adding / count * 1e6:.1f} us in the request,", end=" ")
        print(f"{writing / count * 1e6:.1f} us in the writer")


def traffic(people=40_000, visits=3):
    """Two rankers see each generated user's true tastes through more and less noise."""
    random, looks = np.random.default_rng(0), 0.85 ** np.arange(10)
    taste, noise = random.normal(size=(2, people, 60))
    appeal = random.gamma(1, 0.06, (people, 1)) / (1 + np.exp(1 - 1.5 * taste))
    for better in (1.3, 1.05):
        split, votes = np.zeros((2, people)), np.zeros(people)
        for visit in range(visits):
            errors = 0.8 * noise + 0.6 * random.normal(size=(2, people, 60))
            tops = np.argsort(-taste - errors * np.array([1.6, better])[:, None, None])[..., :10]
            split += [(np.take_along_axis(appeal, top, 1) * looks).sum(1) for top in tops]
            drafts = [
                list(team_draft(*pair, f"{visit} {user}").items())[:10]
                for user, pair in enumerate(zip(*tops.tolist(), strict=True))
            ]
            shown = np.array([[item for item, _ in each] for each in drafts])
            sides = np.array([["0-1".index(team) - 1 for _, team in each] for each in drafts])
            chances = np.take_along_axis(appeal, shown, 1) * looks
            votes = votes + (random.poisson(chances, (10, people, 10)) * sides).sum(-1)
        clicks = np.minimum(random.poisson(split, (10, 2, people)), 14)
        chances = [np.bincount(clicks[:, n].ravel(), minlength=15) / votes.size for n in (0, 1)]
        sizes = np.unique(np.geomspace(50, 200_000, 150).astype(int))
        steps = np.diff(sizes, prepend=0)
        users = random.multinomial(steps[:, None], chances, (500, len(steps), 2)).cumsum(1)
        by_split = statistics.compare(np.arange(15.0), np.zeros(15), users * 1.0).beats[..., 1, 0]
        shares = [(votes < 0).mean(), (votes > 0).mean(), (votes == 0).mean()]
        cast = random.multinomial(2 * steps, shares, (500, len(steps))).cumsum(1)[..., :2]
        by_votes = statistics.preference_shown(cast) & (cast[..., 1] > cast[..., 0])
        print(
            f"{split[0].mean():.2f} clicks a user, lift {split[1].mean() / split[0].mean() - 1:.1%}"
        )
        for name, found in (("A/B", by_split), ("interleaving", by_votes)):
            needed = np.where(found.any(1), 2 * sizes[found.argmax(1)], np.inf)
            half, most = np.quantile(needed, [0.5, 0.8], method="higher")
            print(f"  {name}: half of 500 tests end by {half:,.0f} users, 80% by {most:,.0f}")


if __name__ == "__main__":
    part = {"results": time_results, "log": time_log, "traffic": traffic}[sys.argv[1]]
    part(*map(int, sys.argv[2:]))
