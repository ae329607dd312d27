"""axe-core on the pages that commands write."""

import pytest

from tests.browser import browser, page, serious_faults  # noqa: F401

DATA = "demo:rows=3000,users=100,items=60"


@pytest.mark.parametrize(
    "command",
    [
        ("bench", DATA, "-m", "popular", "-m", "item-knn", "--out", "."),
        ("profiles", DATA, "--out", "report.html"),
    ],
    ids=["report", "profiles"],
)
def test_nothing_is_serious_at_either_width_or_theme(cli, tmp_path, page, command):  # noqa: F811
    assert cli(*command).returncode == 0
    page.goto((tmp_path / "report.html").as_uri())
    wide = serious_faults(page)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    assert (wide, serious_faults(page)) == ({}, {})
