import json

import pytest

import likemind as lm
from likemind.profiles.documents import read_profiles
from tests.browser import browser, page  # noqa: F401

SHOP = "demo:users=300"


def test_the_terminal_shows_rules_and_groups_or_a_profile(cli):
    assert "toys\n1. If " in (overview := cli("profiles", SHOP).stdout)
    assert "Precision" in overview
    assert "Of 300 users" in overview
    assert "User u5\n  Interests\n" in cli("profiles", SHOP, "--user", "u5").stdout


def test_json_and_files_hold_the_same_profiles(cli, tmp_path):
    files = "--write-profiles", "all.xml", "--write-transactions", "log.json"
    groups = json.loads(cli("profiles", SHOP, "--json", *files).stdout)["groups"]
    profiles = read_profiles(tmp_path / "all.xml")
    interests = [each.category for profile in profiles for each in profile.interests]
    assert [each["interested"] for each in groups] == [
        interests.count(each["category"]) for each in groups
    ]
    assert (
        len(lm.load(tmp_path / "log.json")) == sum(len(p.interactions) for p in profiles) == 30_000
    )


def test_the_page_looks_up_users_and_keeps_their_text(cli, tmp_path, page):  # noqa: F811
    odd = "</script><img src=x>"
    (tmp_path / "log.csv").write_text(f"user,item\na,x\na,y\n{odd},x\n{odd},y\n")
    (tmp_path / "items.csv").write_text(f"item,category\nx,{odd}\ny,toys\n")
    (tmp_path / "labels.csv").write_text(f"user,category\na,{odd}\n")
    assert not cli(
        "profiles", "log.csv", "--items", "items.csv", "--labels", "labels.csv"
    ).returncode
    page.goto((tmp_path / "likemind-profiles" / "profiles.html").as_uri())
    page.fill("#user", odd)
    assert f"{odd} (100%), by rule 1" in page.inner_text("#profile")
    assert page.locator("img").count() == 0
    page.fill("#user", "nobody")
    assert "no such user" in page.inner_text("#profile")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([SHOP, "--user", "nobody"], "no user 'nobody'"),
        ([SHOP, "--setting", "lyft=2"], "Did you mean 'lift'"),
        ([SHOP, "--write-profiles", "out.csv"], ".json or .xml"),
        ([SHOP, "--write-profiles", f"{__file__}/out.json"], "not a writable folder"),
        (["log.json", "--write-profiles", "./log.json"], "already an input"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, tmp_path, arguments, message):
    result = cli("profiles", *arguments)
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert message in result.stderr
