import codecs

import pytest

import likemind as lm

HEADER = "user,item,rating\n"
CLEAN = [("u1", "a", 4.0), ("u2", "b", 3.5)]


def test_ids_that_look_like_numbers_or_gaps_stay_as_they_are(write):
    ids = ["007", "7", "NA", "9007199254740993"]
    data = lm.load(write(HEADER + "".join(f"u,{id_},4\n" for id_ in ids)))
    assert sorted(data.items.ids) == sorted(ids)


def test_a_byte_order_mark_makes_no_phantom_user(write):
    assert lm.load(write(codecs.BOM_UTF8 + b"1,a,4\n1,b,3\n")).users.ids.to_list() == ["1"]


@pytest.mark.parametrize(
    "title", ["Ratings", "Ratings of March 2024", "Export, 3 March", "Title;;"]
)
@pytest.mark.parametrize("header", ["", "user;item;rating\r\n"])
def test_one_rating_under_a_title(rows, title, header):
    assert rows(f"{title}\r\n\r\n{header}u;a;4,5\r\n\r\n;;\r\n") == [("u", "a", 4.5)]


def test_a_quoted_separator(rows):
    assert rows('u,"a,b",4\n') == [("u", "a,b", 4.0)]


def test_a_late_fraction(rows):
    assert rows(HEADER + "".join(f"{user},a,4\n" for user in range(30_000)) + "late!!,a,3.5\n")[
        -1
    ] == ("late!!", "a", 3.5)


@pytest.mark.parametrize("blank", ["", " ", "NaN", "n/a", "NULL", "#DIV/0!"])
def test_a_blank_rating_is_set_aside_and_reported(write, capsys, blank):
    data = lm.load(write(f"{HEADER}u1,a,4\nu3,c,{blank}\nu2,b,3.5\n"))
    assert data.to_frame().rows() == CLEAN
    assert data.shape == (2, 2)
    assert "Set aside 1 row: 1 with no rating." in data.notes
    assert "1 with no rating" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (f"{HEADER}u1,a,4\nu2,b,four\n", "line 3, column 'rating'"),
        (f"Title\n\n{HEADER}u1,a,4\n\nu2,b,four\n", "line 6, column 'rating'"),
        (f'{HEADER}u1,"two\nlines",4\nu2,b,four\n', "line 4, column 'rating'"),
        ("u1,a,four\nu2,b,3\nu3,b,3\n", "line 1, column '3'"),
    ],
)
def test_a_word_as_a_rating_names_its_place(rows, content, place):
    with pytest.raises(lm.LikemindError, match=f"data.csv, {place}: 'four' is not a number"):
        rows(content)


def test_the_later_rating_counts_but_both_events_stay(write, rows):
    data = lm.load(write("user,item,rating,time\nu,a,1,2020-02-01\nu,a,5,2020-01-01\n"))
    assert data.rows.rating.tolist() == [1]
    assert "1 replaced by a later rating" in data.notes[1]
    assert len(rows("user,item,time\nu,a,2020-02-01\nu,a,2020-01-01\n")) == 2


def test_a_customer_is_the_same_after_a_spreadsheet(write):
    orders = write("CustomerID,StockCode\n17850.0,a\n17850,b\n13047.0,a\n")
    data = lm.load(orders, users=write("CustomerID,age\n17850,40\n13047,30\n", "users.csv"))
    assert data.users.ids.to_list() == ["13047", "17850"]
    assert data.users.attributes["age"].to_list() == [30, 40]


def test_our_own_escaped_export_is_read_back(tmp_path):
    from likemind._core.tables import write_table

    data = lm.Dataset({"user": ["u", "@v", "w"], "item": ["=1+1", "'=x", "<script>"]})
    write_table(data.to_frame(), tmp_path / "export.csv")
    assert lm.load(tmp_path / "export.csv").fingerprint == data.fingerprint


@pytest.mark.parametrize(
    "content",
    [
        "u1 a 4\nu2 b 3.5",
        " u1   a  4 \n u2 b \t3.5\n",
        "u1::a::4\ru2::b::3.5\r",
        "u1|a|4\nu2|b|3,5\n",
        'user, item, rating\nu1, "a", 4\nu2, "b", 3.5\n',
        "user,item,rating\nu1,a,4,\nu2,b,3.5,\n",
        "sep=;\nuser;item;rating\nu1;a;4\nu2;b;3,5\n",
        "# Exported on 2024-01-05, by cron\n#user\titem\trating\nu1\ta\t4\nu2\tb\t3.5\n",
        "0,1,2\nu1,a,4\nu2,b,3.5\n",
        "u0,a,\nu1,a,4\nu2,b,3.5\n",
        ",user,item,rating\n0,u1,a,4\n1,u2,b,3.5\n",
        "Who,,What\n USER ID ,Item-Id,Stars\nu1,a,4\nu2,b,3.5\nTotal,,7.5\n",
        "user,item,rating\nu1,a,4\nuser,item,rating\nu2,b,3.5\n",
        "user_id:token\titem_id:token\trating:float\nu1\ta\t4\nu2\tb\t3.5\n",
    ],
)
def test_each_form_gives_the_clean_rows(rows, content):
    assert rows(content) == CLEAN


@pytest.mark.parametrize(
    ("content", "items"),
    [
        ('user,item\nu,12" ruler\nv,6" ruler\n', ['12" ruler', '6" ruler']),
        ('user\titem\nu\t"Cats" live\nv\tb\n', ['"Cats" live', "b"]),
        ('"user";"item"\n"u";"a \\"b\\" c"\n', ['a "b" c']),
        ('user,item\nu,"say ""hi"""\n', ['say "hi"']),
        ('item,user\n"card, ",u\n"a, b",v\n', ["card,", "a, b"]),
        ('user,item\nu, ",a"\nv,b\n', [",a", "b"]),
        ("alice,The Big Film\nbob,A Small Film\n", ["The Big Film", "A Small Film"]),
    ],
)
def test_quotes_and_spaces_in_values(rows, content, items):
    assert sorted(item for _, item in rows(content)) == sorted(items)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}u1,a,4\nu2,b,c,3\nu3,b,3\n", "line 3: 4 fields, where the table has 3"),
        (f"{HEADER}u1,a,4,5\nu2,b,3,5\n", "line 2: 4 fields, where the table has 3"),
        (f'{HEADER}u1,a,4\nu2,"b,3\nu3,b,3\n', "line 3: a quote opens a value"),
        (HEADER, "has no rows"),
        ("u,a,four\n", "line 1, column '3': 'four' is not a number.*--column rating=none"),
        ("u,5,3,0,1\nv,4,0,2,2\n", "--matrix"),
        ("user,item,time\nu,a,1e30\n", "too far from today"),
        ("\n \n", "is empty"),
        ("user~item\nu~a\n", "--separator"),
        (bytes(range(128)) * 9, "is not text"),
    ],
)
def test_a_broken_file_names_the_cause(rows, content, message):
    with pytest.raises(lm.LikemindError, match=message):
        rows(content)


def test_a_cut_off_last_line_makes_no_user_of_half_an_id(write):
    data = lm.load(write("item,user,session\na,5001,s1\nb,5002,s2\nc,50"))
    assert data.users.ids.to_list() == ["5001", "5002"]
    assert "1 cut off" in data.notes[1]


@pytest.mark.parametrize(
    ("encoding", "item"),
    [
        *((name, "Crème brûlée") for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("cp1252", "São João"),
        ("cp1251", "Привет мир"),
        ("utf-8", "\N{MINUS SIGN}1"),
    ],
)
def test_encodings(rows, encoding, item):
    assert rows(f"{HEADER}u,{item},4\n".encode(encoding)) == [("u", item, 4.0)]


def test_a_guessed_code_page_is_never_silent(rows, capsys):
    [(_, item, _)] = rows(f"{HEADER}u,Książka,4\n".encode("cp1250"))
    said = capsys.readouterr().err
    assert f"it has {item[3]} {item[4]}." in said
    assert "--encoding cp1250" in said
    rows(f"{HEADER}u,Książka,4\n".encode())
    assert not capsys.readouterr().err


def test_options_say_what_is_not_recognised(rows):
    content = "who~what\nŁucja~żółć\n".encode("cp1250")
    form = {"separator": "~", "header": True, "encoding": "cp1250"}
    assert rows(content, columns={"user": "who", "item": "2"}, **form) == [("Łucja", "żółć")]


def test_utf8_is_never_taken_for_a_code_page(rows):
    lines = (
        f"{100 + n % 6},é{n % 7},{n % 9 / 2 + 1},2024-05-{n + 1:02} 1{n % 10}:30:00\n"
        for n in range(30)
    )
    assert rows("user_id,item_id,rating,timestamp\n" + "".join(lines))[0][1] == "é0"
