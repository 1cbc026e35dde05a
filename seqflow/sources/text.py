"""Reading text in pieces, so that a corpus need not fit in memory."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple

from seqflow.base.errors import InputError

PIECE_CHARACTERS = 2_000_000
MAX_FILE_CHARACTERS = 50 * 10**9
MAX_LINE_CHARACTERS = 10_000_000
MAX_PACKING, ALWAYS_UNPACKED = 200, 200_000_000

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error)

Files = dict[str, list[Path]]
"""The files of each split."""

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}
_WRITERS_MARK = re.compile(r"_(SUCCESS|temporary|(common_)?metadata|(started|committed)_\d+)")


def is_clutter(parts: tuple[str, ...]) -> bool:
    """Whether a path inside a folder or an archive is hidden, or one that a desktop or Spark leaves behind."""
    return any(
        part.startswith((".", "~$")) or part.lower() in _CLUTTER or _WRITERS_MARK.fullmatch(part) for part in parts
    )


def natural_order(name: object) -> list[str | int]:
    """A sort key that puts chapter 2 before chapter 10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", str(name)))]


class Document(NamedTuple):
    """A file, or a member of an archive."""

    name: str
    stream: IO[bytes]
    path: PurePath = PurePath()
    """Where it would be if it were unpacked."""
    room: int = MAX_FILE_CHARACTERS
    """The most that it may unpack to."""

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def read(self, size: int = MAX_FILE_CHARACTERS) -> bytes:
        content = io.BytesIO()
        with _reading(self.name):
            # A piece at a time, since a stream sets aside all the memory that it is asked for.
            while piece := self.stream.read(min(size - content.tell(), 1 << 22)):
                content.write(piece)
                require_room(self.name, content.tell(), self.room)
        return content.getvalue()


def room_for(path: Path) -> int:
    """Real data packs about five to one. A small file that unpacks to gigabytes is refused before it has."""
    return min(max(MAX_PACKING * path.stat().st_size, ALWAYS_UNPACKED), MAX_FILE_CHARACTERS)


def require_room(name: object, size: int, room: int) -> None:
    if size > room:
        raise InputError(
            f"{name} holds over {room / 1e6:,.0f} MB, which is its limit: {MAX_PACKING} times its packed size, and at "
            f"most {MAX_FILE_CHARACTERS / 1e9:g} GB.\nUnpack it first, or use a part."
        )


def documents(files: list[Path]) -> Iterator[Document]:
    """Open each document in turn. An archive is read in place and never unpacked."""
    for path in files:
        with _reading(str(path)):
            if path.name.lower().endswith(ARCHIVES):
                members = _zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path)
                for name, stream in members:
                    if not is_clutter(PurePosixPath(name).parts):
                        yield Document(f"{name} in {path}", stream, path / name.lstrip("/"))
            else:
                unpacked = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
                with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
                    yield Document(str(path), stream, unpacked, room_for(path))


def survey(files: list[Path], limit: int | None) -> dict[PurePath, bytes]:
    """How each document starts. They are measured and not kept, so that too much is refused before it takes memory."""
    starts, size = {}, 0
    for document in documents(files):
        start, own, is_measured = b"", 0, limit or not isinstance(document.stream, io.BufferedReader)
        with _reading(document.name):
            while (is_measured or not start) and (piece := document.stream.read(1 << 18)):
                start, own, size = start or piece.lstrip()[:100], own + len(piece), size + len(piece)
                require_room(document.name, own, document.room)
                if limit and size > limit:
                    raise InputError(f"With {document.name}, the data is over its limit of {limit / 1e9:g} GB.")
        starts[document.path] = start
    return starts


def _zip_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        require_room(path, sum(member.file_size for member in archive.infolist()), room_for(path))
        for member in sorted(archive.infolist(), key=lambda info: natural_order(info.filename)):
            if member.flag_bits & 1:
                raise InputError(f"{path} is locked with a password. Unpack it first.")
            if not member.is_dir():
                with archive.open(member) as stream:
                    yield member.filename, stream


def _tar_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """In the archive's own order, since going back in a compressed one means starting again."""
    with tarfile.open(path) as archive:
        size = 0
        for member in archive:
            require_room(path, size := size + member.size, room_for(path))
            if member.isfile() and (stream := archive.extractfile(member)):
                yield member.name, stream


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
            require_room(document.name, characters := characters + cut, document.room)
            yield text[:cut]
            text = text[cut:] + more


def _last_break(text: str) -> int:
    """Where a piece can end: before the last line with text on it, or else the last word, or anywhere."""
    end = len(text.rstrip())
    return text.rfind("\n", 0, end) + 1 or text.rfind(" ", 0, end) + 1 or len(text)


def lines_of(document: Document, encoding: str) -> Iterator[str]:
    """Every line, blank ones too. Only a line end ends a line: U+0085 and U+2028 do not."""
    return itertools.chain.from_iterable(_lines_by_piece(document, encoding))


def _lines_by_piece(document: Document, encoding: str) -> Iterator[list[str]]:
    unfinished = ""
    for piece in pieces(document, encoding):
        *lines, unfinished = (unfinished + piece).split("\n")
        if len(unfinished) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{document.name} has a line of over {MAX_LINE_CHARACTERS:,} characters, which is the limit."
            )
        yield lines
    if unfinished:
        yield [unfinished]


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    return (line for document in documents([path]) for line in lines_of(document, encoding))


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
