import pytest

from likemind._core.errors import LikemindError
from likemind._core.settings import Range, Settings, setting
from likemind._core.specs import expand_spec, format_spec, parse_spec


class Example(Settings):
    size: int = setting(1, "A size.", ge=1, search=Range(1, 9))
    rate: float | None = setting(0.5, "A rate.")
    parts: tuple[str, ...] = setting((), "Some parts.")
    inner: str = setting("a", "Another spec.")


def test_a_grid_has_every_combination_in_order():
    name, points = expand_spec(" knn : k=1/2, min-overlap = 3/4 ")
    assert name == "knn"
    assert [(p["k"], p["min_overlap"]) for p in points] == [
        tuple(s) for s in ("13", "14", "23", "24")
    ]


@pytest.mark.parametrize(
    "values",
    [
        {"rate": None},
        {"size": 3, "rate": 1e22},
        {"inner": "x:a=1,b=(y:c=2)"},
        {"parts": ("x:a=1,b=2", "y", "z:c=p+q")},
    ],
)
def test_settings_survive_a_trip_through_their_spec(values):
    spec = format_spec("example", Example(**values).given())
    assert Example.parse(*parse_spec(spec)) == Example(**values)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("x:size", "key=value"),
        ("x:size=1/", "key=value"),
        ("x:size=1,size=2", "twice"),
        ("x:inner=(a", "parentheses"),
        ("x:rate=nan", "finite"),
        ("x:sise=2", "Did you mean 'size'"),
        ("x:" + ",".join(f"{key}=1/2/3/4" for key in "abcdefghijklmnop"), "10,000"),
    ],
)
def test_a_bad_spec_is_refused(spec, message):
    with pytest.raises(LikemindError, match=message):
        Example.parse(*parse_spec(spec))


def test_the_search_space_sits_beside_the_setting():
    assert Example.search_space() == {"size": Range(1, 9)}
