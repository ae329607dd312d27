"""A year of visits to the generated shop.

Each customer has a random stream and a number of rows of their own, so customers can be
simulated in any order. A row is first packed into one integer, whose order is that of a
dataset's rows: one sort of plain numbers then puts a chunk of customers in order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Doubles, Floats, Mask
from likemind._core.compiler import inline, kernel
from likemind._core.hashing import mix, uniform

Packed = NDArray[np.int64]
Stream = NDArray[np.uint64]

DAYS = 364
FIRST_SECOND = 1_736_121_600  # Monday, 6 January 2025
EVENT_TYPES = ("cart", "purchase", "rating", "view")
CONTEXT = {"companion": ("alone", "family", "partner"), "device": ("computer", "phone")}
MOST_ITEMS = 1 << 20
CUSTOMERS_PER_CHUNK = 1 << 11

_CART, _PURCHASE, _RATING, _VIEW = range(4)
_ALONE, _FAMILY, _PARTNER = range(3)
_UNRATED = 7  # above every rating, as NaN sorts last
_RATING_SHIFT, _SECOND_SHIFT, _ITEM_SHIFT, _CUSTOMER_SHIFT = 2, 5, 30, 50
_SECONDS_PER_DAY = 86_400

_SHARE_IN_INTERESTS = 0.8
_SHARE_ON_USUAL_WEEKDAY = 0.65
_MOST_LOOKS = 30


class Customers(NamedTuple):
    row_starts: NDArray[np.int64]
    interests: Codes  # three categories each, of which some may be the same
    taste: Floats
    generosity: Floats
    first_week: Codes
    usual_weekday: Codes
    family_share: Floats
    phone_share: Floats


class Products(NamedTuple):
    shelves: Codes  # the items by category, and within one by falling popularity
    shelf_starts: Codes
    category: Codes
    traits: Floats
    quality: Floats
    lasts_weeks: Floats  # 0 for what is not used up
    appeal: Floats  # categories x quarters x companions: the chance of a closer look
    mood: Floats  # categories x companions: added to a rating


@inline
def _draw(stream: Stream) -> float:
    stream[0] += np.uint64(1)
    return float(uniform(mix(stream[1], stream[0])))


@inline
def _bell(stream: Stream) -> float:
    """Close to a standard normal."""
    return (_draw(stream) + _draw(stream) + _draw(stream) - 1.5) * 2


@inline
def _chance(liking: float) -> float:
    """Rises from 0 to 1 like a logistic curve, and costs less."""
    return 0.5 + 0.5 * liking / (1 + abs(liking))


@inline
def _of_visit(seed: int, user: int, day: int, question: int) -> float:
    """A draw that is the same whenever it is asked for, so a visit's rows share it."""
    return float(uniform(mix(mix(mix(seed, question), user), day)))


@inline
def _companion(seed: int, customers: Customers, user: int, day: int) -> int:
    draw = _of_visit(seed, user, day, 1)
    return _FAMILY if draw < customers.family_share[user] else _PARTNER if draw > 0.78 else _ALONE


@inline
def _arrival(seed: int, user: int, day: int) -> int:
    hour = 7 + 15 * np.sqrt(_of_visit(seed, user, day, 2))
    return day * _SECONDS_PER_DAY + int(hour * 3600)


@inline
def _day_in(week: int, usual_weekday: int, stream: Stream) -> int:
    is_usual = _draw(stream) < _SHARE_ON_USUAL_WEEKDAY
    return week * 7 + (usual_weekday if is_usual else int(_draw(stream) * 7))


@inline
def _row(item: int, second: int, event: int, rating: int) -> int:
    return item << _ITEM_SHIFT | second << _SECOND_SHIFT | rating << _RATING_SHIFT | event


@inline
def _match(taste: Floats, traits: Floats, user: int, item: int) -> float:
    match = 0.0
    for trait in range(taste.shape[1]):
        match += taste[user, trait] * traits[item, trait]
    return match


@kernel
def _choose(
    customers: Customers,
    products: Products,
    user: int,
    quarter: int,
    companion: int,
    ruled_out: Mask,
    stream: Stream,
) -> int:
    """An item by interest and popularity, taken up by taste, season and company."""
    shelves, shelf_starts = products.shelves, products.shelf_starts
    for _ in range(_MOST_LOOKS):
        if _draw(stream) < _SHARE_IN_INTERESTS:
            category = customers.interests[user, int(_draw(stream) * 3)]
        else:
            category = products.category[int(_draw(stream) * len(shelves))]
        size = shelf_starts[category + 1] - shelf_starts[category]
        # The inverse of the distribution in which rank r has the weight 1 / (r + head)^2.
        head = 2 + 0.02 * size
        quantile = _draw(stream) * size / (size + head)
        item = shelves[
            shelf_starts[category] + min(int(head * quantile / (1 - quantile)), size - 1)
        ]
        if not ruled_out[item]:
            liked = _chance(2 * _match(customers.taste, products.traits, user, item))
            if _draw(stream) < liked * products.appeal[category, quarter, companion]:
                return int(item)
    item = int(_draw(stream) * len(shelves))
    while ruled_out[item]:
        item = (item + 1) % len(shelves)
    return int(item)


@inline
def _rating(
    customers: Customers, products: Products, user: int, item: int, companion: int, stream: Stream
) -> int:
    category = products.category[item]
    stars = 3.2 + customers.generosity[user] + products.quality[item] + 0.7 * _bell(stream)
    stars += 0.5 * _match(customers.taste, products.traits, user, item)
    stars += products.mood[category, companion]
    interests = customers.interests
    if category in (interests[user, 0], interests[user, 1], interests[user, 2]):
        stars += 0.3
    return min(max(int(stars + 0.5), 1), 5)


@kernel
def simulate(
    seed: int, customers: Customers, products: Products, only_ratings: bool, start: int, stop: int
) -> Packed:
    """The packed rows of the customers from `start` to `stop`, in no useful order."""
    row_starts = customers.row_starts[start : stop + 1] - customers.row_starts[start]
    rows = np.empty(row_starts[-1] + DAYS, np.int64)  # with room for the last visit to overrun
    rated = np.zeros(len(products.shelves), np.bool_)
    ruled_out = rated if only_ratings else np.zeros_like(rated)
    stream = np.zeros(2, np.uint64)
    for user in range(start, stop):
        stream[0], stream[1] = 0, mix(mix(seed, 0), user)
        first_week, weekday = customers.first_week[user], customers.usual_weekday[user]
        first, end = row_starts[user - start], row_starts[user - start + 1]
        filled, day, second = first, -1, 0
        while filled < end:
            if day < 0 or _draw(stream) < 0.25 or second % _SECONDS_PER_DAY > 85_000:
                week = first_week + int(_draw(stream) * (DAYS // 7 - first_week))
                day = _day_in(week, weekday, stream)
                second = _arrival(seed, user, day)
            second += 40 + int(_draw(stream) * 200)
            companion = _companion(seed, customers, user, day)
            item = _choose(customers, products, user, day // 91, companion, ruled_out, stream)
            if only_ratings:
                rating = _rating(customers, products, user, item, companion, stream)
                rows[filled], rated[item] = _row(item, second, _RATING, rating), True
                filled += 1
                continue

            rows[filled] = _row(item, second, _VIEW, _UNRATED)
            filled += 1
            lasts = products.lasts_weeks[item]
            liking = _match(customers.taste, products.traits, user, item) + products.quality[item]
            if (rated[item] and lasts == 0) or _draw(stream) > 0.7 * _chance(liking):
                continue
            rows[filled] = _row(item, second + 15, _CART, _UNRATED)
            filled += 1
            if _draw(stream) > 0.7:
                continue
            rows[filled] = _row(item, second + 30, _PURCHASE, _UNRATED)
            filled += 1
            if rated[item]:
                continue
            later = day + 2 + int(_draw(stream) * 8)
            if later < DAYS and filled < end and _draw(stream) < 0.75:
                company = _companion(seed, customers, user, later)
                rating = _rating(customers, products, user, item, company, stream)
                rows[filled] = _row(item, _arrival(seed, user, later), _RATING, rating)
                rated[item] = True
                filled += 1
            if lasts > 0 and _draw(stream) < 0.5:
                period = lasts * (0.7 + 0.6 * _draw(stream))
                due = day // 7 + 0.5
                while _draw(stream) < 0.93:
                    due += max(period * (1 + 0.15 * _bell(stream)), 1)
                    if due >= DAYS // 7:
                        break
                    again = _arrival(seed, user, _day_in(int(due), weekday, stream))
                    rows[filled] = _row(item, again, _PURCHASE, _UNRATED)
                    filled += 1
        for row in range(first, end):
            rated[rows[row] >> _ITEM_SHIFT] = False
            rows[row] |= (user - start) << _CUSTOMER_SHIFT
    return rows[: row_starts[-1]]


@kernel
def unpack(
    seed: int,
    customers: Customers,
    rows: Packed,
    start: int,
    stop: int,
    columns: tuple[Codes, Codes, Floats, Doubles, Codes, Codes, Codes],
) -> None:
    """Write sorted, packed rows into their place. Event and basket columns may be empty."""
    users, items, ratings, times, events, baskets, context = columns
    offset = customers.row_starts[start]
    visit = np.empty(DAYS, np.int32)
    for user in range(start, stop):
        first, end = customers.row_starts[user], customers.row_starts[user + 1]
        visit[:] = -1
        visits = 0
        for place in range(first, end):
            row = rows[place - offset]
            second = row % (1 << _ITEM_SHIFT) >> _SECOND_SHIFT
            rating = row % (1 << _SECOND_SHIFT) >> _RATING_SHIFT
            day = second // _SECONDS_PER_DAY
            users[place] = user
            items[place] = row % (1 << _CUSTOMER_SHIFT) >> _ITEM_SHIFT
            ratings[place] = np.nan if rating == _UNRATED else rating
            times[place] = FIRST_SECOND + second
            context[place, 0] = _companion(seed, customers, user, day)
            context[place, 1] = _of_visit(seed, user, day, 3) < customers.phone_share[user]
            if len(events):
                if visit[day] < 0:
                    visit[day] = first + visits
                    visits += 1
                events[place], baskets[place] = row % (1 << _RATING_SHIFT), visit[day]
