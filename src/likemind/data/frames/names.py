"""The usual names of columns, and how strongly each points to a role."""

import re
from functools import cache, lru_cache

from likemind._core.words import name_key, name_words, spaced

USER_NOUNS = spaced(
    "user customer client household member visitor shopper buyer reviewer cust usr consumer "
    "subscriber listener reader kunde kunden cliente usuario utilisateur"
)
ITEM_NOUNS = spaced(
    "item product movie film book song track article stock place business restaurant game video "
    "anime recipe prod goods joke hotel course listing artikel produkt produit producto"
)
_LESSER_USER_NOUNS = "account person profile player viewer student guest contact rater patron"
_LESSER_ITEM_NOUNS = (
    "artist album variant content app show series episode news post story venue poi offer "
    "material part document job beer wine"
)
_BASKET_NOUNS = "basket order invoice transaction receipt cart purchase ticket bill bestell"
_ID_ENDINGS = "id ids no nr num number nummer key code uuid guid ref idx index hash identifier"
_OCCASIONS = (
    "event order invoice transaction purchase review rating rated interaction click view sale "
    "action activity visit occurred ordered purchased reviewed viewed watched played bestell"
)
_COUNTS = (
    "count counts cnt plays playcount listens listencount clicks clickcount views viewcount "
    "purchases purchasecount frequency freq times visits clicked purchased bought liked watched "
    "isclick click like hours minutes playtime hoursplayed playtimeforever"
)
_OTHER_DATES = frozenset(
    spaced(
        "birth dob born release released signup sign ship shipped shipping delivery delivered due "
        "expiry expires first last account join joined registration registered launch publish "
        "published publication cancelled return refund dwell watch play load lead run"
    )
)
_PERSONAL = re.compile(
    r"e ?mail|phone|address|street|stra(ß|ss)e|billing|passw|passport|(vor|nach)name|whats ?app"
    r"|(first|last|sur|full|user|nick|nice|middle|given|family|display|profile|\b[fl]) ?name"
    r"|(customer|client|buyer|reviewer|contact|recipient|shipping|ship) ?name"
    r"|birth ?(day|date)|date of birth|tax ?(id|vat|number)|\b(ship|bill) to\b|activation key"
    r"|\b(mobile|cell|tel|telefon|fax|addr|line ?[12]|company|payment|card|last ?4|cc|iban|bic|vat"
    r"|ssn|ip|dob|notes?|comments?|message|token|user (login|pass))\d?\b"
    r"|\b(nombre|apellidos?|pr[eé]nom)\b|^(customer|client|buyer|recipient|contact|nom)$"
)


def _each(nouns: list[str] | str, endings: str) -> str:
    """Every noun joined to every ending, as in "userid userkey clientid clientkey"."""
    nouns = nouns.split() if isinstance(nouns, str) else nouns
    return " ".join(noun + ending for noun in nouns for ending in endings.split())


def _ids(nouns: list[str] | str) -> str:
    nouns = nouns.split() if isinstance(nouns, str) else nouns
    return f"{_each(nouns, _ID_ENDINGS)} {_each('id', ' '.join(nouns))}"


# For each role, names from the most telling to the least. Two in one line are a tie.
_RANKED = {
    "user": [
        "user",
        f"{_ids(USER_NOUNS)} uid",
        f"{' '.join(USER_NOUNS)} {_each(USER_NOUNS, 's')}",
        f"{_ids(_LESSER_USER_NOUNS)} customeruniqueid",
        f"{_LESSER_USER_NOUNS} email emailaddress billingemail {_each(USER_NOUNS, 'email')}",
        f"{_each(USER_NOUNS, 'name')} login profilename",
        "userpseudoid fullvisitorid anonymousid distinctid cookieid",
        "sessionid session usersession deviceid",
    ],
    "item": [
        "item",
        f"{_ids(ITEM_NOUNS)} iid itemsid productsid",
        f"sku asin isbn {_ids('sku')} {_each('product item lineitem', 'sku')}",
        " ".join(f"{noun} {noun}s" for noun in ITEM_NOUNS if noun != "stock"),
        f"{_ids(_LESSER_ITEM_NOUNS)} parentasin isbn13 ean upc gtin barcode variantsku pid",
        f"{_each(ITEM_NOUNS, 'name title description')} lineitemname",
        f"artist artistname album title {_ids('page')}",
    ],
    "rating": [
        "rating",
        "ratings stars starrating overall userrating ratingvalue reviewrating reviewscore "
        "overallrating reviewoverall bookrating myrating bewertung sterne calificacion",
        "score userscore myscore star",
    ],
    "time": [
        "time",
        "timestamp",
        "datetime unixreviewtime",
        _each(_OCCASIONS, "timestamp time datetime ts at utc"),
        "ts tstamp epoch unixtime unixtimestamp timestampms timestamputc zeitstempel zeitpunkt",
        _each(_OCCASIONS, "date dt on datum"),
        "date datum fecha tdat dt",
        f"{_each('created creation', 'at on date time timestamp utc')} created datecreated",
        "day when",
    ],
    "event": [
        "event",
        "eventtype eventname",
        "action actiontype behavior behaviour behaviortype behaviourtype interactiontype "
        "activitytype feedbacktype",
    ],
    "quantity": [
        "quantity",
        "qty units menge anzahl cantidad quantite quantité lineitemquantity itemquantity "
        "productquantity quantityordered orderquantity orderqty qtyordered unitssold quantitysold",
        _COUNTS,
    ],
    "basket": [
        "basket",
        _each("basket order", "id"),
        _ids(_BASKET_NOUNS),
        "order invoice transaction receipt",
    ],
    "session": ["session", "sessionid usersession visitid gasessionid"],
    "price": [
        "price",
        "unitprice priceperunit priceeach pricepaid preis einzelpreis stückpreis prix precio",
        _each("item product lineitem variant sale sales selling purchase itemunit", "price"),
        "regularprice retailprice listprice",
    ],
    "fold": ["fold"],
    "title": [
        "title",
        f"{_each(ITEM_NOUNS, 'title')} titel",
        f"{_each(ITEM_NOUNS, 'name')} lineitemname",
        "name bezeichnung",
        f"description {_each('product item', 'description desc')}",
    ],
    "category": [
        "category",
        "categories genre genres kategorie",
        "department dept departmentname",
        f"{_each('product item main', 'category group categoryname')} categoryname categorycode",
        "class producttype cuisine section aisle productline",
        "categoryid departmentid genreid",
    ],
}
# Failing those, a name that ends so.
_ENDINGS = {
    "user": tuple(_each(USER_NOUNS, "id").split()),
    "item": (*_each(ITEM_NOUNS, "id").split(), "sku"),
    "rating": ("rating",),
    "time": ("time", "timestamp", "date", "at", "datetime", "ts"),
    "category": ("category", "cuisine", "genre"),
}
ROLES = tuple(_RANKED)
WEAKEST, _LAST_RESORT = 20, 6
_SUMMARIES = frozenset(("avg", "average", "mean", "credit", "age", "content", "seller", "imdb"))


@cache
def _ranks(role: str) -> dict[str, int]:
    tiers = reversed(list(enumerate(_RANKED[role])))
    return {name: rank for rank, names in tiers for name in names.split()}


@lru_cache(maxsize=4096)
def rank(role: str, name: str) -> float | None:
    """How well a column's name suits a role, from 0 for best, or None."""
    ranks = _ranks(role)
    if (key := name_key(name)) in ranks:
        return ranks[key]
    for part in _inner_names(name):
        if (inner := name_key(part)) in ranks:
            return ranks[inner] + WEAKEST / 2
    words = name_words(name)
    if role == "time":
        suits = bool(words) and (words[-1] in _ENDINGS[role] or words[0] in ("date", "timestamp"))
        return WEAKEST if suits and _OTHER_DATES.isdisjoint(words) else None
    suits = key.endswith(_ENDINGS.get(role, ())) and _SUMMARIES.isdisjoint(words)
    return WEAKEST if suits else None


@cache
def _every_name() -> frozenset[str]:
    return frozenset(name for role in ROLES for name in _ranks(role))


def is_usual_name(name: str) -> bool:
    return any(name_key(part) in _every_name() for part in {name, *_inner_names(name)})


def _inner_names(name: str) -> tuple[str, str]:
    """A field without its record, and a name without a unit or a remark in brackets."""
    return name.rpartition(".")[2], name.partition("(")[0]


def names_ids(role: str, name: str) -> bool:
    """Whether the name says so plainly. `title` names an item only for want of anything better."""
    return (found := rank(role, name)) is not None and not _LAST_RESORT <= found < WEAKEST / 2


def best_named(role: str, names: list[str]) -> list[str]:
    """The names that suit the role best: none, one, or several that tie."""
    ranks = {name: found for name in names if (found := rank(role, name)) is not None}
    best = min(ranks.values(), default=None)
    return [name for name, found in ranks.items() if found == best]


def is_count(name: str) -> bool:
    """Whether 0 means that nothing happened, which it does not on an order line."""
    return rank("quantity", name) not in (0, 1) and not re.search("quantit|qty", name.lower())


def is_personal(name: str) -> bool:
    """Whether a column about a user or an order holds a name, an address or payment details."""
    return bool(_PERSONAL.search(" ".join(name_words(name))))


def is_code(name: str) -> bool:
    """Whether a column of numbers names things and does not measure them."""
    words = name_words(name)
    endings = (*_ID_ENDINGS.split(), "zip", "zipcode", "postcode", "plz", "phone", "fax")
    codes = ("occupation", "sku", "isbn", "isbn13", "ean", "upc", "gtin", "barcode")
    return bool(words) and (words[-1] in endings or name_key(name) in codes)
