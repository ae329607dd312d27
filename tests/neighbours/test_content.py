import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likemind as lm
from likemind.data.features import AttributeEncoder
from likemind.neighbours import attributes
from likemind.neighbours.content import content_index
from likemind.neighbours.index import Targets
from likemind.neighbours.measures import Measure

TITLES = [
    "Red <b>tea</b> mug",
    "Blue tea mug",
    "Brass desk lamp",
    "Café lamp",
    "緑茶",
    "紅茶",
    None,
]
ROWS = {"user": ["a", "a", "b", "b", "c", "c", "d"], "item": list(range(7))}
# Three tight groups in a narrow cone, as a language model gives them.
_random = np.random.default_rng(0)
VECTORS = 5 + _random.normal(size=(3, 12))[np.arange(90) % 3] + _random.normal(0, 0.1, (90, 12))
PLAIN = {"user": [f"u{code % 33}" for code in range(180)], "item": [*range(90)] * 2}


def shop(**columns):
    return lm.Dataset(ROWS, items={"item": list(range(7)), "Description": TITLES, **columns})


def embedded(column, name="features"):
    return lm.Dataset(PLAIN, items={"item": list(range(90)), name: column})


def test_text_cosines_are_those_of_tf_idf():
    cosines = content_index(shop().items, "text").to_items(np.arange(7))
    twice, once = np.log(8 / 3) + 1, np.log(8 / 2) + 1
    assert cosines[0, 1] == pytest.approx(2 * twice**2 / (2 * twice**2 + once**2))
    assert np.argwhere(np.triu(cosines, 1)).tolist() == [[0, 1], [2, 3], [4, 5]]
    assert cosines.diagonal() == pytest.approx([1] * 6 + [0])


def test_parts_keep_to_their_columns():
    items = shop(colour=["x", "y", "x", "y", "x", "y", "x"]).items
    alike = {
        part: (content_index(items, part).between(0, np.array([1, 2])) > 0).tolist()
        for part in ("text", "attributes", "all")
    }
    assert alike == {"text": [True, False], "attributes": [False, True], "all": [True, True]}
    assert content_index(shop().items, "attributes") is None
    assert content_index(lm.Dataset(ROWS).items) is None


@pytest.mark.parametrize("with_vectors", [False, True])
def test_every_method_gives_the_same_cosines(with_vectors):
    data = shop(price=[1, 2, 9, 8, 3, 4, 5], **{"vec": VECTORS[:7]} if with_vectors else {})
    index, codes = content_index(data.items), np.arange(7)
    table = index.to_items(codes)
    assert np.allclose(index.between(codes[:, None], codes), table, atol=1e-6)
    assert not index.between(codes, -1).any()
    assert index.nearest(data.items.attributes, 1)[0].ravel().tolist() == codes.tolist()
    np.fill_diagonal(table, 0)
    best = np.where(table >= np.sort(table)[:, [-2]], table.clip(min=0), 0)
    assert np.allclose(index.neighbours(2).to_scipy().toarray(), best, atol=1e-6)


@pytest.mark.parametrize("key", ["title", "Description"])
def test_a_new_item_gets_neighbours_from_its_title(key):
    model, new = lm.ItemKNN().fit(shop()), {"item": [99], key: ["CAFE table lamp"]}
    similar = model.similar(99, n=2, catalogue=new)
    assert similar["item"].to_list() == [3, 2]
    assert "Café lamp" in str(model.explain("b", 99, catalogue=new))


@pytest.mark.parametrize(
    "column",
    [
        VECTORS,
        VECTORS.tolist(),
        pd.Series(list(VECTORS)),
        pl.Series(VECTORS.tolist()),
        [json.dumps(row) for row in VECTORS.tolist()],
        [str(row) for row in VECTORS],
    ],
    ids=["matrix", "lists", "pandas", "polars", "json", "printed"],
)
def test_embeddings_are_read_in_any_form(column):
    data = embedded(column)
    assert np.allclose(data.items.attributes["features"].to_numpy(), VECTORS)
    assert any("embeddings of 12 numbers" in note for note in data.notes)


def test_embeddings_in_a_csv_reach_models_files_and_new_items(tmp_path):
    texts = [json.dumps(row) for row in VECTORS.tolist()]
    texts[4], texts[5], texts[6] = None, "[1.5, 2.5]", json.dumps([np.nan] * 12)
    pl.DataFrame({"item": range(90), "embedding": texts}).write_csv(tmp_path / "items.csv")
    data = lm.load(PLAIN, items=tmp_path / "items.csv")
    assert any("2 values of another length" in note for note in data.notes)
    lm.Content().fit(data).save(tmp_path / "model")
    model = lm.load_model(tmp_path / "model")
    assert set(model.recommend(history=[1], n=5)["item"] % 3) == {1}
    new = {"item": [99, 100], "embedding": [VECTORS[2].tolist(), [1.0]]}
    assert set(model.similar(99, catalogue=new)["item"] % 3) == {2}
    assert set(model.similar(100, catalogue=new)["source"]) == {"popular"}


def test_embeddings_survive_a_store(tmp_path):
    from likemind.cli.app import main

    pl.DataFrame(PLAIN).write_csv(tmp_path / "events.csv")
    pl.DataFrame({"item": range(90), "features": VECTORS}).write_parquet(tmp_path / "i.parquet")
    url = f"sqlite:///{tmp_path}/store.db"
    main(["import", f"{tmp_path}/events.csv", "--items", f"{tmp_path}/i.parquet", "--store", url])
    items = lm.load(url).items
    stored = items.attributes["features"].to_numpy()[items.codes(range(90))]
    assert np.allclose(stored, VECTORS)


def test_lists_of_sizes_stay_tags_and_deeper_lists_get_a_note():
    sizes = embedded([[7.5, 8.0, 8.5], [8.0, 8.5, 9.0]] * 45, "sizes").items.attributes["sizes"]
    assert sizes[0].to_list() == ["7.5", "8", "8.5"]
    notes = embedded(pl.Series([[[1.0], [2.0]]] * 90)).notes
    assert any(note.startswith("Left out features") for note in notes)


@pytest.mark.parametrize("name", ["pearson", "euclidean", "jaccard"])
def test_shortlists_find_nearly_the_same_neighbours_from_few_pairs(name, monkeypatch):
    random = np.random.default_rng(0)
    columns = {"kind": random.integers(20, size=3000).astype(str), "price": random.random(3000)}
    frame = pl.DataFrame(columns)
    vectors, measure = AttributeEncoder.fit(frame).encode(frame), Measure(name)
    exact = attributes.nearest_of_each(vectors, measure, 5)
    sizes, among = [], attributes.AttributeIndex.among
    monkeypatch.setattr(attributes, "_FEWEST_FOR_SHORTLISTS", 0)
    monkeypatch.setattr(
        attributes.AttributeIndex, "among", lambda *a: sizes.append(len(a[1])) or among(*a)
    )
    found = attributes.nearest_of_each(vectors, measure, 5)
    assert 0 < max(sizes) < 330
    assert found.data.sum() == pytest.approx(exact.data.sum(), rel=0.01)
    first = Targets(vectors.block(99, 100), np.int32([-1]))
    whole = attributes.AttributeIndex.of(vectors, measure).rows(first).to_scipy().toarray()[0]
    assert np.allclose(whole[found.row(99)[0]], found.row(99)[1])
