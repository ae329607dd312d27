from pathlib import Path

import pytest

from likemind._core.redaction import redacted


@pytest.mark.parametrize("password", ["s3cret", "s3@cret", "s3/cr?e#t", "s3 cret", "s3:c%40ret"])
def test_a_urls_password_is_hidden_whatever_it_holds(password):
    url = f"postgresql://shop:{password}@db:5432/shop"
    assert redacted(f"No file {url}.") == "No file postgresql://shop:***@db:5432/shop."
    assert redacted(str(Path("/srv", url))) == "/srv/postgresql:/shop:***@db:5432/shop"


def test_other_forms():
    assert redacted("host=db password = 's3 \\'cret' user=u") == "host=db password = *** user=u"
    assert redacted("postgres://db/shop?password=s3@cret") == "postgres://db/shop?password=***"
    assert redacted("https://me:s3cret@site/a.csv") == "https://me:***@site/a.csv"


@pytest.mark.parametrize(
    "text", ["postgresql://shop@db:5432/shop", "http://localhost:8000 has a@b", "ndcg:k=3 ndcg@10"]
)
def test_text_without_a_password_is_unchanged(text):
    assert redacted(text) == text
