"""`likemind.load`: a dataset from wherever it is kept."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from likemind.data.dataset import Dataset
from likemind.support.files import PathLike

_ROLES = {"userid": "user", "household_id": "user", "itemid": "item", "product_id": "item"}
_ROLES |= {"transaction_timestamp": "time", "basket_id": "basket"}
_COLUMNS = ["user", "item", "rating", "time"]


def load(source: PathLike, **options: Any) -> Dataset:
    """Read a folder of MovieLens, DePaulMovie or Complete Journey, or a plain CSV file."""
    path = Path(source)
    if str(source).partition(":")[0] == "demo" and not path.exists():
        demo: Dataset = import_module("likemind.data.demo").load_demo(str(source))
        return demo
    users = items = None
    if (path / "u.data").exists():
        rows = _split(path / "u.data", "\t", _COLUMNS).with_columns(
            fold=pl.int_range(pl.len()) // 20_000 + 1
        )
        genres = _split(path / "u.genre", "|", ["genre"])["genre"].to_list()
        users = _split(path / "u.user", "|", ["user", "age", "gender", "occupation", "zip"])
        items = _split(path / "u.item", "|", ["item", "title", "a", "b", "c", *genres]).select(
            "item",
            "title",
            genres=pl.concat_list(
                pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in genres
            ).list.drop_nulls(),
        )
    elif ratings := sorted(path.glob("ratings.dat*")):
        rows = _split(ratings[0], "::", _COLUMNS)
        if (path / "users.dat").exists():
            users = _split(path / "users.dat", "::", ["user", "gender", "age", "occupation", "zip"])
            items = _split(path / "movies.dat", "::", ["item", "title", "genres"])
            items = items.with_columns(pl.col("genres").str.split("|"))
    elif (path / "transactions.parquet").exists():
        rows, users, items = (
            pl.read_parquet(path / f"{name}.parquet").rename(_ROLES, strict=False)
            for name in ("transactions", "demographics", "products")
        )
    else:
        file = path / "ratings.txt" if path.is_dir() else path
        rows = pl.read_csv(file, infer_schema=False, null_values="NA").rename(_ROLES, strict=False)
        if path.is_dir():
            options["context"] = options.get("context") or rows.columns[3:]
    category = None if items is None else "department"
    if items is not None and users is not None and "genres" in items.columns:
        year = pl.col("title").str.extract(r"\((\d{4})\)").cast(pl.Int64)
        items, category = items.with_columns(year=year), "genres"
        users = users.with_columns(pl.col("age").cast(pl.Int64))
    options["users"], options["items"] = users, items
    data = Dataset(rows, **options)
    return Dataset.of(data, name=path.name, items=replace(data.items, category_column=category))


def _split(path: Path, separator: str, names: list[str]) -> pl.DataFrame:
    import gzip

    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    text = content.decode("latin-1").strip().replace(separator, "\t").encode()
    table = pl.read_csv(text, separator="\t", has_header=False, infer_schema=False, quote_char=None)
    return table.select(pl.nth(at).alias(name) for at, name in enumerate(names[: table.width]))
