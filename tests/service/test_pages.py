from urllib.parse import urlsplit

import pytest

from tests.browser import browser, overflows, page  # noqa: F401
from tests.service.helpers import PATIENCE, ok, post

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=PATIENCE * 1000)
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture
def tab(page):  # noqa: F811
    """The test fails if a page asks another host for anything, or breaks its own policy."""
    hosts, complaints = set(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.on("console", lambda message: "Policy" in message.text and complaints.append(message.text))
    yield page
    assert (hosts, complaints) == ({"127.0.0.1"}, [])


def test_clicking_in_the_storefront_changes_the_recommendations(command, tab, tmp_path):
    _, api = command("demo", "--no-retrain")
    tab.goto(f"{api.base_url}/shop")
    shelf = tab.locator("#recommended .picture")
    expect(shelf).to_have_count(6)
    popular = tab.locator("#recommended .name").all_text_contents()
    assert shelf.all_text_contents().count("toys") < 3
    tab.locator("#categories").get_by_text("toys").click()
    for place in range(3):
        product = tab.locator("#products .name").nth(place)
        product.click()
        expect(tab.locator("#viewed")).to_contain_text(product.text_content())
    assert shelf.all_text_contents().count("toys") > 3
    post(api, tab.evaluate("sessionStorage.visitor"), "sku-1", type="return")
    tab.reload()
    expect(tab.locator("#viewed")).to_contain_text("(return)")
    tab.click("#forget")
    expect(tab.locator("#recommended .name")).to_have_text(popular)
    assert not (tmp_path / "likemind.db").exists()
    tab.get_by_role("link", name="Dashboard").click()
    tab.click("#retrain")
    expect(tab.locator("#quality")).to_contain_text("Popular items")


def test_the_dashboard_and_the_explorer_show_text_as_text(serve, shop, model_file, tab):
    api = serve(shop, model_file=model_file)
    ok(api.put("/items/sku-1", json={"attributes": {"title": MARKUP}}))
    ok(api.put("/users", json=[{"user": MARKUP, "attributes": {MARKUP: MARKUP}}]))
    post(api, MARKUP, "sku-1", type=MARKUP)
    tab.goto(f"{api.base_url}/")
    expect(tab.locator("#tiles")).to_contain_text(f"{len(shop) + 1:,}")
    expect(tab.locator("#model")).to_contain_text("item-knn")
    expect(tab.locator("#legend")).to_contain_text(MARKUP)
    expect(tab.locator("#warnings")).to_contain_text(f"Unknown event types: “{MARKUP}” (1)")
    expect(tab.locator("#latency")).to_contain_text("POST /events")
    tab.get_by_role("link", name="Users").click()
    for part in ("#attributes", "#history", "#suggestions"):
        expect(tab.locator(part)).to_contain_text(MARKUP)
    assert tab.locator("main img, main script").count() == 0
    tab.fill("#user", "u1")
    tab.keyboard.press("Enter")
    expect(tab.locator("#attributes")).to_contain_text("region")
    expect(tab.locator("#recommendations .reasons").first).to_contain_text("is in the history")
    expect(tab.locator("#rules")).to_contain_text("All rules for toys")
    tab.set_viewport_size({"width": 390, "height": 800})
    assert not overflows(tab)
    assert api.get("/shop").status_code == 404


def test_the_pages_ask_for_the_token_and_the_docs_send_requests_behind_a_prefix(serve, tab):
    api = serve(admin_token="admin-token-for-tests")

    def proxy(route):
        before, prefix, rest = route.request.url.partition("/behind/a/proxy")
        assert prefix
        route.fulfill(response=route.fetch(url=before + rest))

    tab.route("**/*", proxy)
    tab.goto(f"{api.base_url}/behind/a/proxy/")
    tab.fill("#token", "admin-token-for-tests")
    tab.keyboard.press("Enter")
    expect(tab.locator("#tiles")).to_contain_text("None yet")
    tab.get_by_role("link", name="API").click()
    operation = tab.locator("#operations-Collecting-post_events")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"accepted": 1')


def test_a_page_of_another_site_cannot_write(serve, tab):
    api, other = serve(), serve()
    tab.goto(f"{other.base_url}/health")
    with tab.expect_response("**/events") as answered:
        tab.evaluate(
            "url => { fetch(url, {method: 'POST', mode: 'no-cors', body: new Blob(['[]'])}) }",
            f"{api.base_url}/events",
        )
    assert answered.value.status == 403
