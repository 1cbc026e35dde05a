import base64
import bz2
import gzip
import hashlib
import io
import lzma
import tracemalloc
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqflow import InputError
from seqflow.base.files import file_digest
from seqflow.base.settings import TableReading, without_secrets
from seqflow.base.workspace import Workspace
from seqflow.sources import download as downloads
from seqflow.sources import text as texts
from seqflow.sources.catalogue import CATALOGUE, RemoteFile, python_docs
from seqflow.sources.download import download, fetch, fetch_split
from seqflow.sources.frames import texts_of
from seqflow.sources.locate import locate
from seqflow.sources.table_files import read_table
from seqflow.sources.text import Document, pieces, read_lines

BODY = b"some text\n" * 1000
SHA256 = hashlib.sha256(BODY).hexdigest()


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(downloads, "RETRY_SECONDS", (0, 0, 0))


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, content in members.items():
            writer.writestr(name, content)
    return archive.getvalue()


def test_a_download_is_retried_after_errors_and_after_a_cut_connection(web, tmp_path):
    web.replies["/a"] = [503, (BODY[:100], len(BODY)), BODY]
    download(f"{web.url}/a", tmp_path / "a", SHA256)
    assert (tmp_path / "a").read_bytes() == BODY
    assert len(web.requests) == 3


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [((BODY[:100], len(BODY)), "Could not download", 4), (404, "404", 1), (b"other", "wrong checksum", 1)],
)
def test_a_failed_download_leaves_the_old_file_and_nothing_else(web, tmp_path, reply, message, requests):
    web.replies["/a"] = [reply]
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(InputError, match=message):
        download(f"{web.url}/a", tmp_path / "a", SHA256)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}
    assert len(web.requests) == requests


def test_a_download_past_the_limit_is_refused_at_once(web, tmp_path):
    web.replies["/a"] = [(BODY, downloads.MAX_DOWNLOAD_BYTES + 1)]
    with pytest.raises(InputError, match="limit"):
        download(f"{web.url}/a", tmp_path / "a")


def fetched(url, folder):
    [path] = locate({"train": url}, Workspace.at(folder))["train"]
    return path


@pytest.mark.parametrize("password", ["pw", "p/w", "p?w", "p#w", "p@w", "12/w", "p@w.x/y?z#", "pw/", "p:w@"])
@pytest.mark.parametrize("place", ["example.org/a.csv", "127.0.0.1:80/a/b.csv", "intranet/export"])
def test_no_password_is_shown(password, place):
    assert without_secrets(f"https://me:{password}@{place}") == f"https://{place}"
    assert without_secrets(f"ftp://me:{password}@{place}?key=1#top") == f"ftp://{place}"


@pytest.mark.parametrize("url", ["https://example.org:8443/@me/a@2.csv", "http://[::1]:80/a@b/c", "a?.csv"])
def test_an_at_sign_in_a_path_or_a_query_is_no_password(url):
    assert without_secrets(url) == url
    assert without_secrets("https://me:pw@example.org/a?to=me@example.com&key=1") == "https://example.org/a"


@pytest.mark.parametrize("password", ["p/w", "p?w", "p#w", "p@w"])
def test_a_password_with_any_mark_reaches_its_server(web, tmp_path, password):
    web.replies["/a.txt"] = [BODY]
    assert fetched(web.url.replace("//", f"//me:{password}@") + "/a.txt", tmp_path).read_bytes() == BODY
    assert web.login == "Basic " + base64.b64encode(f"me:{password}".encode()).decode()


def test_a_password_that_reads_as_a_host_is_sent_nowhere(web, tmp_path):
    host = web.url.removeprefix("http://")
    with pytest.raises(InputError, match="%2F"):
        fetched(f"http://me:p@{host}/w@{host}/a.txt", tmp_path)
    assert not web.requests


@pytest.mark.parametrize(("name", "times"), [("a.txt", 1), ("a.txt.gz", 1), ("a.txt.gz", 2)])
def test_a_gzip_encoded_download_is_read_whole_or_not_at_all(web, tmp_path, name, times):
    sent, headers = gzip.compress(BODY if times == 1 else gzip.compress(BODY)), {"Content-Encoding": "gzip"}
    web.replies[f"/{name}"] = [(sent[:-12], headers)]
    with pytest.raises(InputError, match="cut short"):
        fetched(f"{web.url}/{name}", tmp_path)
    web.replies[f"/{name}"].append((sent, headers))
    assert list(read_lines(fetched(f"{web.url}/{name}", tmp_path), "utf-8")) == BODY.decode().splitlines()


@pytest.mark.parametrize("page", [b"<!DOCTYPE html><p>Sign in", b"\n<!-- gate -->\n<HTML lang=en>", b"<form>"])
def test_a_login_page_is_not_data(web, tmp_path, page):
    moved = (b"", {"Location": "/login.html"})
    web.replies = {"/a.csv": [page], "/export": [moved], "/book.html": [moved], "/login.html": [page]}
    for name in ("a.csv", "export", "book.html"):
        with pytest.raises(InputError, match="login page"):
            fetched(f"{web.url}/{name}", tmp_path)
    assert fetched(f"{web.url}/login.html", tmp_path).read_bytes() == page


@pytest.mark.parametrize(
    ("asked", "headers", "name"),
    [
        ("export", {"Content-Disposition": 'attachment; filename="../../May sales.xlsx"'}, "export.xlsx"),
        ("a.csv", {"Content-Disposition": "attachment; filename*=UTF-8''caf%C3%A9.tsv.gz"}, "a.tsv.gz"),
        ("export", {"Location": "/files/b.parquet?key=1"}, "export.parquet"),
        ("a.parquet", {"Location": "/blob"}, "a.parquet"),
        (
            "export",
            {"Content-Type": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
            "export.xlsx",
        ),
        ("a.jsonl", {"Content-Type": "text/csv"}, "a.jsonl"),
        ("export", {"Content-Type": "text/html"}, "export"),
    ],
)
def test_a_download_has_the_suffix_of_what_was_sent(web, tmp_path, asked, headers, name):
    web.replies = {f"/{asked}": [(BODY, headers)], "/files/b.parquet": [BODY], "/blob": [BODY]}
    path = fetched(f"{web.url}/{asked}?format=any", tmp_path)
    assert (path.name, path.parent.parent, path.read_bytes()) == (name, Workspace.at(tmp_path).downloads, BODY)


def test_a_file_that_unpacks_to_too_much_is_refused_before_it_takes_memory(saved, monkeypatch):
    monkeypatch.setattr(texts, "ALWAYS_UNPACKED", 30_000_000)
    path = saved(gzip.compress(b"a,b\n" * 250_000) * 40, "a.csv.gz")
    tracemalloc.start()
    with pytest.raises(InputError, match="holds over 30 MB"):
        read_table([path], TableReading())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000_000


def test_a_mirror_is_tried_first_and_its_gaps_are_filled_from_home(web, tmp_path, monkeypatch):
    web.replies = {"/mirror/set/a": [BODY], "/home/b": [BODY]}
    monkeypatch.setenv("SEQFLOW_MIRROR", f"{web.url}/mirror")
    for name in "aba":
        assert fetch(RemoteFile(f"set/{name}", f"{web.url}/home/{name}", SHA256), tmp_path).read_bytes() == BODY
    assert web.requests == ["/mirror/set/a", "/mirror/set/b", "/home/b"]


def test_a_damaged_copy_in_a_mirror_is_refused(web, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQFLOW_MIRROR", str(saved("tampered", "mirror/a").parent))
    with pytest.raises(InputError, match="wrong checksum"):
        fetch(RemoteFile("a", f"{web.url}/a", SHA256), tmp_path / "downloads")
    assert not list((tmp_path / "downloads").iterdir())


def test_the_catalogues_checksums_are_those_of_the_real_files(shared):
    files = [file for data_set in CATALOGUE.values() for file in data_set.files.values()]
    assert [file_digest(shared / "data" / file.path) for file in files] == [file.sha256 for file in files]


@pytest.mark.parametrize(
    ("name", "published"),
    [("banking77", b'text,category\r\n"Hi, you",a\r\n'), ("clinc150", b'{"val": [], "test": [["Hi, you", "a"]]}')],
)
def test_a_set_of_intents_is_made_from_its_makers_file(web, tmp_path, name, published):
    web.replies["/test"], archive = [published], replace(CATALOGUE[name].archive, url=web.url + "/{split}")
    table = fetch_split(replace(CATALOGUE[name], archive=archive), "test", tmp_path)
    assert gzip.decompress(table.read_bytes()) == b'text,label\n"Hi, you",a\n'


def test_the_built_in_text_repeats_no_paragraph():
    lines = python_docs().splitlines()
    assert len(lines) == len(set(lines)) > 500


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "one\r\ncafé\r\n".encode("utf-8-sig")),
        ("a.TXT", "one\rcafé".encode()),
        ("a.txt.GZ", gzip.compress("one\ncafé\n".encode())),
        ("a.bz2", bz2.compress("one\ncafé\n".encode())),
        ("a.xz", lzma.compress("one\ncafé\n".encode())),
        ("a.zip", zipped({"part10": "café", "__MACOSX/._part2": "\0", "part2": "one"})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_however_a_text_is_saved_it_reads_the_same(saved, name, content):
    assert list(read_lines(saved(content, name), "utf-8")) == ["one", "café"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "café".encode("cp1252"), "--encoding"),
        ("a.txt", "text".encode("utf-16"), "--encoding"),
        ("a.txt", "text".encode("utf-16-le"), "utf-16"),
        ("a.txt", b"fine\n" * 10**6 + b"\xff", "--encoding"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        ("a.gz", gzip.compress(BODY)[:-20], "cannot be read"),
        ("a.zip", b"no archive", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_the_cause(saved, name, content, message):
    with pytest.raises(InputError, match=f"(?s){name}.*{message}"):
        list(read_lines(saved(content, name), "utf-8"))


def test_only_a_line_end_ends_a_line(saved):
    assert list(read_lines(saved("a\u2028b\x85c\n\nd"), "utf-8")) == ["a\u2028b\x85c", "", "d"]


@given(st.text("ab \né字"), st.integers(1, 9))
def test_pieces_join_up_to_the_text(text, size):
    assert "".join(pieces(Document("text", io.BytesIO(text.encode())), "utf-8", size)) == text


def test_a_folder_is_read_in_natural_order_without_clutter_or_held_out_files(saved, tmp_path):
    for name in ("10.txt", "2.txt", ".DS_Store", "more/1.txt", "test.txt", "data/stages/x.parquet"):
        saved("text", name)
    files = locate({"train": str(tmp_path), "test": str(tmp_path / "test.txt")}, Workspace.at(tmp_path))
    assert [path.relative_to(tmp_path).as_posix() for path in files["train"]] == ["2.txt", "10.txt", "more/1.txt"]


def test_a_glob_matches_but_a_file_with_brackets_is_itself(saved, tmp_path):
    odd, plain = saved("text", "a[1].txt"), saved("text", "a1.txt")
    workspace = Workspace.at(tmp_path)
    assert locate({"train": str(odd)}, workspace)["train"] == [odd]
    assert set(locate({"train": str(tmp_path / "*.txt")}, workspace)["train"]) == {odd, plain}


def test_a_frame_gives_its_one_text_column_or_a_message():
    assert texts_of(pd.DataFrame({"id": [1, 2], "body": ["a", None]})) == ["a", ""]
    with pytest.raises(InputError, match='"title", "body"'):
        texts_of(pd.DataFrame({"title": ["a"], "body": ["b"]}))
