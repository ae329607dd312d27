"""What titles and attributes say of a shop's items: which are fees, and which are variants."""

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Mask
from likemind._core.words import name_key
from likemind.data.entities import Entities

# A fee's title has one of these, and otherwise only qualifiers: "carriage clock" is a product.
_FEES = (
    "postage shipping delivery carriage freight fees? (?:sur)?charges? discounts? coupons? "
    "adjust(?:ments?)? commission vat tax(?:es)? rounding gratuity refunds? "
    "versand(?:kosten)? porto rabatt livraison frais remise env[ií]o descuento verzendkosten"
)
_FEE_CATEGORIES = "fees? (?:sur)?charges coupons?"  # a category "Discounts" holds real goods
_QUALIFIERS = (
    "and of on for de port standard express next same day first second 1st 2nd class free flat "
    "rate ground air priority overnight international domestic local home uk us eu europe online "
    "dotcom web store bank card credit paypal amazon ebay payment transaction processing service "
    "handling packing packaging insurance protection costs? extra additional order sales price "
    "manual bad debt promo promotional code staff loyalty mfg manufacturer misc items? dhl ups "
    r"fedex \d+"
)
_SIZES = r"x*[sl]|m|\dxl|small|medium|large|x-?large|(?:size|uk|us|eu) ?[\d.]+"
_COLOURS = (
    "black|white|grey|gray|red|pink|orange|yellow|green|blue|navy|purple|brown|beige|ivory|cream|"
    "silver|gold|khaki|olive|teal"
)
_OPTION = f"(?:(?:light |dark )?(?:{_COLOURS})|(?:size )?(?:{_SIZES}))"
# Options that are set off from the name, as in "Tee - Red / M" and "Tee (XL)", or a bare size.
_OPTIONS = rf"(?:(?:\s[-\u2013/|]\s|,\s*|\s*\(){_OPTION}(?:[\s/,]+{_OPTION})*\)?|\s(?:x+[sl]))+$"
_NO_PARENT = ["", "0", "0.0", "-1"]  # what exports write for a simple product
_MOST_VARIANTS = 50  # on average; a column with larger groups names types
_PARENT_COLUMNS = frozenset(
    [
        "parent",
        "parentid",
        "parentsku",
        "parentasin",
        "itemgroupid",
        "handle",
        "urlhandle",
        "productid",
        "product",
        "styleid",
        "stylecode",
        "masterid",
        "productcode",
        "variantof",
    ]
)


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


def find_fees(items: Entities) -> Mask:
    """The items whose title or category plainly names a fee or an adjustment, and no product."""
    # "Manual" alone is an adjustment, and "Service manual" a book.
    is_manual = items.titles.str.contains(r"(?i)^\s*manual\s*$").fill_null(False).to_numpy()
    fees: Mask = _name_only(items.titles, _FEES) | is_manual
    for column in items.attributes:
        if column.dtype == pl.String and "categor" in column.name.lower():
            fees = fees | _name_only(column, _FEE_CATEGORIES)
    return fees


def _name_only(texts: pl.Series, fees: str) -> Mask:
    words = texts.str.to_lowercase().str.replace_all(r"[\W_]+", " ").str.strip_chars() + " "
    fee, other = _any_of(fees), _any_of(f"{_FEES} {_QUALIFIERS}")
    return words.str.contains(f"^(?:{other} )*{fee} (?:{other} )*$").fill_null(False).to_numpy()


def find_variants(items: Entities) -> tuple[Codes, Codes]:
    """For each item, the first with the same product, and the first of the same kind.

    A product is told by a parent's id, or else by the title without its size and colour. Where
    most titles are shared, as "Soft drinks" is, they name a kind and no product.
    """
    own = np.arange(len(items), dtype=np.int32)
    for column in items.attributes:
        if name_key(column.name) in _PARENT_COLUMNS and not column.dtype.is_nested():
            parents = column.cast(pl.String).str.strip_chars().replace(_NO_PARENT, None)
            if parents.count() and parents.n_unique() >= parents.count() / _MOST_VARIANTS:
                return (firsts := _first_alike(parents)), firsts
    if items.title_column is None:
        return own, own
    titles = items.attributes[items.title_column].cast(pl.String).str.to_lowercase()
    names = titles.str.strip_chars().str.replace(_OPTIONS, "").str.replace_all(r"\s+", " ")
    kinds = _first_alike(names.replace("", None))
    return (own if titles.n_unique() < titles.count() / 10 else kinds), kinds


def find_categories(items: Entities) -> Codes | None:
    """For each item, the first of its category, or of its first tag."""
    if items.category_column is None:
        return None
    column = items.attributes[items.category_column]
    return _first_alike(column.list.first() if column.dtype == pl.List else column)


def _first_alike(values: pl.Series) -> Codes:
    table = values.to_frame("value").with_row_index("row")
    first = pl.when(pl.col("value").is_null()).then("row").otherwise(pl.min("row").over("value"))
    return table.select(first.cast(pl.Int32)).to_series().to_numpy(writable=True)
