from datetime import UTC, datetime

import pytest

import likemind as lm

MOMENT = datetime(2020, 4, 25, 15, 4, 5, tzinfo=UTC)


def times(values, **options):
    frame = {"user": list(range(len(values))), "item": [1] * len(values), "time": values}
    return lm.load(frame, **options).to_frame()["time"].to_list()


SPELLINGS = [
    "2020-04-25T15:04:05Z",
    "2020-04-25 15:04:05 UTC",
    "2020-04-25 15:04:05.000",
    "2020-04-25T17:04:05+02:00",
    "2020-04-25 20:34:05 +0530",
    "2020-04-25 11:04:05-04",
    "2020/04/25 15:04:05",
    "25/04/2020 15:04:05",
    "25.04.20, 15:04:05",
    "25-Apr-2020 3:04:05 pm",
    "April 25th, 2020 at 3:04:05 PM",
    "Sat, 25 Apr 2020 08:04:05 PDT",
    "Sat Apr 25 15:04:05 +0000 2020",
    "Sat Apr 25 2020 17:04:05 GMT+0200 (CEST)",
    "25/Apr/2020:15:04:05 +0000",
    "20200425T150405Z",
    "1587827045",
    "1587827045000",
    "1.587827045E+09",
]


@pytest.mark.parametrize(
    "spelt", [*SPELLINGS, "4/25/2020 3:04:05 PM", 1587827045000000000, 20200425150405, MOMENT]
)
def test_spellings(spelt):
    assert times([spelt]) == [MOMENT]


def test_spellings_may_mix():
    assert set(times(SPELLINGS)) == {MOMENT}


def test_noon_and_midnight():
    assert [time.hour for time in times(["1 May 2020 12:00 AM", "1 May 2020 12:00 PM"])] == [0, 12]


def test_one_date_settles_the_order_of_all():
    assert [time.month for time in times(["03/04/2020", "25/04/2020"])] == [4, 4]
    assert [time.month for time in times(["03/04/2020", "04/25/2020"])] == [3, 4]


def test_an_order_that_nothing_settles_is_asked_for():
    with pytest.raises(lm.LikemindError, match=r"'03/04/2020'.*date_order='dmy'"):
        times(["01/01/2020", "03/04/2020"])
    assert times(["03/04/2020"], date_order="mdy")[0].month == 3
    assert times(["03-04-20"], date_order="ymd")[0].year == 2003


@pytest.mark.parametrize(
    "second", ["04/25/2020", "31/02/2020", "25/04/2020 25:00", "25/04/2020 10:00 XYZ", "12", "soon"]
)
def test_what_is_no_time_is_refused(second):
    with pytest.raises(lm.LikemindError, match="row 1, column 'time'"):
        times(["25/04/2020", second, "26/04/2020"])


def test_a_row_without_a_time_stays_as_the_earliest():
    assert [time.day for time in times(["2020-04-25", "", "2020-04-20", None])] == [25, 20, 20, 20]


def test_a_date_and_a_clock_in_two_columns():
    data = lm.Dataset({"user": [1], "item": [1], "Date": ["2020-04-25"], "Time": ["15:04:05"]})
    assert data.end_time == MOMENT.timestamp()


def test_a_spreadsheets_serial_days(tmp_path):
    (tmp_path / "data.csv").write_text("user,item,date\n1,1,43946.5\n")
    assert lm.load(tmp_path / "data.csv").to_frame()["time"][0] == datetime(
        2020, 4, 25, 12, tzinfo=UTC
    )


def test_context_from_the_time():
    frame = {"user": [1, 2, 3], "item": [1] * 3, "time": [MOMENT, datetime(1969, 12, 1, 5), None]}
    data = lm.Dataset(frame, context=["part-of-day", "weekend", "Season"])
    assert data.to_frame().select("part-of-day", "weekend", "season").rows() == [
        ("afternoon", "weekend", "spring"),
        ("night", "weekday", "winter"),
        (None, None, None),
    ]


def test_a_column_wins_over_the_time():
    frame = {"user": [1], "item": [1], "time": [MOMENT], "season": ["sale"]}
    assert lm.Dataset(frame, context=["season"]).context == {"season": ("sale",)}
