import pytest

import likemind as lm


def in_order(data, *columns):
    """The rows in the order of the file."""
    rows = data.rows
    frame = data.to_frame().select("user", "item", *columns)
    return [row for _, row in sorted(zip(rows.arrival.tolist(), frame.rows(), strict=True))]


@pytest.mark.parametrize(
    "text",
    [
        "u c a c\nv b\n",
        "u,c,a,c\r\n\r\nv,b,,\r\n",
        "u\tc a c\nv\tb\n",
        'user_id,items\nu,"c,a,c"\nv,b\n',
        '{"u": ["c", "a", "c"], "v": ["b"]}',
    ],
)
def test_sequences_keep_their_order_and_repeats(write, text):
    data = lm.load(write(text), format="sequences")
    assert in_order(data) == [("u", "c"), ("u", "a"), ("u", "c"), ("v", "b")]


def test_a_folder_gives_times_and_titles(write, tmp_path):
    write("1 8 7\n2 7\n", "sequences.txt")
    write("1 1600000000 1600000100\n2 1600000050\n", "times.txt")
    write('item,title\n7,"Lamp, red"\n8,Bulb\n', "titles.csv")
    data = lm.load(tmp_path, format="sequences")
    assert [row[2].timestamp() - 1.6e9 for row in in_order(data, "time")] == [0, 100, 50]
    assert data.items.titles.to_list() == ["Lamp, red", "Bulb"]
    write("1 1600000000\n2 1600000100 1600000050\n", "times.txt")
    with pytest.raises(lm.LikemindError, match="a time for each item"):
        lm.load(tmp_path, format="sequences")


def test_test_sessions_are_not_the_training_sessions(write, tmp_path):
    train, test = write("a b\n", "train_sessions.txt"), write("b c\nc\n", "test_cases.txt")
    for data in (
        lm.load(tmp_path, format="sessions"),
        lm.load(train, test=test, format="sessions"),
    ):
        assert in_order(data) == [("1", "a"), ("1", "b"), ("2", "b"), ("2", "c"), ("3", "c")]
        assert data.rows.fold.tolist() == [0, 0, 1, 1, 1]
        assert data.rows.session.tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    "text", ['oat milk,"figs, dry"\noat milk\n', '[["oat milk", "figs, dry"], ["oat milk"]]']
)
def test_baskets_by_line(write, text):
    assert in_order(lm.load(write(text), format="baskets"), "basket") == [
        ("1", "oat milk", "1"),
        ("1", "figs, dry", "1"),
        ("2", "oat milk", "2"),
    ]


def test_users_with_their_baskets_in_json(write):
    data = lm.load(write('{"7": [[3, 1], [2]], "8": [[1], [3]]}'))
    assert in_order(data, "basket") == [
        ("7", "3", "0"),
        ("7", "1", "0"),
        ("7", "2", "1"),
        ("8", "1", "2"),
        ("8", "3", "3"),
    ]


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("1 5 6 7 2\n2 5 1\n3 9 8 7 6 5\n", "sequences"),
        ("5 6 7 2 1\n7 5\n5 8 7\n", "sessions"),
        ("ham,egg\negg,oat,ham\nfig,ham,oat,egg,nut\n", "baskets"),
    ],
)
def test_the_format_is_named_when_it_is_not_given(write, text, format):
    with pytest.raises(lm.LikemindError, match=f"Add --format {format} "):
        lm.load(write(text))


def test_a_matrix_without_labels_keeps_its_first_row_and_column(write, tmp_path):
    write("4 0 0\n0 0 2\n", "train.ascii")
    write("0 5 0\n0 0 0\n", "test.ascii")
    data = lm.load(tmp_path, format="matrix")
    assert data.to_frame().rows() == [("1", "1", 4), ("1", "2", 5), ("2", "3", 2)]
    assert data.rows.fold.tolist() == [0, 1, 0]


def test_options_on_a_dataset_keep_its_order(write):
    data = lm.load(lm.load(write("u c a b\n"), format="sequences"), context=[])
    assert (data.ordered, [item for _, item in in_order(data)]) == (True, ["c", "a", "b"])


def test_numbers_as_labels_of_a_matrix(rows):
    assert rows(",1,2\n7,5,0\n", matrix=True) == [("7", "1", 5)]
    assert rows("a,b\n5,0\n5,2\n", matrix=True) == [("1", "a", 5), ("2", "a", 5), ("2", "b", 2)]
    assert rows("u,4,4\nv,0,2\n", matrix=True) == [("u", "1", 4), ("u", "2", 4), ("v", "2", 2)]
    assert rows("5,3,0\n0,0,1\n", matrix=True) == [("1", "1", 5), ("1", "2", 3), ("2", "3", 1)]
