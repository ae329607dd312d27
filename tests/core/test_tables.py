import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from likemind._core.tables import for_spreadsheets, unescaped


def test_formulas_become_text_and_numbers_stay():
    table = pl.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-5", "a=b", None], "n": [-1] * 6})
    assert for_spreadsheets(table).to_dict(as_series=False) == {
        "'=name": ["'=1+1", "'@x", "'-2+3", "-5", "a=b", None],
        "n": [-1] * 6,
    }


@given(st.lists(st.text("'=-+@5a\t"), min_size=1))
def test_escaping_can_be_undone(texts):
    escaped = for_spreadsheets(pl.DataFrame({"text": texts}))
    assert escaped.select(unescaped(pl.col("text"))).to_series().to_list() == texts
