"""Downloads that retry, show progress and never leave half a file."""

import gzip
import logging
import os
import re
import shutil
import time
import zlib
from email.message import Message
from pathlib import Path
from urllib.parse import quote, unquote

import httpx

from seqflow.base.errors import InputError
from seqflow.base.files import atomic, file_digest
from seqflow.base.progress import log, progress_bar
from seqflow.base.settings import credentials_of, is_url, without_secrets
from seqflow.sources.catalogue import DataSet, RemoteFile
from seqflow.sources.tables import TABLE_SUFFIXES
from seqflow.sources.text import require_room, room_for

RETRY_SECONDS = (0.5, 2.0, 5.0)
MAX_DOWNLOAD_BYTES = 50 * 10**9
_HEADERS = {"Accept-Encoding": "gzip"}
_KINDS = "|".join(map(re.escape, [*TABLE_SUFFIXES, ".txt", ".tar", ".tgz", ".zip"]))
_DATA_SUFFIX = re.compile(rf"(({_KINDS})?\.(gz|bz2|xz)|{_KINDS})$", re.IGNORECASE)
_SUFFIXES = {"sheet": ".xlsx", "tab-separated-values": ".tsv", "ndjson": ".jsonl", "gzip": ".gz"} | {
    kind: f".{kind}" for kind in ("csv", "json", "parquet", "zip")
}
_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf|\s|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype html|html|head|body|meta|title|form|script)\b", re.I | re.S
)

# httpx logs each URL whole, password and all.
logging.getLogger("httpx").setLevel(logging.WARNING)


class Unavailable(InputError):
    """The address gave no file."""


def download(url: str, target: Path, sha256: str | None = None, find_suffix: bool = False) -> Path:
    """With `find_suffix`, the file that is returned has the suffix of what the server sent."""
    shown, address = without_secrets(url), _escaped(url)
    for pause in (*RETRY_SECONDS, None):
        try:
            with httpx.stream("GET", address, headers=_HEADERS, follow_redirects=True, timeout=30) as response:
                response.raise_for_status()
                path = _named(target, response) if find_suffix else target
                with atomic(path) as draft:
                    _save(response, draft, shown)
                    _decode(response, draft, path.suffix.lower() in (".gz", ".tgz"))
                    _refuse_web_page(response, draft, shown)
                    _verify(draft, sha256, shown)
            return path
        except (EOFError, gzip.BadGzipFile, zlib.error):
            cause, may_pass = "it was cut short or damaged", True
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            cause, may_pass = f"HTTP status {status}", status >= 500 or status in (408, 429)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause, may_pass = type(error).__name__, isinstance(error, httpx.TransportError)
        if pause is None or not may_pass:
            break
        log.warning(f"{shown} failed ({cause}); trying again in {pause:g} s.")
        time.sleep(pause)
    raise Unavailable(
        f"Could not download {shown} ({cause}).\n"
        "Check the address and the network, or fetch the file another way and give its path."
    )


def _escaped(url: str) -> str:
    """A bare /, ? or # in a password would send a part of it to some other host."""
    user, colon, password = (credentials := credentials_of(url)).removesuffix("@").partition(":")
    if not (colon and re.search("[/?#]", password)):
        return url
    try:
        httpx.URL(url)
    except httpx.InvalidURL:  # so there is no other way to read it
        return url.replace(credentials, f"{user}:{quote(password, safe='%')}@", 1)
    raise InputError(
        f"It is unclear where the password ends in the address of {without_secrets(url)}\n"
        "In a password, write / as %2F, ? as %3F and # as %23. In a path, write @ as %40."
    )


def _named(target: Path, response: httpx.Response) -> Path:
    headers = Message()
    for name in ("content-disposition", "content-type"):
        headers[name] = response.headers.get(name, "")
    kind = _SUFFIXES.get(headers.get_content_subtype().rpartition(".")[2].removeprefix("x-"), "")
    for name in (headers.get_filename(""), response.url.path, target.name, kind):
        if suffix := _DATA_SUFFIX.search(name):
            return target.with_name(_DATA_SUFFIX.sub("", target.name) + suffix[0])
    return target


def _save(response: httpx.Response, target: Path, shown: str) -> None:
    size = int(response.headers.get("content-length", 0))
    log.info(f"Downloading {shown}")
    with target.open("wb") as file, progress_bar("download") as show:
        for chunk in response.iter_raw():
            file.write(chunk)
            if max(size, file.tell()) > MAX_DOWNLOAD_BYTES:
                raise InputError(f"{shown} is over the limit of {MAX_DOWNLOAD_BYTES / 1e9:g} GB. Use a part.")
            show(file.tell() / size if size else 0, f"{file.tell() / 1e6:.1f} MB")


def _decode(response: httpx.Response, path: Path, is_gzip_file: bool) -> None:
    """httpx's own decoding takes a stream that stops early for a whole one."""
    encoding, shown = response.headers.get("content-encoding", "").lower(), without_secrets(str(response.url))
    if encoding in ("deflate", "br", "zstd"):
        raise InputError(f"{shown} came packed with {encoding}, which was not asked for. Fetch it another way.")
    if "gzip" not in encoding:
        return
    with atomic(path) as draft, gzip.open(path) as packed, draft.open("wb") as file:
        # Servers call a .gz file gzip-encoded both when they have packed it again and when they have not.
        stays_packed, room = is_gzip_file and not packed.peek(2).startswith(b"\x1f\x8b"), room_for(path)
        while piece := packed.read(1 << 20):
            require_room(shown, packed.tell(), room)
            file.write(b"" if stays_packed else piece)
        if stays_packed:
            shutil.copyfile(path, draft)


def _refuse_web_page(response: httpx.Response, path: Path, shown: str) -> None:
    with path.open("rb") as file:
        is_page = _WEB_PAGE.match(file.read(4096))
    asked = unquote(shown.rpartition("/")[2])
    if is_page and not (asked.lower().endswith((".html", ".htm")) and response.url.path.endswith(asked)):
        raise Unavailable(
            f"{shown} gave a web page, such as a login page, in place of the data.\n"
            "Use a direct link to the file, or download it in a browser and give its path."
        )


def _verify(path: Path, sha256: str | None, origin: str) -> None:
    if sha256 and (found := file_digest(path)) != sha256:
        raise InputError(
            f"{origin} has the wrong checksum: its sha256 is {found[:12]}..., not {sha256[:12]}...\n"
            "It is damaged or was changed. Point SEQFLOW_MIRROR at a true copy, or give a file by its path."
        )


def in_local_mirror(file: RemoteFile) -> Path | None:
    mirror = os.environ.get("SEQFLOW_MIRROR", "")
    copy = Path(mirror).expanduser() / file.path
    return copy if mirror and not is_url(mirror) and copy.is_file() else None


def fetch(file: RemoteFile, folder: Path) -> Path:
    """Put a catalogue's file into `folder`: from `SEQFLOW_MIRROR` if it is there, or else from its home."""
    target = folder / file.path
    if target.is_file() and file.sha256 in (None, file_digest(target)):
        return target
    mirror = os.environ.get("SEQFLOW_MIRROR", "")
    if is_url(mirror):
        try:
            download(f"{mirror.rstrip('/')}/{file.path}", target, file.sha256)
            return target
        except Unavailable:
            log.warning(f"The mirror has no {file.path}; trying its own address.")
    elif copy := in_local_mirror(file):
        with atomic(target) as draft:
            shutil.copyfile(copy, draft)
            _verify(draft, file.sha256, str(copy))
        return target
    if file.url is None:
        raise Unavailable(f"{file.path} is only in mirrors. Set SEQFLOW_MIRROR to one that has it.")
    download(file.url, target, file.sha256)
    return target


def fetch_split(data_set: DataSet, split: str, folder: Path) -> Path:
    """A split's file, or the only file of a set that has no such split."""
    split = split if split in data_set.files else "train"
    try:
        return fetch(data_set.files[split], folder)
    except Unavailable:
        if not (data_set.archive and data_set.repack):
            raise
    # Under a name of its own, since its bytes are not those that the checksum is for.
    repacked = (folder / data_set.files[split].path).with_stem(f"repacked-{Path(data_set.files[split].path).stem}")
    if not repacked.is_file():
        path, url = (str(own).format(split=split) for own in (data_set.archive.path, data_set.archive.url))
        data_set.repack(fetch(RemoteFile(path, url, data_set.archive.sha256), folder), split, repacked)
    return repacked
