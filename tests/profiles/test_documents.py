import polars as pl
import pytest

import likemind as lm
from likemind.profiles.documents import read_profiles, write_profiles, write_transactions
from likemind.profiles.extractor import ProfileExtractor

FORMATS = pytest.mark.parametrize("suffix", [".json", ".xml"])
ODD_IDS = ["007", "7", "<a>&\"'", "é\x01\rx"]


@pytest.fixture(scope="module")
def data():
    frame = {
        "user": ODD_IDS * 2,
        "item": ["a"] * 4 + ["b"] * 4,
        "event": ["view", "purchase"] * 4,
        "rating": [None, 4.1] * 4,
        "time": [1_700_000_000.5 + day * 86_400 for day in range(8)],
    }
    users = pl.DataFrame(
        {"user": ["007", "7"], "age in years": [31, None], "tags": [["x", "y"], ["z"]]}
    )
    return lm.Dataset(frame, users, pl.DataFrame({"item": ["a", "b"], "category": ["<b>", "toys"]}))


@FORMATS
def test_profiles_come_back_whole(data, tmp_path, suffix):
    labels = pl.DataFrame({"user": ["7"], "category": ["<b>"]})
    profiles = list(ProfileExtractor.learn(data, labels=labels).profiles(data, ODD_IDS))
    assert profiles[0].attributes == {"age in years": 31, "tags": ["x", "y"]}
    assert profiles[1].interactions[0] == {
        "item": "a", "rating": 4.1, "time": "2023-11-15T22:13:20.500Z", "event": "purchase"
    }  # fmt: skip
    assert profiles[0].interests[0].category == "<b>"
    write_profiles(profiles, tmp_path / f"profiles{suffix}")
    assert read_profiles(tmp_path / f"profiles{suffix}") == profiles


@FORMATS
def test_transactions_come_back_without_inferred_ratings(data, tmp_path, suffix):
    write_transactions(data.with_implicit_ratings(), tmp_path / f"log{suffix}")
    assert lm.load(tmp_path / f"log{suffix}").to_frame().equals(data.to_frame())


def test_transactions_may_be_attributes(tmp_path):
    (tmp_path / "log.xml").write_text(
        '<transactions><transaction user="1" item="007" rating="4.5"/></transactions>'
    )
    assert lm.load(tmp_path / "log.xml").to_frame().rows() == [("1", "007", 4.5)]


@pytest.mark.parametrize("read", [lm.load, read_profiles])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><transactions>&b;</transactions>', "DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "other.txt">]><profiles>&b;</profiles>', "DOCTYPE"),
        ("<transactions><transaction>", "not well-formed"),
        ("<shop/>", "<transaction>|<profiles>"),
    ],
)
def test_entities_and_broken_xml_are_refused(tmp_path, read, text, message):
    (tmp_path / "file.xml").write_text(f'<?xml version="1.0"?>{text}')
    with pytest.raises(lm.LikemindError, match=message):
        read(tmp_path / "file.xml")


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 2}', "newer format"), ('{"format": 1, "profiles": [1]}', "Cannot read")],
)
def test_other_documents_are_refused(tmp_path, text, message):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(lm.LikemindError, match=message):
        read_profiles(tmp_path / "file.json")
