"""The demo shop's own server. It calls the routes as functions, where a real shop uses HTTP."""

import secrets
from contextlib import suppress
from typing import Annotated, Any, Literal

import jwt
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams

from likemind.data.demo.catalogue import CATEGORIES
from likemind.service import tokens
from likemind.service.messages import Id
from likemind.service.routes import ThisWorker, validated
from likemind.service.routes.collecting import (
    Login,
    NewEvent,
    delete_user,
    merge_visitor,
    post_events,
)
from likemind.service.routes.pages import html_page
from likemind.service.worker import Worker
from likemind.store.database import StoreUnavailable

router = APIRouter(include_in_schema=False)
_COOKIE = "likemind-demo"
_MOST_LINES = 30  # a cookie holds 4 kB
_DEEDS = {
    "view": "You viewed {title}",
    "cart": "You put {title} in your cart",
    "purchase": "You bought {title}",
    "return": "You returned {title}",
}


class Session(BaseModel):
    """What the shop keeps of a browser, in a signed cookie."""

    visitor: str = Field(default_factory=lambda: f"visitor-{secrets.token_hex(6)}")
    customer: str | None = None
    cart: dict[str, int] = {}
    order: str = Field(default_factory=lambda: f"order-{secrets.token_hex(6)}")
    notice: str = ""  # for the next page

    @property
    def user(self) -> str:
        return self.customer or self.visitor

    def saved_in(self, response: Response, worker: Worker) -> Response:
        response.set_cookie(_COOKIE, jwt.encode(dict(self), worker.config.key), httponly=True)
        return response


class _Form(BaseModel):
    item: str = ""
    customer: Annotated[Id, Field(max_length=64)] | None = None


async def _session(worker: ThisWorker, request: Request) -> Session:
    if not worker.config.storefront:
        raise HTTPException(404, "The storefront comes with `likemind serve demo`.")
    with suppress(jwt.InvalidTokenError):
        cookie = request.cookies.get(_COOKIE, "")
        return Session(**jwt.decode(cookie, worker.config.key, ["HS256"]))
    return Session()


ThisSession = Annotated[Session, Depends(_session)]


@router.get("/shop")
async def home(worker: ThisWorker, session: ThisSession) -> Response:
    events = []
    with suppress(StoreUnavailable):
        events = await worker.in_store(worker.store.events_of, session.user, 1000, None, True)
    done = [event for _, event in events if event.type in _DEEDS]
    activity = []
    for event in done[:5]:
        with suppress(HTTPException):
            activity.append(_DEEDS[event.type].format_map(await _product(worker, event.item)))
    has_bought = any(event.type == "purchase" for event in done)
    return _page(worker, session, "home", activity=activity, has_bought=has_bought)


@router.get("/shop/product")
async def product_page(worker: ThisWorker, session: ThisSession, item: str) -> Response:
    return _page(worker, session, "product", product=await _product(worker, item))


@router.get("/shop/cart")
async def cart_page(worker: ThisWorker, session: ThisSession) -> Response:
    lines = [(await _product(worker, item), count) for item, count in session.cart.items()]
    total = sum(product["price"] * count for product, count in lines)
    return _page(worker, session, "cart", lines=lines, total=total)


@router.get("/shop/login")
async def login_page(worker: ThisWorker, session: ThisSession) -> Response:
    return _page(worker, session, "login")


@router.get("/shop/token")
async def fresh_token(worker: ThisWorker, session: ThisSession) -> dict[str, str]:
    return {"token": tokens.issue(session.user, worker.config.key)}


@router.post("/shop/{action}", max_body_size=4096)
async def act(
    worker: ThisWorker,
    session: ThisSession,
    request: Request,
    action: Literal["add", "remove", "buy", "login", "logout", "forget"],
) -> Response:
    given = QueryParams(await request.body()).items()
    form = validated(_Form, {name: text.strip() for name, text in given if text.strip()}, "body")
    destination = "cart" if action in ("add", "remove", "buy") else "../shop"
    try:
        if action in ("add", "remove"):
            await _change_cart(worker, session, form.item, action == "add")
        elif action == "buy":
            await _buy(worker, session)
        elif action == "login" and form.customer not in (None, session.visitor):
            await merge_visitor(worker, str(form.customer), Login(visitor=session.visitor))
            session.customer = form.customer
        elif action in ("logout", "forget"):
            if action == "forget":
                await delete_user(worker, session.user)
            session = Session()  # a new visitor, since the next person may be someone else
    except StoreUnavailable:
        session.notice = "That did not work, as the store is unavailable. Please try again."
    return session.saved_in(RedirectResponse(destination, 303), worker)


async def _change_cart(worker: Worker, session: Session, item: str, add: bool) -> None:
    await _product(worker, item)
    if add and (item in session.cart or len(session.cart) < _MOST_LINES):
        change = {"type": "cart", "value": 1}
        session.cart[item] = session.cart.get(item, 0) + 1
    elif not add and item in session.cart:
        change = {"type": "remove", "value": session.cart.pop(item)}
    else:
        session.notice = "Your cart is full." if add else ""
        return
    with suppress(StoreUnavailable):  # a cart must work without its recommender
        await post_events(
            worker, [NewEvent.model_validate(change | {"user": session.user, "item": item})]
        )


async def _buy(worker: Worker, session: Session) -> None:
    lines = [
        {
            "id": f"{session.order}-{item}",  # so that a second click buys nothing more
            "user": session.user,
            "item": item,
            "type": "purchase",
            "value": count,
            "basket": session.order,
            "price": (await _product(worker, item))["price"],
        }
        for item, count in session.cart.items()
    ]
    await post_events(worker, list(map(NewEvent.model_validate, lines)))
    session.notice = "Thank you for your order." if lines else ""
    session.cart, session.order = {}, Session().order


async def _product(worker: Worker, item: str) -> dict[str, Any]:
    live = await worker.current()
    if live is None or (code := live.catalogue.code(item)) < 0:
        raise HTTPException(404, "The shop has no such product.")
    catalogue = live.catalogue
    attributes = catalogue.attributes_of(code)
    return {
        "item": item,
        "title": catalogue.title(code),
        "category": attributes.get("category") or "",
        "price": round(attributes.get("price") or 0, 2),
        "in_stock": catalogue.in_stock[code],
    }


def _page(worker: Worker, session: Session, view: str, **values: Any) -> Response:
    notice, session.notice = session.notice, ""
    page = html_page(
        "shop",
        storefront=True,
        root="" if view == "home" else "../",
        view=view,
        session=session,
        notice=notice,
        token=tokens.issue(session.user, worker.config.key),
        categories=list(CATEGORIES),
        **{"product": None} | values,
    )
    return session.saved_in(page, worker)
