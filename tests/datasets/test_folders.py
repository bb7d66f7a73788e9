import shutil
from pathlib import Path

import pytest

from skpref.datasets import load_bbcsport

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["folder", "zip"])
def corpus(request, tmp_path):
    def corpus(files):
        for name, content in files.items():
            (tmp_path / "c" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "c" / name).write_bytes(content)
        if request.param == "folder":
            return tmp_path / "c"
        return shutil.make_archive(tmp_path / "c", "zip", tmp_path, "c")

    return corpus


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac_roman"])
def test_another_encoding_is_named_with_its_files(corpus, encoding):
    path = corpus({"food/1.txt": "crème\r\nbrûlée".encode(encoding)})
    with pytest.raises(ValueError, match="food/1.txt.*encoding=.*decode_error="):
        load_bbcsport(path)
    assert "\ufffd" in load_bbcsport(path, decode_error="replace").data[0]
    assert load_bbcsport(path, encoding=encoding).data == ["crème\nbrûlée"]


def test_a_clean_corpus_raises_no_alarm(corpus):
    files = {"a/1.txt": "\ufeffé\ufffd".encode(), "a/2.TXT": b"x", "b/1.txt": b""}
    litter = [
        "README.md",
        "LICENSE.txt",
        "labels.csv",
        "a/readme.txt",
        "a/Thumbs.db",
        "a/.DS_Store",
        ".git/x.txt",
    ]
    texts = load_bbcsport(corpus(files | dict.fromkeys(litter, b"\xff")))
    assert (texts.data, texts.target_names) == (["é\ufffd", "x", ""], ["a", "b"])
    with pytest.raises(ValueError, match="encoding='latin-99'"):
        load_bbcsport(corpus({}), encoding="latin-99")


@pytest.mark.parametrize("name", ["a/2.md", "a/2", "b/1.text"])
def test_no_document_is_skipped_in_silence(corpus, name):
    path = corpus({"a/1.txt": b"x", name: b"y"})
    with pytest.raises(ValueError, match=f"'(c/)?{name}'.*suffixes="):
        load_bbcsport(path)
    assert load_bbcsport(path, suffixes=".txt").data == ["x"]
    assert load_bbcsport(path, suffixes=[".txt", Path(name).suffix]).data == ["x", "y"]


def test_a_stray_byte_between_words_spoils_no_corpus(corpus):
    path = corpus({"a/1.txt": "£1".encode(), "a/2.txt": b"a \xa32m deal"})
    assert load_bbcsport(path).data == ["£1", "a \ufffd2m deal"]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_line_ends_make_no_difference(corpus, end):
    assert load_bbcsport(corpus({"a/1.txt": b"x" + end + b"y"})).data == ["x\ny"]


def test_a_linked_class_folder_is_read(tmp_path):
    for name in "c/a", "elsewhere":
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "1.txt").write_text(name)
    (tmp_path / "c/b").symlink_to(tmp_path / "elsewhere")
    assert load_bbcsport(tmp_path / "c").data == ["c/a", "elsewhere"]
