"""A table that is written in a random dialect is read back as it was."""

import csv
import gzip
import io
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import likemind as lm

ODD_IDS = [
    "007",
    "7",
    "a,b",
    "x;y",
    'say "hi"',
    "two words",
    "Café",
    "9007199254740993",
    "a|b",
    "1e5",
]
TIME_FORMS = [
    lambda time: str(int(time.timestamp())),
    lambda time: str(int(time.timestamp()) * 1000),
    lambda time: time.isoformat(),
    lambda time: time.astimezone(timezone(timedelta(hours=-5, minutes=-30))).isoformat(),
    lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    lambda time: f"{time:%d.%m.%Y %H:%M:%S}",
    lambda time: f"{time:%b %d, %Y %I:%M:%S %p}",
]
HEADERS = [
    None,
    ["user", "item", "rating", "time"],
    ["userId", "movieId", "rating", "timestamp"],
    [" Customer ID", "SKU ", "STARS", "Created At"],
]

tables = st.lists(
    st.tuples(
        st.integers(1, 9999).map(str) | st.integers(1, 99).map("u{}".format),
        st.sampled_from(ODD_IDS) | st.integers(1, 99).map(str),
        st.integers(0, 10).map(lambda halves: halves / 2),
        st.integers(10**9, 17 * 10**8).map(lambda seconds: datetime.fromtimestamp(seconds, UTC)),
    ),
    min_size=1,
    max_size=12,
    unique_by=lambda row: row[:2],
)


@settings(max_examples=150)
@given(table=tables, random=st.randoms(use_true_random=False))
def test_round_trip(table, random):
    separator = random.choice([",", ";", "\t", "|", "::"])
    header, spell_time = random.choice(HEADERS), random.choice(TIME_FORMS)
    mark, ending = random.choice(".,"), random.choice(["\n", "\r\n", "\r"])
    cells = [
        [user, item, f"{rating:g}".replace(".", mark), spell_time(time)]
        for user, item, rating, time in table
    ]
    if header:
        order = random.sample(range(4), 4)
        cells = [[row[place] for place in order] for row in [header, *cells]]
    cells.insert(random.randint(1, len(cells)), [])
    if random.random() < 0.3:
        cells[:0] = [["Monthly export"], []]
    text = io.StringIO()
    if separator == "::":
        text.writelines("::".join(row) + ending for row in cells)
    else:
        quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(
            cells
        )
    whole = text.getvalue() if random.random() < 0.7 else text.getvalue().rstrip()
    content = whole.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export")
        path.write_bytes(gzip.compress(content) if random.random() < 0.2 else content)
        assert sorted(lm.load(path).to_frame().rows()) == sorted(table), whole
