import csv
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest

import likemind as lm
from likemind.report.comparison import Report
from tests.browser import browser, overflows, page  # noqa: F401

SHOP = "demo:kind=ratings,rows=4000,users=150,items=120"
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
GRID = "k=2/3/5/8/10/15/20/30/40/60,shrinkage=0/10/100"


@pytest.fixture(scope="module")
def results():
    return lm.benchmark(SHOP, ["item-knn", "user-knn", "frequentist"], split="kfold:folds=3")


@pytest.fixture(scope="module")
def grid():
    return lm.benchmark(SHOP, [f"item-knn:{GRID}", f"user-knn:{GRID}"], split="holdout")


@pytest.fixture
def show(page, tmp_path):  # noqa: F811
    def open_report(results):
        page.goto(results.report(tmp_path / "report.html").as_uri())
        return page

    return open_report


def column(tab, table, heading):
    place = tab.locator(f"#{table} th").all_text_contents().index(heading) + 1
    return tab.locator(f"#{table} tbody tr:visible td:nth-child({place})").all_text_contents()


def test_the_verdict_comes_first_and_agrees_with_the_table(show, results):
    tab = show(results)
    cards = tab.locator("main > :first-child .card")
    for place, (metric, descending) in enumerate([("rmse", False), ("ndcg@10", True)]):
        ranked = results.table.drop_nulls(metric).sort(metric, descending=descending)
        headline = cards.nth(place).locator(".headline").text_content()
        assert headline.startswith(ranked["model"][0])
        assert f"{ranked[metric][0]:.4f}" in headline
        assert "significant" in cards.nth(place).text_content()
    assert lm.ItemKNN.__doc__.splitlines()[0] in tab.locator("#method ~ dl").first.text_content()
    assert "generated" in tab.locator("header .warning").text_content()
    assert tab.locator("#command").text_content() == results.command
    assert tab.locator("#next pre").text_content().splitlines() == results.next_steps.commands
    assert "of 10 suggestions were liked" in cards.nth(1).locator(".plain").text_content()
    assert tab.locator("#verdict .warning").count() == 0


def test_ratings_and_lists_are_ranked_apart(show, results):
    tab = show(results)
    errors = results.table["rmse"].drop_nulls().sort()
    assert column(tab, "rating-ranking", "RMSE") == [f"{value:.4f}" for value in errors]
    gains = results.table["ndcg@10"].drop_nulls().sort(descending=True)
    assert column(tab, "list-ranking", "nDCG@10") == [f"{value:.4f}" for value in gains]
    assert "popular" not in column(tab, "rating-ranking", "Model")


def test_the_page_asks_for_nothing_and_its_links_lead_somewhere(show, page, results):  # noqa: F811
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(results)
    assert requests == [page.url]
    targets = page.eval_on_selector_all("a", "links => links.map(link => link.hash)")
    assert {"#spread", "#speed", "#activity", "#samples", "#groups"} <= set(targets)
    assert all(page.locator(target).count() == 1 for target in targets)


def test_a_heading_sorts_the_best_first_then_last_with_blanks_last(show, results):
    tab = show(results)
    heading = tab.locator("#list-ranking").get_by_role("button", name="Novelty")
    for descending in (True, False):
        heading.click()
        values = [float(text) for text in column(tab, "list-ranking", "Novelty@10")]
        assert values == sorted(values, reverse=descending)
    tab.locator("#list-ranking").get_by_role("button", name="p", exact=True).click()
    assert column(tab, "list-ranking", "p")[-1] == ""


def test_samples_show_titles_and_mark_hits(show, results):
    user, model = results.sample_lists["user"][0], results.rankings[1].winner
    expected = results.sample_lists.filter(user=user, model=model)
    shown = show(results).locator(".sample ol").first.locator("li")
    assert shown.evaluate_all(
        "rows => rows.map(row => [row.firstChild.data.trim(), row.matches('.hit')])"
    ) == [list(row) for row in expected.select("title", "hit").rows()]


def test_the_heat_map_and_context_show_the_models_numbers(show, results):
    tab, overview = show(results), results.overviews["frequentist"]
    names = tab.locator("#groups-by-categories text").all_text_contents()
    assert {each["name"] for each in overview["groups"] + overview["categories"]} <= set(names)
    drawn = tab.locator("#context text").all_text_contents()
    assert all(f"{row['effect']:+.3f}" in drawn for row in overview["context"])


def test_a_grid_is_folded_boxed_and_flagged(show, grid):
    tab = show(grid)
    assert "on the test rows" in tab.locator("#verdict .warning").first.text_content()
    boxes = Report(grid).spreads[0].draw().axes[0]
    [dots] = (line for line in boxes.lines if line.get_marker() == "o")
    assert list(dots.get_ydata()) == [0] * 30 + [1] * 30
    brief = column(tab, "rating-ranking", "Model")
    assert len(brief) < 20
    assert {spec.partition(":")[0] for spec in brief} >= {"item-knn", "user-knn", "bias"}
    tab.locator("#rating-ranking .more").click()
    assert len(column(tab, "rating-ranking", "Model")) == len(grid.rankings[0].table) > 60
    assert len(tab.content()) < 400_000


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("screen", 1200), ("print", 700)])
def test_nothing_sticks_out(show, results, grid, media, width):
    for found in (results, grid):
        tab = show(found)
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 800})
        assert not overflows(tab)
    if media == "print":
        assert len(column(tab, "rating-ranking", "Model")) > 60


def test_a_phone_can_read_the_heat_map_and_scroll_a_leaderboard(show, results):
    tab = show(results)
    tab.set_viewport_size({"width": 390, "height": 800})
    label = tab.locator(
        "#groups-by-categories text", has_text=results.overviews["frequentist"]["groups"][0]["name"]
    ).first
    assert label.bounding_box()["height"] >= 10
    tab.locator("#list-ranking .scroll").evaluate("table => table.scrollLeft = 150")
    heading, name = (tab.locator(f"#list-ranking {cell}.spec").first for cell in ("th", "td"))
    assert heading.bounding_box()["x"] == name.bounding_box()["x"]


def test_charts_follow_the_dark_theme(show, results):
    tab = show(results)
    tab.emulate_media(color_scheme="dark")
    label = tab.locator("#list-standings text", has_text="item-knn").first
    ink = tab.locator("body").evaluate("body => getComputedStyle(body).color")
    assert label.evaluate("text => getComputedStyle(text).fill") == ink == "rgb(227, 232, 239)"


def test_tuning_shows_every_trial_and_the_choices(show):
    tuned = lm.benchmark(SHOP, "item-knn", split="kfold:folds=2", metrics="rmse", tune=4)
    tab = show(tuned)
    chosen = tuned.trials.filter("chosen")
    assert column(tab, "tuning-choices", "Settings") == chosen["spec"].to_list()
    assert tab.locator("#tuning-trials tbody tr").count() == len(tuned.trials)
    tried, picked, _ = Report(tuned).tuning.searches[0].draw().axes[0].lines
    assert (len(tried.get_xdata()), len(picked.get_xdata())) == (3, 1)


def test_rolling_periods_and_seeds_are_shown(show):
    found = lm.benchmark(SHOP, "item-knn", split="rolling", metrics="ndcg@10", seeds=2)
    tab = show(found)
    assert set(found.over_time["period"]) <= set(
        tab.locator("#list-period text").all_text_contents()
    )
    spreads = [f"{value:.4f}" for value in found.across_seeds["sd"]]
    assert column(tab, "seeds", "Sd") == spreads


def test_failed_and_left_out_models_are_named(show, results):
    tab = show(replace(results, failures={"mine": "It broke."}, left_out={"ease": "Too big."}))
    assert "1 model failed" in tab.locator("header").text_content()
    reasons = tab.locator("#missing ~ dl").all_text_contents()
    assert [" ".join(text.split()) for text in reasons[:2]] == ["mineIt broke.", "easeToo big."]


def test_users_text_stays_text(show, tmp_path):
    shop = lm.load(SHOP)
    frame = shop.to_frame().with_columns(
        user=MARKUP + pl.col("user"), companion="=1+1" + pl.col("companion") + MARKUP
    )
    items = pl.DataFrame({"item": shop.items.ids}).with_columns(title=MARKUP + pl.col("item"))
    data = lm.Dataset(frame, items=items, context=["companion"])
    found = lm.benchmark(data, "frequentist", split="holdout")
    found = replace(found, data=replace(found.data, name=MARKUP), failures={MARKUP: MARKUP})
    tab = show(found)
    assert (tab.locator("script").count(), tab.locator("img").count()) == (1, 0)
    assert MARKUP in tab.locator("h1").text_content()
    assert MARKUP in tab.locator(".sample ol").first.text_content()
    files = Report(found).files()
    assert "'=1+1alone" in files["tables/context-table.csv"]
    assert not any("<script>" in text for name, text in files.items() if not name.endswith("csv"))


def test_the_folder_holds_each_table_and_figure(results, tmp_path):
    results.write(tmp_path)
    with (tmp_path / "tables/rating-ranking.csv").open(encoding="utf-8") as file:
        exported = {row["Model"]: float(row["RMSE"]) for row in csv.DictReader(file)}
    assert exported == dict(results.table.select("model", "rmse").drop_nulls().rows())
    assert {path.suffix for path in tmp_path.glob("tables/list-ranking.*")} == {
        ".csv",
        ".md",
        ".tex",
    }
    figures = list(tmp_path.glob("figures/*.svg"))
    assert len(figures) == (tmp_path / "report.html").read_text("utf-8").count("<svg")
    assert all(ElementTree.parse(path).getroot().tag.endswith("}svg") for path in figures)


def test_a_notebook_shows_the_page_in_a_frame(page, results):  # noqa: F811
    page.set_content(results._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Method").click()
    assert frame.locator("#command").text_content() == results.command
    assert page.locator("h1").count() == 0


@pytest.mark.parametrize("metrics", ["mae", "coverage@5", "gini@5", ["f1", "hit@1"], None])
def test_the_smallest_data_has_a_report(metrics):
    frame = pl.DataFrame({"user": [1, 1, 1, 2], "item": [1, 2, 3, 1], "rating": [5, 1, 5, 5]})
    report = Report(lm.benchmark(frame, "bias", metrics=metrics))
    assert "To repeat this run" in report.html()
    assert not any("nan" in text for text in report.files().values())
