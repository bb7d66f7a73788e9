import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pooch
import pytest

from skpref.datasets import (
    fetch_banking77,
    fetch_bbcsport,
    fetch_preflib,
    load_bbcsport,
)

BALLOTS = b"# NUMBER ALTERNATIVES: 2\n# NUMBER VOTERS: 3\n2: 1,2\n1: 2\n"
FILE = "00001-00000001.soi"
TABLE = b'text,category\r\n"Top up, now?",top_up\r\nNone,card\r\n'


def archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as out:
        out.writestr("bbcsport/tennis/002.txt", "Second serve £1")
        out.writestr("bbcsport/README.TXT", "About")
        out.writestr("bbcsport/tennis/001.txt", "First serve")
        out.writestr("__MACOSX/bbcsport/tennis/._001.txt", "Junk")
        out.writestr("bbcsport/cricket/001.txt", b"Wicket \xa32")
    return buffer.getvalue()


ZIP = archive()
# These stand in for the published files, and so get their checksums.
CHECKSUMS = {
    ZIP: "3c9a8cec47cc153ae1b05de1a995e224e4ccfb0aa644d9f1334ecc155b623561",
    TABLE: "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Point all downloads at a loopback server, and the cache at an empty folder."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.paths.append(self.path)
            self.send_response(site.status)
            self.send_header("Content-Length", len(site.body) + site.missing)
            self.end_headers()
            self.wfile.write(site.body)

    site = HTTPServer(("127.0.0.1", 0), Handler)
    site.paths, site.status, site.missing = [], 200, 0
    threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()

    class Downloader(pooch.HTTPDownloader):
        def __call__(self, url, *arguments):
            local = f"http://127.0.0.1:{site.server_port}{urlsplit(url).path}"
            return super().__call__(local, *arguments)

    def file_hash(path):
        content = Path(path).read_bytes()
        return CHECKSUMS.get(content, hashlib.sha256(content).hexdigest())

    monkeypatch.setattr(pooch, "HTTPDownloader", Downloader)
    monkeypatch.setattr(pooch, "file_hash", file_hash)
    monkeypatch.setenv("SKPREF_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield site
    site.shutdown()
    site.server_close()


def test_files_are_downloaded_once(server, tmp_path):
    for _ in range(2):
        server.body = ZIP
        assert len(fetch_bbcsport().data) == 3
        server.body = BALLOTS
        assert fetch_preflib("irish", FILE).data.shape == (3, 2)
    news, votes = server.paths
    assert news.endswith("/raw/bbcsport-fulltext.zip")
    assert votes.endswith(f"/datasets/00001%20-%20irish/{FILE}")
    (tmp_path / "plain").touch()
    assert len({p.stat().st_mode for p in tmp_path.rglob("*") if p.is_file()}) == 1


@pytest.mark.parametrize("fault", ["tampered", "cut off", "not found"])
@pytest.mark.parametrize("name", ["bbcsport-fulltext.zip", FILE])
def test_a_bad_download_leaves_nothing(server, tmp_path, fault, name):
    server.body = BALLOTS if name == FILE else ZIP
    if fault == "tampered":
        server.body = server.body.replace(b"2", b"1")
    server.missing, server.status = (
        fault == "cut off",
        404 if fault == "not found" else 200,
    )
    with pytest.raises(OSError, match=f"save it as .*{name}"):
        fetch_preflib("irish", FILE) if name == FILE else fetch_bbcsport()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_checksums_are_verified_in_the_cache_too(server, tmp_path):
    (tmp_path / "bbcsport-fulltext.zip").write_bytes(ZIP + b" ")
    with pytest.raises(ValueError, match="checksum"):
        fetch_bbcsport()
    server.body = BALLOTS
    with pytest.raises(OSError, match="checksum"):
        fetch_preflib("irish", FILE, sha256="0" * 64)


def test_no_download_without_leave_or_for_a_bad_name(server):
    with pytest.raises(FileNotFoundError, match="SKPREF_DATA"):
        fetch_bbcsport(download_if_missing=False)
    with pytest.raises(ValueError, match="filename"):
        fetch_preflib("irish", f"../{FILE}")
    assert server.paths == []


def test_zip_and_folder_load_alike(tmp_path):
    (tmp_path / "a.zip").write_bytes(ZIP)
    zipfile.ZipFile(tmp_path / "a.zip").extractall(tmp_path / "out")
    for name in "a.zip", "out", "out/bbcsport":
        news = load_bbcsport(tmp_path / name)
        assert news.data == ["Wicket \ufffd2", "First serve", "Second serve £1"]
        assert (news.target.tolist(), news.target_names) == (
            [0, 1, 1],
            ["cricket", "tennis"],
        )
    (tmp_path / "a.zip").write_bytes(ZIP[:200])
    with pytest.raises(ValueError, match="not a whole zip"):
        load_bbcsport(tmp_path / "a.zip")


def test_real_bbcsport(news):
    assert np.bincount(news.target).tolist() == [101, 124, 265, 147, 100]


def test_banking77_is_downloaded_once_and_always_verified(server, tmp_path):
    server.body = TABLE[:-1]
    with pytest.raises(OSError, match="checksum.*save it as .*test.csv"):
        fetch_banking77(subset="test")
    server.body = TABLE
    for _ in range(2):
        found = fetch_banking77(subset="test")
        assert found.data == ["Top up, now?", "None"]
        assert [found.target_names[i] for i in found.target] == ["top_up", "card"]
    (tmp_path / "banking77" / "test.csv").write_bytes(TABLE + b" ")
    with pytest.raises(ValueError, match="checksum"):
        fetch_banking77(subset="test")
    with pytest.raises(FileNotFoundError, match="banking77/train.csv"):
        fetch_banking77(download_if_missing=False)
    with pytest.raises(ValueError, match="subset must be"):
        fetch_banking77(subset="dev")
    assert [x.endswith("/banking_data/test.csv") for x in server.paths] == [True] * 2


def test_real_banking77(cached):
    cached("banking77/train.csv")
    home = cached("banking77/test.csv").parents[1]
    train, test = (fetch_banking77(subset=s, data_home=home) for s in ("train", "test"))
    assert len(train.data) == 10_003 and train.target_names == test.target_names
    assert np.bincount(test.target).tolist() == [40] * 77


def test_a_download_gives_no_advice_that_cannot_be_followed(server, monkeypatch):
    said = []
    monkeypatch.setattr(
        pooch.get_logger(), "handle", lambda x: said.append(x.getMessage())
    )
    server.body = BALLOTS
    fetch_preflib("irish", FILE)
    assert len(said) == 1 and said[0].startswith("Downloading")
