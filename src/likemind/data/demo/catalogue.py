"""What the demo shop sells."""

from typing import NamedTuple

import numpy as np
import polars as pl

from likemind.data.demo.kernels import Products

TRAITS = 8


class Category(NamedTuple):
    share: float  # of the catalogue
    usual_price: float
    is_used_up: bool
    goods: str
    variants: str


CATEGORIES = {
    "beauty": Category(
        8, 11, True,
        "shampoo, hand cream, soap, lip balm, shower gel, face wash, body lotion, conditioner",
        "almond, aloe, citrus, coconut, lavender, mint, rose, unscented",
    ),
    "books": Category(
        13, 16, False,
        "atlas, anthology, cookbook, field guide, history, novel, travel guide, photo book",
        "alpine, Arctic, Baltic, coastal, desert, island, Mediterranean, Pacific",
    ),
    "clothing": Category(
        13, 38, False,
        "shirt, jumper, jacket, scarf, trousers, dress, cardigan, cap",
        "corduroy, cotton, denim, flannel, linen, merino, silk, tweed",
    ),
    "electronics": Category(
        9, 70, False,
        "headphones, speaker, keyboard, mouse, charger, webcam, radio, microphone",
        "compact, portable, rugged, slim, smart, studio, travel, wireless",
    ),
    "garden": Category(
        6, 24, False,
        "planter, watering can, trowel, bird feeder, lantern, trellis, rake, bench",
        "bamboo, cedar, copper, galvanised, large, rustic, small, steel",
    ),
    "groceries": Category(
        14, 5, True,
        "coffee, tea, granola, chocolate, biscuits, oat milk, yoghurt, cereal bars",
        "caramel, cinnamon, ginger, hazelnut, honey, organic, plain, vanilla",
    ),
    "home": Category(
        11, 30, False,
        "lamp, vase, bowl, mirror, tray, clock, candle holder, picture frame",
        "brass, ceramic, glass, marble, oak, rattan, slate, walnut",
    ),
    "music": Category(
        6, 19, False,
        "album, box set, live recording, songbook, vinyl record, compilation, EP, soundtrack",
        "baroque, blues, electronic, folk, jazz, reggae, rock, soul",
    ),
    "pets": Category(
        5, 13, True,
        "cat food, dog food, cat treats, dog treats, chews, kitten food, puppy food, broth",
        "beef, chicken, duck, grain-free, lamb, salmon, tuna, turkey",
    ),
    "sports": Category(
        7, 42, False,
        "backpack, gloves, shoes, bottle, shorts, socks, helmet, goggles",
        "climbing, cycling, hiking, racing, running, ski, trail, training",
    ),
    "toys": Category(
        8, 21, False,
        "puzzle, building set, board game, kite, puppet, card game, play mat, craft kit",
        "castle, circus, dinosaur, farm, jungle, pirate, robot, space",
    ),
}  # fmt: skip
_RANGES = ("Classic", "Essential", "Everyday", "Heritage", "Premium", "Signature")
_WORDS = 8  # goods, and variants, in each category
_APPEAL_BY_QUARTER = {
    "garden": (0.5, 1, 0.8, 0.3),
    "sports": (1, 0.9, 0.8, 0.6),
    "toys": (0.6, 0.6, 0.6, 1),
}
_APPEAL_BY_COMPANION = {  # alone, family, partner
    "beauty": (1, 0.6, 0.7),
    "books": (1, 0.7, 0.7),
    "home": (0.7, 0.8, 1),
    "toys": (0.5, 1, 0.5),
}


def make_catalogue(count: int, random: np.random.Generator) -> tuple[Products, pl.DataFrame]:
    """What drives the simulation, and the attributes that models may see."""
    kinds = list(CATEGORIES.values())
    shares = np.array([kind.share for kind in kinds])
    sizes = 1 + random.multinomial(count - len(kinds), shares / shares.sum())
    shelves = random.permutation(count).astype(np.int32)
    shelf_starts = np.append(0, np.cumsum(sizes)).astype(np.int32)
    place = np.argsort(shelves)
    category = np.repeat(np.arange(len(kinds), dtype=np.int32), sizes)[place]
    rank = place - shelf_starts[category]

    # Within a category, titles are distinct and say nothing of popularity.
    designs = len(_RANGES) * _WORDS**2
    design = np.concatenate([random.permutation(max(size, designs))[:size] for size in sizes])
    edition, design = np.divmod(design[place], designs)
    product_range, variant, good = np.unravel_index(design, (len(_RANGES), _WORDS, _WORDS))
    variant, good = variant + category * _WORDS, good + category * _WORDS

    dearness = random.normal(0, 1, count) + 0.8 * (product_range >= 4)
    usual_price = np.array([kind.usual_price for kind in kinds])[category]
    # A product's traits follow in part from its title and price, so content carries a signal.
    traits = 0.7 * random.normal(0, 1, (count, TRAITS))
    for word in (variant, good):
        traits += 0.5 * random.normal(0, 1, (len(kinds) * _WORDS, TRAITS))[word]
    traits[:, 0] = dearness
    is_used_up = np.array([kind.is_used_up for kind in kinds])[category]
    products = Products(
        shelves=shelves,
        shelf_starts=shelf_starts,
        category=category,
        traits=traits.astype(np.float32),
        quality=random.normal(0.15 - 0.6 * rank / sizes[category], 0.38).astype(np.float32),
        lasts_weeks=(is_used_up * random.lognormal(1.3, 0.45, count)).astype(np.float32),
        appeal=np.array([_appeal(name) for name in CATEGORIES], np.float32),
        mood=random.normal((0, 0.05, 0.15), 0.22, (len(kinds), 3)).astype(np.float32),
    )

    words = pl.DataFrame(
        {
            "range": pl.Series(_RANGES).gather(product_range),
            "variant": _words([kind.variants for kind in kinds]).gather(variant),
            "good": _words([kind.goods for kind in kinds]).gather(good),
            "edition": edition + 1,
        }
    )
    numbered = pl.when(pl.col("edition") > 1).then(pl.format("no. {}", "edition"))
    attributes = words.select(
        title=pl.concat_str("range", "variant", "good", numbered, separator=" ", ignore_nulls=True),
        category=pl.Series(list(CATEGORIES)).gather(category),
        range="range",
        price=pl.Series(np.round(np.ceil(usual_price * np.exp(0.4 * dearness)) - 0.01, 2)),
    )
    return products, attributes


def _words(lists: list[str]) -> pl.Series:
    return pl.Series(", ".join(lists).split(", "))


def _appeal(category: str) -> np.ndarray:
    by_quarter = _APPEAL_BY_QUARTER.get(category, (0.8,) * 4)
    return np.outer(by_quarter, _APPEAL_BY_COMPANION.get(category, (0.8,) * 3))
