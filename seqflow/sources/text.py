"""Reading text in pieces, so that a corpus need not fit in memory."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from seqflow.errors import InputError
from seqflow.sources.locate import is_clutter, natural_order

PIECE_CHARACTERS = 2_000_000
MAX_FILE_CHARACTERS = 50 * 10**9

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)


class Document(NamedTuple):
    """A file, or a member of an archive."""

    name: str
    stream: IO[bytes]


def documents(files: list[Path]) -> Iterator[Document]:
    """Open each document in turn. An archive is read in place and never unpacked."""
    for path in files:
        with _reading(str(path)):
            if path.suffix.lower() != ".zip":
                with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
                    yield Document(str(path), stream)
                continue
            with zipfile.ZipFile(path) as archive:
                for member in sorted(archive.infolist(), key=lambda info: natural_order(info.filename)):
                    if member.flag_bits & 1:
                        raise InputError(f"{path} is locked with a password. Unpack it first.")
                    if not member.is_dir() and not is_clutter(PurePosixPath(member.filename).parts):
                        with archive.open(member) as stream:
                            yield Document(f"{member.filename} in {path}", stream)


def pieces(document: Document, encoding: str, size: int = PIECE_CHARACTERS) -> Iterator[str]:
    """A document's text, about `size` characters at a time, with every kind of line end as "\\n"."""
    try:
        reader = io.TextIOWrapper(document.stream, encoding)
    except LookupError:
        raise InputError(f'There is no text encoding "{encoding}". Try utf-8, cp1252 or gbk.') from None
    with _reading(document.name, encoding), reader:
        text = reader.read(size).removeprefix("\ufeff")
        characters = 0
        while text:
            if "\0" in text:
                raise InputError(
                    f"{document.name} is a binary file, not text. Save it as plain text.\n"
                    "If it is text in UTF-16, say so with --encoding utf-16."
                )
            more = reader.read(size)
            cut = _last_break(text) if more else len(text)
            if (characters := characters + cut) > MAX_FILE_CHARACTERS:
                raise InputError(f"{document.name} is over the limit of {MAX_FILE_CHARACTERS:,} characters.")
            yield text[:cut]
            text = text[cut:] + more


def _last_break(text: str) -> int:
    """Where a piece can end: before the last line with text on it, or else the last word, or anywhere."""
    end = len(text.rstrip())
    return text.rfind("\n", 0, end) + 1 or text.rfind(" ", 0, end) + 1 or len(text)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Every line of a file, blank ones too. Only a line end ends a line: U+0085 and U+2028 do not."""
    for document in documents([path]):
        unfinished = ""
        for piece in pieces(document, encoding):
            *lines, unfinished = (unfinished + piece).split("\n")
            yield from lines
        if unfinished:
            yield unfinished


def describe(files: list[Path]) -> str:
    """Name files for a message."""
    return str(files[0]) if len(files) == 1 else f"{files[0]} (with {len(files) - 1:,} more)"


@contextmanager
def _reading(name: str, encoding: str = "") -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text: it has another encoding, or it is a binary file.\n"
            "Name its encoding, for example --encoding cp1252, --encoding gbk or --encoding utf-16."
        ) from None
    except _UNREADABLE as error:
        raise InputError(f"{name} cannot be read ({error}). Check that it is whole and yours to read.") from None
