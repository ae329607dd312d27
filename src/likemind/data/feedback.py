"""What each event says about an item: interest, rejection, undoing, or mere exposure.

A pair's events are read in order. A rejection, or the return of all that was bought, cancels the
pair's interest until a later purchase or like. A removal from the cart cancels only the cart.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Floats, Indices, Mask
from likemind._core.compiler import kernel
from likemind._core.errors import unknown_name
from likemind._core.words import name_key


class Kind(IntEnum):
    """The kinds below `EXPOSURE` show interest."""

    BROWSE = 0
    CART = 1
    LIKE = 2
    PURCHASE = 3
    EXPOSURE = 4
    REMOVE = 5
    RETURN = 6
    REJECTION = 7


# Each built-in type: its kind, its weight, and how logs spell it.
_TYPES = {
    "view": (Kind.BROWSE, 1.0, "views viewed pv pageview pageviews viewitem itemview viewproduct "
             "productview productviewed viewedproduct detail detailview detailpageview "
             "viewcontent visit browse"),
    "click": (Kind.BROWSE, 1.0, "clicks clicked clk productclick productclicked selectitem "
              "itemclick tap"),
    "zoom": (Kind.BROWSE, 1.5, "zoomed"),
    "print": (Kind.BROWSE, 2.0, "printed"),
    "save": (Kind.BROWSE, 2.5, "saved saves fav favorite favourite favorited favourited bookmark "
             "bookmarked wishlist addtowishlist productaddedtowishlist"),
    "cart": (Kind.CART, 3.0, "carts addtocart addedtocart addcart cartadd addtobasket basket "
             "addtobag productadded"),
    "like": (Kind.LIKE, 3.0, "likes liked thumbsup thumbup upvote upvoted"),
    "rating": (Kind.LIKE, 3.0, "ratings rate rated"),
    "interaction": (Kind.PURCHASE, 1.0, ""),  # a row of a table without types
    "purchase": (Kind.PURCHASE, 5.0, "purchases purchased buy buys bought order orders ordered "
                 "transaction transactions sale sales sold ordercompleted purchasecomplete"),
    "impression": (Kind.EXPOSURE, 0.0, "impressions productimpression itemimpression viewitemlist "
                   "viewpromotion productlistviewed promotionviewed shown exposure"),
    "unsave": (Kind.EXPOSURE, 0.0, "unsaved unlike unliked unfavorite unfavourite "
               "removefromwishlist productremovedfromwishlist"),
    "remove": (Kind.REMOVE, -3.0, "removed removefromcart removedfromcart cartremove removecart "
               "removefrombasket productremoved"),
    "return": (Kind.RETURN, -6.0, "returns returned refund refunds refunded orderrefunded "
               "ordercancelled ordercanceled"),
    "dislike": (Kind.REJECTION, -6.0, "dislikes disliked thumbsdown thumbdown downvote downvoted "
                "notinterested hide dismiss dismissed reject rejected"),
}  # fmt: skip
_NAMES = {word: name for name, (*_, words) in _TYPES.items() for word in (name, *words.split())}
DEFAULT_WEIGHTS = {name: weight for name, (_, weight, _) in _TYPES.items()}
_LOW_SHARE = 0.3  # of the scale: 1 and 2 of five stars, 1 to 3 of ten


@lru_cache(1024)
def event_type(name: str) -> str:
    """The built-in name for this spelling. An unknown type keeps its own, in lower case."""
    return _NAMES.get(name_key(name), name.strip().lower())


def is_known_type(name: str) -> bool:
    return event_type(name) in _TYPES


def unknown_types(names: Iterable[str], known: Sequence[str] = ()) -> list[str]:
    """The distinct types that are neither built in nor `known`, such as a typo."""
    return sorted({event_type(name) for name in names} - {*_TYPES, *known})


def kind_of(name: str, weight: float | None = None) -> Kind:
    """A type that is not interest becomes so if given a `weight` above 0, and is ignored at 0."""
    kind = _TYPES.get(event_type(name), (Kind.BROWSE,))[0]
    if kind < Kind.EXPOSURE or weight is None or weight < 0:
        return kind
    return Kind.BROWSE if weight else Kind.EXPOSURE


def weights_of(event_types: Sequence[str], given: Mapping[str, float]) -> Floats:
    """Each type's weight. An unknown type weighs 1, as do rows without types."""
    weights = [given.get(name, DEFAULT_WEIGHTS.get(name, 1.0)) for name in event_types]
    return np.array(weights or [1.0], np.float32)


def typed_weights(given: Mapping[str, float], types: Sequence[str]) -> dict[str, float]:
    """Weights under the built-in names. Each type must be built in or among `types`."""
    for name in unknown_types(given, types):
        raise unknown_name("event type", name, sorted({*types, *_TYPES}))
    return {event_type(name): float(weight) for name, weight in given.items()}


def low_rating_limit(low: float, high: float) -> float:
    """The rating below which one on this scale rejects its item."""
    return low + _LOW_SHARE * (high - low)


@kernel
def standing_interest(
    starts: Indices, kinds: NDArray[np.int8], quantities: Floats
) -> tuple[Mask, Mask]:
    """Of sorted rows: those whose interest still stands, and the pairs that end up rejected."""
    stands, rejected = np.zeros(len(kinds), np.bool_), np.zeros(len(starts) - 1, np.bool_)
    for pair in range(len(rejected)):
        since = carts_since = int(np.int64(starts[pair]))
        bought = carted = 0.0
        for row in range(since, starts[pair + 1]):
            kind, quantity = kinds[row], quantities[row]
            # Fractions, such as of a kilogram, do not add up exactly.
            undone = quantity * (1 + 1e-5)
            if kind == Kind.CART.value:
                carted += quantity
            elif kind == Kind.REMOVE.value:
                carted -= undone
                if carted <= 0:
                    carted, carts_since = 0.0, row
            elif kind == Kind.RETURN.value and bought > undone:
                bought -= quantity
            elif kind >= Kind.RETURN.value:
                bought, rejected[pair] = 0.0, True
            elif kind == Kind.PURCHASE.value or kind == Kind.LIKE.value:
                bought += quantity * (kind == Kind.PURCHASE.value)
                if rejected[pair]:
                    rejected[pair], since = False, row
        for row in range(since, starts[pair + 1]):
            removed = kinds[row] == Kind.CART.value and row < carts_since
            stands[row] = kinds[row] < Kind.EXPOSURE.value and not (removed or rejected[pair])
    return stands, rejected
