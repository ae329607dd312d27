import hashlib
import json
from unittest.mock import ANY

import polars as pl
import pytest

import likemind as lm

SHOPIFY = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,\
Lineitem sku,Billing Name,Billing Zip,Notes,Cancelled at,Vendor,Payment Method
#1,Ann@shop.test,paid,2025-03-01 10:00:00 +0100,2,Mug - Red,9.00,MUG-R,Ann A,111,"ring
twice",,Kiln,Visa
#1,,,,1,Tea,4.50,,,,,,Leaf,
#2,bo@shop.test,refunded,2025-03-02 10:00:00 +0100,1,Mug - Red,9.00,MUG-R,Bo B,222,,,Kiln,Visa
#2,bo@shop.test,,2025-03-02 10:00:00 +0100,1,Pot,30.00,POT,,,,,Kiln,
#3,bo@shop.test,paid,2025-03-03 10:00:00 +0100,1,Pot,30.00,POT,Bo B,222,,2025-03-04,Kiln,Visa
#4,ann@shop.test,partially_refunded,2025-03-05 10:00:00 +0100,1,Mug - Red,9.90,,Ann A,111,,,Kiln,
#5,,paid,2025-03-06 10:00:00 +0100,1,Tea,0.00,,,,,,Leaf,Cash
"""
PRODUCTS = """\
Handle,Title,Body (HTML),Vendor,Type,Option1 Name,Option1 Value,Variant SKU,Variant Price,Image Src
mug,Mug,<p>Big</p>,Kiln,Cups,Colour,Red,MUG-R,11.00,a.jpg
mug,,,,,,Blue,,12.00,
mug,,,,,,,,,b.jpg
"""


def table(data, *columns):
    """The rows, with the tests' addresses in place of their hashes."""
    addresses = {hashlib.sha256(f"{n}@x.test".encode()).hexdigest(): f"{n}@x.test" for n in "abg"}
    rows = data.to_frame().with_columns(pl.col("user").cast(pl.String).replace(addresses))
    return sorted(rows.select("user", "item", *columns).rows())


def attribute(data, name):
    return dict(zip(data.items.ids, data.items.attributes[name], strict=True))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_shopify_orders(write):
    data = lm.load(write(SHOPIFY), emails="keep")
    assert table(data, "basket", "quantity") == [
        ("#5", "Tea", "#5", 1),
        ("ann@shop.test", "MUG-R", "#1", 2),
        ("ann@shop.test", "MUG-R", "#4", 1),
        ("ann@shop.test", "Tea", "#1", 1),
    ]
    assert data.to_frame()["time"].dt.hour().to_list() == [9] * 4
    assert attribute(data, "price") == {"Tea": 4.5, "MUG-R": 9.9}
    assert data.items.matching({"price": {"max": 5}}).tolist() == [True, False]
    assert data.items.titles.to_list() == ["Tea", "Mug - Red"]
    assert set(data.items.derived) == set(data.items.attributes.columns)
    assert (data.users.attributes.width, data.context) == (0, {})
    assert "3 of cancelled or refunded orders" in data.notes[1]


def test_shopify_products_outrank_the_order_lines(write, tmp_path):
    write(SHOPIFY, "orders_export_1.csv")
    write(PRODUCTS, "products_export_1.csv")
    data = lm.load(tmp_path)
    assert attribute(data, "price") == {"Tea": 4.5, "MUG-R": 11, "Mug - Blue": 12}
    assert data.items.titles.to_list() == ["Tea", "Mug - Red", "Mug - Blue"]
    assert attribute(data, "category")["Mug - Blue"] == "Cups"
    assert not {"price", "title"} & set(data.items.derived)


def test_a_format_yields_to_options(write):
    path = write(SHOPIFY)
    assert lm.load(path, columns={"item": "Lineitem name"}).items.ids.to_list() == [
        "Tea",
        "Mug - Red",
    ]
    assert lm.load(path, context=["Payment Method"]).context == {"Payment Method": ("Cash", "Visa")}
    assert lm.load(path, format="none").rows.basket is None
    with pytest.raises(lm.LikemindError, match="Did you mean 'shopify'"):
        lm.load(path, format="shopfy")


def test_addresses_are_hashed_in_the_log_and_the_user_table(write):
    users = write("Email,First Name,Phone,tier\nANN@shop.test,Ann,555,gold\n", "customers.csv")
    data = lm.load(write(SHOPIFY), users=users)
    ann = data.users.code(hashlib.sha256(b"ann@shop.test").hexdigest())
    assert data.users.attributes.row(ann, named=True) == {"tier": "gold"}
    assert len(data.users) == 2
    assert "@" not in "".join(data.notes)


def test_woocommerce_order_export(write):
    data = lm.load(
        write(
            "Order Number,Order Status,Order Date,Email (Billing),SKU,Item #,"
            "Item Name,Quantity (- Refund),Item Cost\n"
            "1,Completed,2025-01-01,a@x.test,M,1,Mug,2,9\n1,,,,T,2,Tea,0,4\n2,Failed,2025-01-02,b@x.test,M,1,Mug,1,9\n"
        )
    )
    assert table(data, "quantity", "price") == [("a@x.test", "M", 2, 9)]


def test_woocommerce_lookup_beside_its_orders(write, tmp_path):
    write(
        "order_item_id,order_id,product_id,customer_id,date_created,product_qty,product_net_revenue\n"
        "1,10,7,1,2025-01-01,2,18\n2,11,7,1,2025-01-02,-1,-9\n3,12,8,2,2025-01-03,1,5\n",
        "wc_order_product_lookup.csv",
    )
    write(
        "order_id,status,customer_id\n10,wc-completed,1\n11,wc-completed,1\n12,wc-cancelled,2\n",
        "wc_order_stats.csv",
    )
    assert table(lm.load(tmp_path), "event", "price") == [
        ("1", "7", "purchase", 9),
        ("1", "7", "return", 9),
    ]


def test_woocommerce_rest_with_guests(write):
    def order(number, customer, email, *products):
        items = [
            {
                "id": 900,
                "name": f"N{each}",
                "product_id": each,
                "quantity": 1,
                "price": 2.5,
                "meta_data": [],
            }
            for each in products
        ]
        return {
            "id": number,
            "number": str(number),
            "order_key": "k",
            "status": "completed",
            "customer_id": customer,
            "billing": {"email": email},
            "line_items": items,
        }

    orders = [
        order(1, 2, "a@x.test", 7, 8),
        order(2, 0, "", 7),
        order(3, 0, "A@x.test", 9),
        order(4, 0, "b@x.test", 9),
        order(5, 3, "c@x.test"),
    ]
    assert table(lm.load(write(json.dumps(orders)))) == [
        ("2", "7"),
        ("2", "8"),
        ("2", "9"),
        ("b@x.test", "9"),
        ("number-2", "7"),
    ]


def test_magento_parents_children_and_refunds(write, tmp_path):
    write(
        "item_id,order_id,parent_item_id,product_id,product_type,name,qty_ordered,qty_refunded,price\n"
        "1,1,NULL,50,configurable,Tee,3.0000,1.0000,20.0000\n2,1,1,51,simple,Tee-S,3.0000,0.0000,0.0000\n"
        "3,1,NULL,60,simple,Cap,1.0000,1.0000,8.0000\n4,2,NULL,60,simple,Cap,1.0000,0.0000,8.0000\n"
        "5,3,NULL,60,simple,Cap,1.0000,0.0000,8.0000\n",
        "sales_order_item.csv",
    )
    write(
        "entity_id,state,customer_id,customer_email,customer_firstname\n1,complete,4,a@x.test,A\n2,closed,4,a@x.test,A\n3,new,NULL,g@x.test,G\n",
        "sales_order.csv",
    )
    assert table(lm.load(tmp_path), "quantity", "price") == [
        ("4", "50", 2, 20),
        ("g@x.test", "60", 1, 8),
    ]


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_ga4(write, form):
    def event(name, device, *items, user=None, order="(not set)"):
        return {
            "event_timestamp": 1_741_000_000_000_000,
            "event_name": name,
            "user_id": user,
            "user_pseudo_id": device,
            "event_params": [
                {"key": "x", "value": {"int_value": 1}},
                {"key": "ga_session_id", "value": {"int_value": 77}},
            ],
            "geo": {"city": "Oslo"},
            "ecommerce": {"transaction_id": order},
            "items": [{"item_id": each, "item_name": each.upper(), "price": 3.5} for each in items],
        }

    events = [
        event("view_item_list", "1.5", "a", "b"),
        event("login", "1.5", user="ann"),
        *[event("page_view", "2.5")] * 60,
        event("purchase", "2.5", "a", order="T1"),
        event("purchase", "2.5", "b", order="T2"),
        event("refund", "2.5", order="T2"),
    ]
    path = write(lines(*events))
    if form == "parquet":
        pl.DataFrame(events).write_parquet(path)
    data = lm.load(path)
    assert [tuple(map(str, row)) for row in table(data, "event", "session")] == [
        ("2.5", "a", "purchase", "77"),
        ("ann", "a", "impression", "77"),
        ("ann", "b", "impression", "77"),
    ]
    assert data.items.attributes.columns == ["item_name", "price"]


def test_segment_across_files(write, tmp_path):
    call = {"anonymousId": "x", "timestamp": "2025-01-01T00:00:00Z"}
    write(
        lines(
            call | {"event": "Product Viewed", "properties": {"product_id": "a", "price": 2}},
            call | {"type": "page", "name": "Home"},
        ),
        "day-1.jsonl",
    )
    write(
        lines(
            call | {"type": "identify", "userId": "ann", "traits": {"name": "Ann"}},
            call
            | {
                "event": "Order Completed",
                "properties": {"order_id": "o", "products": [{"product_id": "b", "price": 3}]},
            },
            call | {"event": "Product Reviewed", "properties": {"product_id": "b", "rating": 4}},
        ),
        "day-2.jsonl",
    )
    assert table(lm.load(tmp_path), "event", "rating", "price") == [
        ("ann", "a", "view", None, 2),
        ("ann", "b", "purchase", None, 3),
        ("ann", "b", "rating", 4, None),
    ]


def test_personalize_values_are_ratings_only_of_rating_events(write):
    head = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n1,1,1700000000,watch,0.75\n"
    assert table(lm.load(write(head + "1,2,1700000000,rating,4\n")), "rating") == [
        ("1", "1", None),
        ("1", "2", 4),
    ]
    assert not lm.load(write(head)).has_ratings


def test_gorse(write):
    data = lm.load(
        write(
            "feedback_type,user_id,item_id,time_stamp\n"
            "read,1,1,2024-01-01 08:00:00 +0800 CST\n"
            "star,1,2,0001-01-01 00:00:00 +0000 UTC\n"
        )
    )
    assert table(data, "event") == [("1", "1", "view"), ("1", "2", "save")]
    assert data.end_time == 1_704_067_200


def test_any_log_gets_fallbacks_statuses_and_prices(write):
    data = lm.load(
        write(
            "order_id,customer_id,email,sku,qty,line_total,status\n1,0,a@x.test,m,2,10,paid\n2,0,b@x.test,m,1,6,paid\n"
            "3,5,b@x.test,t,1,3,paid\n4,5,b@x.test,p,1,3,Canceled\n"
        )
    )
    assert table(data, "price") == [("5", "m", 6), ("5", "t", 3), ("a@x.test", "m", 5)]


def test_a_shared_device_joins_nobody(write):
    data = lm.load(write("user_id,anonymous_id,item\nann,d,a\nbo,d,b\n,d,c\n"))
    assert table(data) == [("ann", "a"), ("bo", "b"), ("d", "c")]


def test_personal_details_are_never_attributes(write):
    rows = "".join(
        f"{user},{item},N{user},{user} Road,card {user},{(user % 2 and 'NA') or 'EU'}\n"
        for user in range(6)
        for item in range(4)
    )
    data = lm.load(write("user,item,Name,Address 1,Payment Method,region\n" + rows))
    assert data.users.attributes.to_dict(as_series=False) == {"region": ["EU", "NA"] * 3}
    assert (data.items.attributes.width, data.context) == (0, {})


def test_a_table_with_another_id_is_not_joined(write, tmp_path):
    write("user,film_id,rating\nu,1,3\n", "ratings.csv")
    write("film_id,old_film_id\n1,2\n2,1\n", "films.csv")
    write("old_film_id,tag\n1,x\n2,y\n", "film_tags.csv")
    assert "tag" not in lm.load(tmp_path).items.attributes.columns


def test_order_numbers_that_count_within_a_user(write):
    data = lm.load(write("user,item,order_number\nu,a,1\nu,b,2\nv,a,1\n"))
    assert len(set(data.rows.basket)) == 3


def test_uuids_in_parquet(write):
    pl.DataFrame({"user": [bytes(range(16))], "item": [1]}).write_parquet(path := write(""))
    assert lm.load(path).users.ids[0] == "00010203-0405-0607-0809-0a0b0c0d0e0f"


def test_a_sale_price_comes_before_the_regular_one(write):
    items = write("ID,Name,Sale price,Regular price\n1,Mug,,9\n2,Pot,20,30\n", "products.csv")
    assert attribute(lm.load(write("user,product_id\nu,1\n"), items=items), "price") == {
        "1": 9,
        "2": 20,
    }


def test_what_a_spreadsheet_did_to_long_numbers(write):
    head = "event_timestamp;event_name;user_pseudo_id;item_id;item_name\n"
    data = lm.load(write(head + "1.741.600.000.000.000;view_item;7.5;4,00638E+12;Mug\n"))
    assert (data.end_time, data.items.ids.to_list()) == (1_741_600_000, ["Mug"])
    assert (
        "rounded event_timestamp"
        in lm.load(write(head + "1,7416E+15;view_item;7.5;a;Mug\n")).notes[-1]
    )


def test_user_0_with_two_devices_is_somebody(write):
    data = lm.load(write("user_id,anonymous_id,item\n0,a,x\n0,b,y\n1,c,x\n1,d,y\n"))
    assert data.users.ids.to_list() == ["0", "1"]


def test_two_exports_pasted_together(write):
    assert len(lm.load(write(SHOPIFY + SHOPIFY))) == 8


def test_shopify_orders_from_the_api(write):
    line = {"variant_id": 4, "sku": "S", "name": "Mug - Red", "quantity": 1, "price": "9.00"}
    order = {
        "name": "#1",
        "order_number": 1,
        "customer": {"id": 5},
        "financial_status": "paid",
        "line_items": [line],
    }
    data = lm.load(
        write(
            json.dumps(
                {"orders": [order, order | {"order_number": 2, "financial_status": "voided"}]}
            )
        )
    )
    assert (table(data, "price"), data.items.titles[0]) == ([("5", "S", 9)], "Mug - Red")


def test_lines_as_json_in_a_cell(write):
    text = 'user,products\nu,"[{""sku"":""a"",""qty"":2},{""sku"":""b""}]"\n'
    assert table(lm.load(write(text)), "quantity") == [("u", "a", 2), ("u", "b", 1)]


def test_records_with_a_users_baskets(write):
    data = lm.load(write('[{"user": "u", "items": [["a", "b"], ["c"]]}]'))
    assert data.rows.basket.tolist() == [0, 0, 1]


def test_ga4_without_parameters(write):
    event = {
        "event_name": "view_item",
        "user_pseudo_id": "d",
        "event_params": [],
        "items": [{"item_id": "a"}],
    }
    assert table(lm.load(write(lines(event, event)))) == [("d", "a")] * 2


def test_the_wrong_export_is_named(write):
    with pytest.raises(lm.LikemindError, match="with --items"):
        lm.load(write(PRODUCTS))
    with pytest.raises(lm.LikemindError, match="no shopify export"):
        lm.load(write("user,item\nu,a\n"), format="shopify")


def test_a_model_file_holds_no_address_and_still_answers_to_one(write, tmp_path):
    lm.ItemKNN().fit(lm.load(write(SHOPIFY))).save(path := tmp_path / "shop.model")
    model = lm.load_model(path)
    assert "@" not in "".join([*model.data.users.ids, *model.data.notes])
    found = model.recommend(["#5", "Ann@shop.test"], repeats=False)
    assert found.select("user", "item").rows() == [("#5", "MUG-R")]
    assert model.data.users.codes(["ann@shop.test", "eve@shop.test"] * 40)[:2].tolist() == [1, -1]


def test_a_plain_log_keeps_the_ids_that_it_has(write):
    path = write("email,sku\na@x.test,m\n")
    assert lm.load(path).users.ids.to_list() == ["a@x.test"]
    assert "@" not in lm.load(path, emails="hash").users.ids[0]


@pytest.mark.parametrize("told_by", ["refunds", "current_quantity"])
def test_shopify_lines_that_were_refunded(write, told_by):
    items = [{"id": n, "variant_id": n, "sku": f"S{n}", "quantity": n} for n in (1, 2, 3)]
    refunds = [{"refund_line_items": [{"line_item_id": n, "quantity": 1}]} for n in (1, 3, 3)]
    if told_by == "current_quantity":
        items = [each | {told_by: left} for each, left in zip(items, (0, 2, 1), strict=True)]
    order = {"order_number": 1, "customer": {"id": 5}, "financial_status": "partially_refunded"}
    order |= {"line_items": items, "refunds": refunds, "test": False}
    answer = {"orders": [order, order | {"order_number": 2, "test": True, "refunds": []}]}
    for source in (write(json.dumps(answer)), answer | {"page": {"next": None}}):
        assert table(lm.load(source), "quantity") == [(ANY, "S2", 2), (ANY, "S3", 1)]


def test_refunds_in_any_log(write):
    text = (
        "order_id,user,sku,qty,refunded_qty,status\n1,u,a,3,1,paid\n1,u,b,1,-1,paid\n"
        "2,u,c,1,0,Returned\n3,u,d,1,0,Cancelled by customer\n4,u,a,-2,0,refunded\n"
    )
    assert table(lm.load(write(text)), "event", "quantity") == [
        ("u", "a", "purchase", 2),
        ("u", "a", "return", 2),
    ]


def test_a_trackers_refund_finds_its_buyer_and_a_reload_buys_nothing(write):
    data = lm.load(
        write(
            "event_timestamp,event_name,user_pseudo_id,transaction_id,item_id,quantity\n"
            "1700000001,purchase,d,T1,a,1\n1700000002,purchase,d,T1,a,1\n"
            "1700000003,refund,server,T1,a,1\n"
        )
    )
    assert table(data, "event") == [("d", "a", "purchase"), ("d", "a", "return")]
    assert data.rejected.indices.tolist() == [0]


def test_segment_products_with_a_bare_id(write):
    call = {"anonymousId": "x", "timestamp": "2025-01-01T00:00:00Z", "event": "Order Completed"}
    viewed = call | {"event": "Product Viewed", "properties": {"product_id": "a"}}
    data = lm.load(write(lines(viewed, call | {"properties": {"products": [{"id": "b"}]}})))
    assert table(data, "event") == [("x", "a", "view"), ("x", "b", "purchase")]


def test_recbole_sets_name_their_ids_freely(write):
    assert table(lm.load(write("session_id:token\tartist_id:token\n1\ta\n"))) == [("1", "a")]


def test_magento_as_pandas_saves_it(write):
    head = "increment_id,customer_id,parent_item_id,product_id,qty_ordered\n"
    assert table(lm.load(write(head + "01,4,0.0,5,1\n01,4,1.0,6,1\n")), "basket") == [
        ("4", "5", "01")
    ]


def test_personal_details_are_found_by_their_values_too():
    people = range(30)
    users = {
        "user": people,
        "nimi": [f"Person {n}" for n in people],
        "x": [f"+44 20 7946 000{n % 2}" for n in people],
        "given_name": ["Ann", "Bo"] * 15,
        "dob": ["1990-01-02"] * 30,
        "zip": [f"0{n}" for n in people],
        "tier": ["gold", "new"] * 15,
    }
    rows = [
        {"user": n, "item": item, "Toimitus": f"{n} Long Road", "by": f"{(n + item) % 3}@x.test"}
        for n in people
        for item in range(3)
    ]
    data = lm.load(rows, users=users)
    assert (data.users.attributes.columns, data.context) == (["zip", "tier"], {})


def test_an_order_number_is_never_offered_as_the_item(write):
    with pytest.raises(lm.LikemindError, match="item=NAME"):
        lm.load(write("order_id,customer_id,line_item_1\n1,2,name:Mug\n"))


def test_a_frame_reads_like_its_file(write):
    path = write(SHOPIFY)
    assert lm.load(pl.read_csv(path)).to_frame().equals(lm.load(path).to_frame())


def test_reading_a_dataset_again_keeps_its_order_and_what_came_from_the_log():
    rows = {"user": [1, 1, 1, 2], "item": ["c", "a", "b", "a"], "price": [1, 2, 3, 2]}
    again = lm.load(lm.load(rows), weights={"view": 2})
    assert again.sequences.items.tolist() == [2, 0, 1, 0]
    assert again.items.derived == ("price",)


def test_the_advice_about_a_tills_address_works(write):
    path = write(
        "Name,Email,Lineitem quantity,Lineitem name\n"
        + "".join(f"#{n},{n if n < 30 else 'Till'}@x.test,1,Mug {n % 3}\n" for n in range(90))
    )
    with pytest.raises(lm.LikemindError, match="--guest") as error:
        lm.load(path)
    offered = str(error.value).partition("--guest ")[2].partition(".")[0]
    assert [len(lm.load(path, guest=each).users) for each in (offered, "till@x.test")] == [90, 90]


def test_a_frame_for_a_model_follows_the_rules_of_exports(write):
    shopify = pl.read_csv(write(SHOPIFY))
    assert lm.Popular().fit(shopify).data.fingerprint == lm.load(shopify).fingerprint
    orders = {"user": [1, 2], "item": [7, 8], "order": [1, 2], "status": ["paid", "cancelled"]}
    assert lm.Popular().fit(orders).data.users.ids.to_list() == [1]
