"""The many names that logs give to the same few kinds of event."""

from collections.abc import Mapping, Sequence

from likemind._core.errors import unknown_name
from likemind._core.words import name_key
from likemind.data.implicit import DEFAULT_WEIGHTS

_SPELLINGS = {
    "view": "views viewed pv pageview pageviews viewitem itemview viewproduct productview "
    "productviewed viewedproduct detail detailview detailpageview viewcontent visit browse",
    "click": "clicks clicked clk productclick productclicked selectitem itemclick tap",
    "zoom": "zoomed",
    "print": "printed",
    "save": "saved saves fav favorite favourite favorited favourited bookmark bookmarked wishlist "
    "addtowishlist productaddedtowishlist",
    "cart": "carts addtocart addedtocart addcart cartadd addtobasket basket addtobag productadded",
    "rating": "ratings rate rated",
    "purchase": "purchases purchased buy buys bought order orders ordered transaction transactions "
    "sale sales sold ordercompleted purchasecomplete",
    "remove": "removed removefromcart removedfromcart cartremove removefrombasket productremoved",
    "return": "returns returned refund refunds refunded orderrefunded",
}
_TYPES = {word: name for name, words in _SPELLINGS.items() for word in (name, *words.split())}
NEGATIVE_TYPES = tuple(name for name, weight in DEFAULT_WEIGHTS.items() if weight < 0)


def event_type(name: str) -> str:
    """Our name for this type of event. An unknown type keeps its own, in lower case."""
    return _TYPES.get(name_key(name), name.strip().lower())


def is_known_type(name: str) -> bool:
    return name_key(name) in _TYPES


def typed_weights(given: Mapping[str, float], types: Sequence[str]) -> dict[str, float]:
    """Weights under our names for their types, each of which must be usual or in the data."""
    for name in given:
        if not is_known_type(name) and event_type(name) not in types:
            raise unknown_name("event type", name, sorted({*types, *DEFAULT_WEIGHTS}))
    return {event_type(name): float(weight) for name, weight in given.items()}
