"""From a spec such as `demo:rows=1000000` to the demo shop's dataset."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import field_validator

from likemind._core.errors import LikemindError, unknown_name
from likemind._core.memory import require_memory
from likemind._core.pool import map_chunks
from likemind._core.settings import Settings, setting
from likemind._core.specs import format_spec, parse_spec
from likemind.data.contents import Contents
from likemind.data.dataset import Dataset
from likemind.data.demo import kernels as shop
from likemind.data.demo.catalogue import CATEGORIES, make_catalogue
from likemind.data.demo.customers import make_customers
from likemind.data.entities import Entities
from likemind.data.interactions import Interactions

_MOST_ROWS = 100_000_000
_DEFAULT_USERS = 1_000
_ROWS_PER_USER = 100
_BYTES_PER_ROW, _BYTES_PER_USER = 36, 400
_ROWS_PER_CHUNK = 250_000


class DemoSettings(Settings):
    rows: int | None = setting(None, "Rows in all; 100 for each user", ge=1, le=_MOST_ROWS)
    users: int | None = setting(None, "Customers; one for every 100 rows", ge=1, le=_MOST_ROWS)
    items: int | None = setting(
        None, "Products; twice the square root of the rows", ge=len(CATEGORIES), le=shop.MOST_ITEMS
    )
    kind: Literal["events", "ratings"] = setting(
        "events", "Views, carts, purchases and ratings; or ratings alone, one for a pair"
    )
    seed: int = setting(0, "The same seed gives the same shop", ge=0, lt=2**63)

    @field_validator("rows", "users", "items", mode="before")
    @classmethod
    def _with_suffix(cls, value: object) -> object:
        """`10M` and `70k` are numbers too."""
        if isinstance(value, str) and value[:-1].isdecimal():
            return value.lower().replace("k", "000").replace("m", "000000")
        return value

    def sizes(self) -> tuple[int, int, int]:
        """The rows, users and items, of which those not given follow from the others."""
        rows = self.rows or min((self.users or _DEFAULT_USERS) * _ROWS_PER_USER, _MOST_ROWS)
        users = self.users or max(rows // _ROWS_PER_USER, min(rows, 10))
        items = self.items or max(int(2 * rows**0.5), 4 * rows // users, len(CATEGORIES))
        items = min(items, shop.MOST_ITEMS)
        if rows < users:
            raise LikemindError(f"demo: {users:,} users need at least as many rows, not {rows:,}.")
        if self.kind == "ratings" and rows > users * items:
            raise LikemindError(
                f"demo: {users:,} users and {items:,} items make fewer than {rows:,} pairs to rate."
            )
        return rows, users, items


def load_demo(spec: str = "demo") -> Dataset:
    """The generated shop, such as `demo` or `demo:kind=ratings,rows=10M,users=70k,seed=1`."""
    settings = _settings(spec)
    rows, _, items = settings.sizes()
    customers, user_attributes = _customers(settings)
    products, item_attributes = make_catalogue(items, np.random.default_rng([settings.seed, 1]))
    only_ratings = settings.kind == "ratings"
    require_memory(rows * _BYTES_PER_ROW, f"A demo shop of {rows:,} rows", "Ask for fewer rows.")
    contents = Contents(
        rows=_simulate(settings.seed, customers, products, only_ratings),
        users=_entities("u", user_attributes),
        items=_entities("sku-", item_attributes, "title", "category"),
        context=dict(shop.CONTEXT),
        event_types=() if only_ratings else shop.EVENT_TYPES,
        declared_scale=(1.0, 5.0),
        name=f"{format_spec('demo', settings.given())} (generated)",
        generated=True,
        notes=(f"Generated from seed {settings.seed}: no customer, product or event is real.",),
    )
    return Dataset.of(contents)


def planted_interests(spec: str = "demo") -> pl.DataFrame:
    """The truth behind `load_demo(spec)`: a row of `user` and `category` for each interest.

    Args:
        spec: The demo shop, as `lm.load` takes it.

    Returns:
        A Polars table.

    Example:
        >>> planted_interests("demo:rows=2000").columns
        ['user', 'category']
    """
    interests = _customers(_settings(spec))[0].interests
    user, place = np.nonzero((interests != interests[:, :1]) | (np.arange(3) == 0))
    category = pl.Series(list(CATEGORIES)).gather(interests[user, place])
    return pl.DataFrame({"user": _ids("u", len(interests)).gather(user), "category": category})


def hidden_tastes(spec: str) -> tuple[shop.Customers, shop.Products, pl.DataFrame]:
    """What drives `load_demo(spec)`, and the products' attributes, for simulated shoppers."""
    settings = _settings(spec)
    random = np.random.default_rng([settings.seed, 1])
    return _customers(settings)[0], *make_catalogue(settings.sizes()[2], random)


def _settings(spec: str) -> DemoSettings:
    name, values = parse_spec(spec)
    if name != "demo":
        raise unknown_name("generated data set", name, ["demo"])
    return DemoSettings.parse("demo", values)


def _customers(settings: DemoSettings) -> tuple[shop.Customers, pl.DataFrame]:
    rows, users, items = settings.sizes()
    require_memory(users * _BYTES_PER_USER, f"A demo shop of {users:,} users", "Ask for fewer.")
    most_each = max(items * 6 // 10, -(-rows // users)) if settings.kind == "ratings" else rows
    return make_customers(users, rows, most_each, np.random.default_rng([settings.seed, 0]))


def _simulate(
    seed: int, customers: shop.Customers, products: shop.Products, only_ratings: bool
) -> Interactions:
    users, rows = len(customers.taste), int(customers.row_starts[-1])
    user, item = np.empty(rows, np.int32), np.empty(rows, np.int32)
    rating, time = np.empty(rows, np.float32), np.empty(rows, np.float64)
    event, basket = (np.empty(0 if only_ratings else rows, np.int32) for _ in range(2))
    context = np.empty((rows, len(shop.CONTEXT)), np.int32)
    columns = (user, item, rating, time, event, basket, context)

    def fill(start: int, stop: int) -> None:
        packed = shop.simulate(seed, customers, products, only_ratings, start, stop)
        packed.sort()
        shop.unpack(seed, customers, packed, start, stop, columns)

    chunk = min(max(_ROWS_PER_CHUNK * users // rows, 1), shop.CUSTOMERS_PER_CHUNK)
    map_chunks(fill, users, chunk, "Generating the demo shop")
    if only_ratings:
        return Interactions(user, item, rating, time, context=context)
    return Interactions(user, item, rating, time, event, basket=basket, context=context)


def _entities(
    prefix: str, attributes: pl.DataFrame, title: str | None = None, category: str | None = None
) -> Entities:
    count = len(attributes)
    return Entities(_ids(prefix, count), attributes, np.ones(count, np.bool_), title, category)


def _ids(prefix: str, count: int) -> pl.Series:
    return (prefix + pl.int_range(1, count + 1, eager=True).cast(pl.String)).rename("")
