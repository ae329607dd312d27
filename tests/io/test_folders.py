import polars as pl
import pytest

import likemind as lm


def test_user_and_item_tables_are_found_beside_the_interactions(write, tmp_path):
    write("order_id,customer_id,product_id\n1,u1,a\n1,u1,b\n2,u2,a\n", "orders.csv")
    write("id,age\nu1,30\nu3,50\n", "customers.csv")
    write("product_id,name,category\na,Lamp,home\nb,Ball,toys\n", "catalogue.csv")
    write("store,city\n1,Oslo\n", "stores.csv")
    write('Some "notes, on\nthis export,,,\n', "notes.txt")
    data = lm.load(tmp_path)
    assert data.users.attributes["age"].to_list() == [30, None, 50]
    assert data.items.titles.to_list() == ["Lamp", "Ball"]
    assert "1 of the 2 users" in data.notes[1]
    assert "stores.csv" in data.notes[-1]


@pytest.mark.parametrize("source", ["", "*.csv"])
def test_parts_may_differ_in_dialect_and_column_order(write, tmp_path, source):
    write("user,item,rating\nu1,a,4\n", "january.csv")
    write("Rating;Item;User\n3,5;b;u2\n", "february.csv")
    write("user,item,rating\n", "march.csv")
    assert lm.load(tmp_path / source).to_frame().rows() == [("u1", "a", 4), ("u2", "b", 3.5)]


def test_an_error_names_the_part(write, tmp_path):
    write("user,item,rating\nu1,a,4\n", "part-1.csv")
    write("user,item,rating\nu1,b,4\nu2,a,x\n", "part-2.csv")
    with pytest.raises(lm.LikemindError, match=r"part-2\.csv, line 3"):
        lm.load(tmp_path)


@pytest.mark.parametrize("second", ["u2,b,3\n", "user,rating\nu2,3\n", "user,item\nu2,b\n"])
def test_a_part_unlike_the_others_is_never_passed_over(write, tmp_path, second):
    write("user,item,rating\nu1,a,4\n", "ratings-1.csv")
    write(second, "ratings-2.csv")
    with pytest.raises(lm.LikemindError, match=r"ratings-2\.csv"):
        lm.load(tmp_path)


def test_two_unlike_logs_ask_for_a_choice(write, tmp_path):
    write("user,item,rating\nu1,a,4\n", "ratings.csv")
    write("user,item,event\nu1,a,view\n", "events.csv")
    with pytest.raises(lm.LikemindError, match=r"events\.csv, ratings\.csv\. Name one"):
        lm.load(tmp_path)


def test_files_named_for_events_give_their_type(write, tmp_path):
    write("user,item\nu,a\n", "views.csv")
    write("user,item\nu,b\n", "purchases.csv")
    assert lm.load(tmp_path).to_frame().rows() == [("u", "a", "view"), ("u", "b", "purchase")]


def test_train_and_test_files_are_a_given_split(write, tmp_path):
    write("1 1 4\n1 2 3\n", "train.txt")
    write("1 3 5\n", "test.txt")
    assert lm.load(tmp_path).rows.fold.tolist() == [0, 0, 1]


def test_the_whole_does_not_leak_into_the_train_file_beside_it(write, tmp_path):
    for name, items in (("ratings", "ab"), ("train", "a"), ("test", "b")):
        write("user,item,rating\n" + "".join(f"u,{item},3\n" for item in items), f"{name}.csv")
    assert lm.load(tmp_path).rows.fold.tolist() == [0, 1]


def test_our_own_output_in_the_folder_is_no_input(write, tmp_path):
    write("user,item,rating\nu,a,4\n", "ratings.csv")
    write("user,rmse\nu,0.3\n", "report/per-user.csv")
    write("file,line,reason,user,item,rating\nratings.csv,2,replaced,u,b,1\n", "aside.csv")
    data = lm.load(tmp_path)
    assert (len(data), data.users.attributes.width) == (1, 0)


def test_parts_may_lie_below_the_catalogue(write, tmp_path):
    write("sku,name\na,Lamp\n", "products.csv")
    for month in "12":
        write(f"user,sku\nu{month},a\n", f"orders/{month}.csv")
    data = lm.load(tmp_path)
    assert (len(data), data.items.titles.to_list()) == (2, ["Lamp"])


def test_partition_folders_are_columns(write, tmp_path):
    for day in ("2024-01-01", "2024-01-02"):
        pl.DataFrame({"user": [1], "item": [2]}).write_parquet(
            write("", f"date={day}/part-0.parquet")
        )
    write("", "_SUCCESS")
    assert [time.day for time in lm.load(tmp_path).to_frame()["time"]] == [1, 2]


def test_the_original_movielens_layout(write, tmp_path):
    write("1::1::5::978300760\n1::2::3::978302109\n", "ratings.dat")
    write("1::F::1::10::02460\n", "users.dat")
    write(
        '1::"Misérables", Les: II (1995)::Drama|War\n2::Heat (1995)::Action\n'.encode("latin-1"),
        "movies.dat",
    )
    write("1::1::great::1215184630\n", "tags.dat")
    data = lm.load(tmp_path)
    assert data.users.attributes.row(0) == ("F", 1, "pupil", "02460")
    assert data.items.attributes.row(0) == ('"Misérables", Les: II (1995)', ["Drama", "War"], 1995)
    assert data.end_time == 978302109


def test_parts_are_read_in_the_order_of_their_numbers(write, tmp_path):
    for part, stars in ((2, 1), (10, 5)):
        write(f"user,item,rating\nu,a,{stars}\n", f"part-{part}.csv")
    assert lm.load(tmp_path).to_frame().rows() == [("u", "a", 5)]
