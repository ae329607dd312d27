"""Generated shoppers, who act on the demo shop's hidden tastes through the HTTP API."""

import json
import math
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from likemind._core.errors import LikemindError
from likemind.data.demo.shop import hidden_tastes

_FALL_OFF = 0.85  # the share of shoppers who look on to the next place
_CLICK, _CART, _BUY, _RETURN, _RETRY = 0.45, 0.4, 0.6, 0.1, 0.1  # chances; invented, not measured
_DEMO_EXPERIMENT = {"variants": {"a": "best-sellers", "b": "live"}, "goal": "click"}


class Shoppers:
    """The customers of a demo shop, as visitors of a service that holds that shop.

    Args:
        url: The service's address.
        shop: The demo shop, as `lm.load` takes it.
        token: The admin token, if the service has one.
        seed: The same seed makes the same choices from the same lists.

    Attributes:
        tally: For each variant, their own count of lists, events and revenue.
        users: For each variant, who was shown it.
    """

    def __init__(self, url: str, shop: str = "demo", token: str | None = None, seed: int = 0):
        self._url, self._random = url.rstrip("/"), random.Random(seed)
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._opener = build_opener(ProxyHandler({}))
        self._customers, self._products, described = hidden_tastes(shop)
        self._prices = described["price"].to_list()
        self.tally: dict[str | None, Counter[str]] = defaultdict(Counter)
        self.users: dict[str | None, set[str]] = defaultdict(set)
        titles = [each["title"] for each in self.call("GET", "items?among=sku-1")["items"]]
        if titles != [described["title"][0]]:
            raise LikemindError(f"Generated shoppers visit only a service that holds {shop!r}.")

    def call(self, method: str, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{self._url}/{path}", data, self._headers, method=method)
        with self._opener.open(request, timeout=120) as response:
            return json.load(response)

    def visit(self, count: int = 1) -> None:
        """Each visit is a random customer, who looks down their list and may click and buy."""
        chance = self._random.random
        for _ in range(count):
            customer = self._random.randrange(len(self._customers.taste))
            user, events = f"u{customer + 1}", []
            shown = self.call("GET", f"users/{user}/recommendations")
            tally = self.tally[shown.get("variant")]
            self.users[shown.get("variant")].add(user)
            tally["lists"] += 1
            for place, entry in enumerate(shown["items"]):
                item = int(entry["item"].removeprefix("sku-")) - 1
                if chance() > _CLICK * _FALL_OFF**place * self._liking(customer, item):
                    continue
                kinds = ["click"]
                for kind, likelihood in (("cart", _CART), ("purchase", _BUY), ("return", _RETURN)):
                    if chance() > likelihood:
                        break
                    kinds.append(kind)
                tally.update(f"{kind}s" for kind in kinds)
                tally["purchases"] -= "return" in kinds
                tally["revenue"] += self._prices[item] * (kinds[-1] == "purchase")
                for kind in kinds:
                    id_ = f"generated-{shown['list_id']}-{place}-{kind}"
                    event = {"id": id_, "user": user, "item": entry["item"], "type": kind}
                    # As in most shops, only the click knows its list.
                    extra = {"click": {"list_id": shown["list_id"]}}
                    events.append(event | extra.get(kind, {"price": self._prices[item]}))
            for _ in range(bool(events) * (1 + (chance() < _RETRY))):
                self.call("POST", "events", events)

    def _liking(self, customer: int, item: int) -> float:
        customers, products = self._customers, self._products
        match = float(customers.taste[customer] @ products.traits[item])
        is_interested = products.category[item] in customers.interests[customer]
        return (1.0 if is_interested else 0.15) / (1 + math.exp(-2 * match))


def run_demo(url: str, token: str | None) -> None:
    """Start an experiment on `likemind serve demo`, and shop until the process ends."""
    while True:
        with suppress(OSError):  # the service is not up yet
            shoppers = Shoppers(url, token=token, seed=time.time_ns())
            shoppers.call("PUT", "experiments/generated-shoppers", _DEMO_EXPERIMENT)
            while True:
                shoppers.visit()
                time.sleep(0.1)
        time.sleep(1)
