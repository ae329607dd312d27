import pytest


def test_redirected_output_keeps_what_a_code_page_lacks(cli, python, tmp_path):
    title = "\N{HIRAGANA LETTER A}\N{LATIN SMALL LETTER L WITH STROKE}"
    rows = [f"u{user},{title}{item}" for user in range(9) for item in range(user % 3, 4)]
    (tmp_path / "log.csv").write_text("\n".join(["user,item", *rows]), "utf-8")
    assert cli("train", "log.csv", "-m", "popular", "--out", "shop.model").returncode == 0
    done = python("-m", "likemind", "recommend", "shop.model", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0, done.stderr
    assert f"u1,{title}0,1," in done.stdout


@pytest.mark.parametrize(
    "command",
    ["export URL", "serve URL", "recommend URL", "train demo URL", "bench demo --seed URL", "URL"],
)
def test_a_password_in_the_wrong_place_is_not_printed(cli, command):
    done = cli(*command.replace("URL", "postgresql://shop:hunter@two2@localhost/db").split())
    assert done.returncode != 0
    assert "Error" in done.stderr
    assert "hunter" not in done.stdout + done.stderr
    assert "two2" not in done.stdout + done.stderr
