"""The pages in a browser. Most share one service: on PostgreSQL, with tokens, behind a proxy."""

import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from fastapi.responses import HTMLResponse

from benchmarks.postgres import find_binaries
from likemind.service.app import create_app
from likemind.service.config import Config
from likemind.service.releases import Releases
from likemind.service.server import prepare
from likemind.service.training import retrain
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore
from tests.browser import browser, overflows, page, serious_faults  # noqa: F401
from tests.service.helpers import PATIENCE, bound_socket, client_of, ok, post, running, until

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE * 1000)
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
ADMIN, CLIENT, PREFIX = "admin-token-for-tests", "client-token-for-tests", "/behind/a/proxy"
PHONE = {"width": 390, "height": 800}
OWN_PAGE = """<script src="%s/likemind.js" data-token="%s" data-token-url="/token"></script>
<likemind-list among='["sku-2"]'><template><p><a href="{link}">{title}</a>
<a href="/p/{title}">{price:2}</a> <b>Buy</b></p></template></likemind-list>"""


@pytest.fixture(scope="module")
def site(request, shop, tmp_path_factory):
    folder, listener = tmp_path_factory.mktemp("site"), bound_socket()
    cluster = request.getfixturevalue("postgres") if find_binaries() else None
    config = Config(
        cluster.new_database() if cluster else f"{folder}/store.db",
        spec="item-knn",
        model_folder=folder,
        retrain=False,
        admin_token=ADMIN,
        client_token=CLIENT,
        origins=(f"http://localhost:{listener.getsockname()[1]}",),
        storefront=True,
    )
    app, elsewhere = None, {}

    async def proxy(scope, receive, send):
        if scope["type"] == "http" and not scope["path"].startswith(PREFIX):
            answer = HTMLResponse(elsewhere.get(scope["path"], "Not the service."))
            return await answer(scope, receive, send)
        stripped = scope | {"path": scope.get("path", "").removeprefix(PREFIX)}
        return await app(stripped, receive, send)

    with EventStore(config.store) as store:
        store.add(Snapshot.of(shop))
        prepare(config)
        app = create_app(config)
        with running(proxy, listener) as address, client_of(url := address + PREFIX) as api:
            api.headers["Authorization"] = f"Bearer {ADMIN}"
            yield SimpleNamespace(
                url=url, api=api, config=config, store=store, cluster=cluster, elsewhere=elsewhere
            )


@pytest.fixture
def tab(page):  # noqa: F811
    """The test fails if a page asks another host for anything, or breaks its own policy."""
    hosts, complaints = set(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.on("console", lambda message: "Policy" in message.text and complaints.append(message.text))
    yield page
    assert (hosts - {"localhost"}, complaints) == ({"127.0.0.1"}, [])


@pytest.fixture
def admin(tab):
    tab.add_init_script(f"sessionStorage.token = '{ADMIN}'")
    return tab


def button(tab, name):
    return tab.get_by_role("button", name=name)


def enter(tab, field, text):
    tab.fill(field, text)
    tab.keyboard.press("Enter")


def events(site, user, kind):
    return [e for e in ok(site.api.get(f"/users/{user}/events"))["events"] if e["type"] == kind]


def test_a_visitor_browses_logs_in_and_buys(site, tab):
    tab.goto(f"{site.url}/shop")
    picked = tab.locator("#for-you b")
    expect(picked).to_have_count(6)
    popular = picked.all_text_contents()
    picked.first.click()
    expect(tab.locator("h1")).to_have_text(popular[0])
    expect(tab.locator("#similar b")).to_have_count(6)
    button(tab, "Add to cart").click()
    expect(tab.locator("#cart b")).to_have_count(6)
    assert popular[0] not in tab.locator("#cart b").all_text_contents()
    tab.get_by_role("link", name="Log in").click()
    enter(tab, "#customer", "ann ")
    expect(tab.locator("#activity")).to_contain_text(f"You viewed {popular[0]}")
    tab.get_by_role("link", name="Cart (1)").click()
    button(tab, "Buy for €").click()
    expect(tab.locator("#notice")).to_contain_text("Thank you")
    tab.get_by_role("link", name="Home", exact=True).click()
    expect(tab.locator("#activity li").first).to_have_text(f"You bought {popular[0]}")
    expect(tab.locator("#buy-again b").first).to_have_text(popular[0])
    (click,), (order,) = events(site, "ann", "click"), events(site, "ann", "purchase")
    assert order["item"] == click["item"] and click["list_id"]
    assert order["price"] > 0
    button(tab, "Log out").click()
    expect(tab.locator("#activity")).to_contain_text("Nothing so far")
    expect(picked).to_have_text(popular)


def test_only_what_is_on_screen_is_reported_with_its_lists_id(site, tab):
    items = [{"item": f"sku-{n}", "title": "Kite", "attributes": {}} for n in range(1, 41)]
    answer = {"items": items, "list_id": "list-7"}
    tab.route("**/me/recommendations", lambda route: route.fulfill(json=answer))
    tab.set_viewport_size(PHONE)
    tab.request.post(f"{site.url}/shop/login", form={"customer": "cleo"})
    tab.goto(f"{site.url}/shop/cart")
    seen = until(lambda: tab.evaluate("true") and events(site, "cleo", "impression"))
    tab.locator("#for-you a").first.click()
    (click,) = until(lambda: tab.evaluate("true") and events(site, "cleo", "click"))
    assert {each["list_id"] for each in (click, *seen)} == {"list-7"}
    assert click["item"] == seen[0]["item"] == "sku-1"
    assert len(seen) < 12


def test_a_chip_keeps_the_focus_and_the_scroll_on_a_phone(site, tab):
    tab.set_viewport_size(PHONE)
    tab.goto(f"{site.url}/shop")
    expect(tab.locator("likemind-list[data-state=ready]")).to_have_count(3)
    (chip := button(tab, "toys")).focus()
    scrolled = tab.evaluate("scrollY")
    tab.keyboard.press("Enter")
    expect(tab.locator("#browse .picture").first).to_have_text("toys")
    expect(chip).to_be_focused()
    assert tab.evaluate("scrollY") == scrolled > 0


def test_the_script_on_another_site_renews_its_token_and_shows_text_as_text(site, tab):
    attributes = {"title": MARKUP, "link": " javascript:alert(3)", "price": 2.5}
    ok(site.api.patch("/items/sku-2", json={"attributes": attributes}))
    site.elsewhere["/token"] = site.api.post("/users/bob/token").text
    site.elsewhere["/own"] = OWN_PAGE % (site.url, "no-longer-valid")
    tab.goto(f"{site.config.origins[0]}/own")
    links = tab.locator("likemind-list a")
    expect(links).to_have_text([MARKUP, "2.50"])
    assert links.first.get_attribute("href") == ""
    assert links.last.get_attribute("href").startswith("/p/%3Cimg%20src")
    tab.get_by_text("Buy").click()
    until(lambda: events(site, "bob", "click") and events(site, "bob", "impression"))
    ask = "([url, token]) => fetch(url, {headers: {Authorization: `Bearer ${token}`}})"
    history = [f"{site.url}/users/u1/recommendations", CLIENT]
    assert tab.evaluate(f"{ask}.then(answer => answer.status)", history) == 403
    tab.route("**/me/recommendations", lambda route: route.abort())
    tab.evaluate("likemind.setToken('of-someone-else')")
    expect(tab.locator("likemind-list")).to_have_attribute("data-state", "failed")
    assert links.count() == 0


def test_the_explorer_pages_through_all_events_and_knows_who_is_unknown(site, admin):
    post(site.api, "busy", *(f"sku-{n}" for n in range(10, 40)), "brand-new", type="purchase")
    admin.goto(f"{site.url}/explorer#user=nobody")
    expect(admin.locator("#found")).to_contain_text("No user has the id “nobody”")
    enter(admin, "#user", "busy ")
    rows = admin.locator("#history tbody tr")
    expect(rows).to_have_count(25)
    expect(rows.first).to_contain_text("brand-new")
    button(admin, "Show earlier events").click()
    expect(admin.locator("#history")).to_contain_text("31 of 31 events")
    expect(rows).to_have_count(31)
    why = [
        {"reason": "popularity", "contribution": -0.9},
        {"reason": "a kite", "contribution": 0.2},
    ]
    listed = {"items": [{"title": "Ball", "source": "model", "score": -0.7, "why": why}]}
    admin.route("**/recommendations?*", lambda route: route.fulfill(json=listed))
    enter(admin, "#user", "u1")
    expect(admin.locator(".reasons li").first).to_have_text("For: a kite (+0.20)")
    expect(admin.locator("#rules")).to_contain_text("All rules for toys")


def test_a_slow_or_failed_answer_never_shows_another_users_data(site, admin):
    held, found = [], admin.locator("#found")
    admin.route("**/users/u2/profile*", lambda route: held.append(route))
    admin.route("**/users/u4/profile*", lambda route: route.abort())
    admin.goto(f"{site.url}/explorer#user=u1")
    expect(found).to_contain_text("User “u1”")
    enter(admin, "#user", "u2")
    expect(found).to_have_text("Loading…")
    enter(admin, "#user", "u3")
    expect(found).to_contain_text("User “u3”")
    with admin.expect_request_finished(lambda request: "/u2/" in request.url):
        held[0].continue_()
    admin.evaluate("new Promise(requestIdleCallback)")
    assert "User “u3”" in found.text_content()
    enter(admin, "#user", "u4")
    expect(found).to_have_text("The service did not answer. Check that it is running.")


def test_the_dashboard_and_the_explorer_show_text_as_text(site, admin):
    ok(site.api.patch("/items/sku-3", json={"attributes": {"title": MARKUP}}))
    ok(site.api.put("/users", json=[{"user": MARKUP, "attributes": {MARKUP: MARKUP}}]))
    post(site.api, MARKUP, "sku-3", type=MARKUP)
    ok(site.api.put("/placements/gifts", json={"base": "new", "rules": ["cap 2 per category"]}))
    admin.goto(f"{site.url}/")
    expect(admin.locator("#placements tr").last).to_have_text("gifts, from newcap 2 per category")
    expect(admin.locator("#warnings")).to_contain_text(f"Unknown event types: “{MARKUP}” (1)")
    expect(admin.locator("#latency")).to_contain_text("POST /events")
    post(site.api, MARKUP, "sku-3")
    admin.get_by_role("link", name="Users").click()
    for part in ("#attributes", "#history", "#suggestions"):
        expect(admin.locator(part)).to_contain_text(MARKUP)
    assert admin.locator("main img, main script").count() == 0


def test_signing_in_and_out(site, tab):
    tab.goto(f"{site.url}/")
    for token, advice in ((f"“{ADMIN}”", "curly quotes"), (CLIENT, "not the admin token")):
        enter(tab, "#token", token)
        expect(tab.locator("#sign-in")).to_contain_text(advice)
    enter(tab, "#token", f"Bearer {ADMIN}")
    expect(tab.locator("#model")).to_contain_text("item-knn")
    button(tab, "Sign out").click()
    expect(tab.locator("#token")).to_be_visible()
    assert "item-knn" not in tab.locator("main").text_content()


def test_the_api_page_keeps_no_old_answer(site, admin):
    admin.goto(f"{site.url}/docs")
    operation = admin.locator("#operations-Collecting-post_events")
    operation.locator(".opblock-summary-control").click()
    button(operation, "Execute").click()
    answer = operation.locator(".live-responses-table")
    expect(answer).to_contain_text('"accepted": 1')
    admin.route("**/events", lambda route: route.abort())
    button(operation, "Execute").click()
    expect(answer).to_contain_text("Failed to fetch")
    assert "accepted" not in answer.text_content()


def test_the_dashboard_follows_a_retrain_and_rolls_it_back(site, admin):
    releases = Releases.of(site.config, site.store)
    post(site.api, "u1", "sku-9")
    admin.goto(f"{site.url}/")
    with releases.lock:  # so that the retrain runs here, without a process of its own
        button(admin, "Retrain now").click()
        expect(admin.locator("#retrain")).to_have_text("Retraining…")
        admin.reload()
        expect(admin.locator("#retrain")).to_have_text("Retraining…")
        releases.request.unlink()
        retrain(site.config, site.store, releases)
    expect(admin.locator("#quality")).to_contain_text("Popular items")
    expect(button(admin, "Retrain now")).to_be_enabled()
    button(admin, "Roll back").click()
    expect(admin.locator("#releases")).to_contain_text("1 live")
    assert releases.read().version == 1
    polls = []
    admin.route("**/status", lambda route: polls.append(route))
    until(lambda: admin.evaluate("true") and polls)  # routes are handled only during a call
    assert "Loading" not in admin.inner_text("main")
    polls[0].abort()
    expect(admin.locator("#problem")).to_contain_text("did not answer")
    expect(admin.locator("#tiles")).to_be_hidden()


@pytest.mark.parametrize(
    "path",
    ["", "explorer#user=u1", "docs", "shop", "shop/product?item=sku-5", "shop/cart", "shop/login"],
)
def test_a_page_is_accessible_and_fits_a_phone(site, admin, path):
    if path == "shop/cart":
        admin.request.post(f"{site.url}/shop/add", form={"item": "sku-5"})
    admin.goto(f"{site.url}/{path}", wait_until="networkidle")
    expect(admin.get_by_text("Loading…").filter(visible=True)).to_have_count(0)
    assert admin.locator(".failure, [data-state=failed]").count() == 0
    assert serious_faults(admin) == {}
    admin.emulate_media(color_scheme="dark")
    admin.set_viewport_size(PHONE)
    assert (serious_faults(admin), overflows(admin)) == ({}, False)


def test_the_pages_with_the_store_down(site, admin):
    if site.cluster is None:
        pytest.skip("PostgreSQL's server is not installed")
    with site.cluster.crashed():
        admin.goto(f"{site.url}/")
        expect(admin.locator("#tiles")).to_contain_text("Store down")
        admin.goto(f"{site.url}/explorer#user=u1")
        expect(admin.locator("#found")).to_contain_text("store is unavailable")
        admin.goto(f"{site.url}/shop")
        admin.locator("#for-you b").first.click()
        expect(admin.locator("#similar b")).to_have_count(6)
        button(admin, "Add to cart").click()
        button(admin, "Buy for €").click()
        expect(admin.locator("#notice")).to_contain_text("did not work")
    button(admin, "Buy for €").click()
    expect(admin.locator("#notice")).to_contain_text("Thank you")


def test_an_empty_store_says_what_to_do_and_no_other_site_can_fill_it(serve, site, tab):
    api = serve()
    tab.goto(site.url.removesuffix(PREFIX))
    with tab.expect_response("**/events") as answered:
        tab.evaluate(
            "url => { fetch(url, {method: 'POST', mode: 'no-cors', body: new Blob(['[]'])}) }",
            f"{api.base_url}/events",
        )
    assert (answered.value.status, api.get("/shop").status_code) == (403, 404)
    tab.goto(f"{api.base_url}/")
    expect(tab.locator("#warnings")).to_contain_text("likemind import")
    post(api, "u", "a")
    tab.goto(f"{api.base_url}/explorer")
    expect(tab.locator("#history")).to_contain_text(re.compile(r"1 of 1 event$"))


def test_the_demo_command_serves_the_shop_and_leaves_no_store(command, tmp_path):
    _, api = command("demo", "--no-retrain")
    assert "Picked for you" in api.get("/shop").text
    assert not (tmp_path / "likemind.db").exists()
