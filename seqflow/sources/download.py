"""Downloads that retry, show progress and never leave half a file."""

import logging
import os
import shutil
import time
from pathlib import Path

import httpx

from seqflow.errors import InputError
from seqflow.files import atomic, file_digest
from seqflow.progress import log, progress_bar
from seqflow.settings import is_url, without_secrets
from seqflow.sources.catalogue import DataSet, RemoteFile

RETRY_SECONDS = (0.5, 2.0, 5.0)
MAX_DOWNLOAD_BYTES = 50 * 10**9

# httpx logs each URL whole, password and all.
logging.getLogger("httpx").setLevel(logging.WARNING)


class Unavailable(InputError):
    """The address gave no file."""


def download(url: str, target: Path, sha256: str | None = None) -> None:
    shown = without_secrets(url)
    for pause in (*RETRY_SECONDS, None):
        try:
            with atomic(target) as draft:
                _stream(url, draft)
                _verify(draft, sha256, shown)
            return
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


def _stream(url: str, target: Path) -> None:
    with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0))
        log.info(f"Downloading {without_secrets(url)}")
        with target.open("wb") as file, progress_bar("download") as show:
            for chunk in response.iter_bytes():
                file.write(chunk)
                if max(size, file.tell()) > MAX_DOWNLOAD_BYTES:
                    limit = f"{MAX_DOWNLOAD_BYTES / 1e9:g} GB"
                    raise InputError(f"{without_secrets(url)} is over the limit of {limit}. Use a part.")
                show(response.num_bytes_downloaded / size if size else 0, f"{file.tell() / 1e6:.1f} MB")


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
        data_set.repack(fetch(data_set.archive, folder), split, repacked)
    return repacked
