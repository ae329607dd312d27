import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import likemind as lm
from likemind.io import public


@pytest.fixture
def mirror(write, tmp_path, monkeypatch):
    """A server on this machine that has a tiny ml-100k, and the archive that it serves."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("ml-100k/u.data", "1\t1\t5\t881250949\n2\t1\t3\t881250950\n")
        archive.writestr("ml-100k/u2.test", "2\t1\t3\t881250950\n")
        archive.writestr("ml-100k/u.user", "1|24|M|technician|85711\n2|53|F|other|94043\n")
    served = write(buffer.getvalue(), "served/ml-100k.zip")
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setitem(public.CHECKSUMS, "ml-100k", hashlib.sha256(buffer.getvalue()).hexdigest())
    monkeypatch.setenv("LIKEMIND_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("LIKEMIND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield served
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(mirror):
    data = lm.load("ml-100k")
    assert (data.name, data.rows.fold.tolist()) == ("ml-100k", [0, 2])
    assert data.users.attributes["age"].to_list() == [24, 53]
    mirror.unlink()
    assert lm.load("ml-100k").fingerprint == data.fingerprint


def test_a_download_with_another_checksum_is_discarded(mirror, tmp_path):
    mirror.write_bytes(mirror.read_bytes() + b" ")
    with pytest.raises(lm.LikemindError, match="does not match its checksum"):
        lm.load("ml-100k")
    assert not list((tmp_path / "cache").iterdir())


def test_a_damaged_copy_in_the_cache_is_replaced(mirror, write):
    write("junk", "cache/ml-100k.zip")
    assert len(lm.load("ml-100k")) == 2


def test_a_failed_download_says_what_to_do(mirror):
    with pytest.raises(lm.LikemindError, match=r"HTTP status 404\. You can download"):
        lm.load("ml-1m")


def test_a_local_path_wins(mirror, write):
    write("user,item\nu,a\n", "ml-100k/ratings.csv")
    assert len(lm.load("ml-100k")) == 1
