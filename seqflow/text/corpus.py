"""Cleaning and tokenizing a whole corpus, a piece at a time."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from seqflow.base.errors import InputError
from seqflow.sources.frames import batches_of
from seqflow.sources.table_files import TABLE_SUFFIXES
from seqflow.sources.text import PIECE_CHARACTERS, Document, Files, describe, documents, pieces
from seqflow.text.cleaning import Tally, clean, keep_boilerplate_whole
from seqflow.text.columns import column_of_texts
from seqflow.text.config import Cleaning, Reading, Tokenizing, TokenKind
from seqflow.text.pieces import append, count_segments, map_pieces, table_writer, text_pieces, write_text
from seqflow.text.segmentation import segment, spans
from seqflow.text.tokenizer import Tokenizer

OPENING_CHARACTERS = 1_000_000
SPACING_SAMPLE_CHARACTERS = 200_000


def cleaned_pieces(files: list[Path], reading: Reading, tally: Tally) -> Iterator[str]:
    """The cleaned text of `files`, counted in `tally`. Raises InputError if no text is left."""
    raw = (piece for document in documents(files) for piece in _raw_pieces(document, reading))
    has_text, space = False, ""
    for cleaned, piece_tally in map_pieces(partial(clean, cleaning=reading), _batched(raw, describe(files))):
        tally.add(piece_tally)
        has_text = has_text or bool(cleaned.strip())
        # A trailing space moves to the next piece, because a subword includes the space before it.
        text = space + cleaned
        space = " " * text.endswith(" ")
        yield text.removesuffix(" ")
    if not has_text:
        raise InputError(
            f"--clean {reading.clean} left nothing of {describe(files)} ({tally.characters:,} characters).\n"
            f"Use --clean {'default' if reading.clean == 'letters' else 'none'}, which keeps more."
        )
    yield space


def _raw_pieces(document: Document, reading: Reading) -> Iterator[str]:
    if document.suffix in TABLE_SUFFIXES or reading.separator:
        yield from (text.replace("\r\n", "\n") + "\n" for text in column_of_texts(document, reading))
        return
    partial_line = ""
    for piece in keep_boilerplate_whole(pieces(document, reading.encoding)):
        if partial_line:
            if reading.lines:
                raise InputError(
                    f"{document.name} has a line of over {PIECE_CHARACTERS // 2:,} characters, the limit with "
                    "--lines. Leave that option out to read it as running text."
                )
            yield partial_line
        partial_line = "" if piece.endswith("\n") else piece
        if not partial_line:
            yield piece
    if partial_line:
        # Ending the last line separates it from the next document's first.
        yield partial_line + "\n"


def _batched(raw: Iterable[str], name: str) -> Iterator[str]:
    """Join small documents into pieces, since each piece has a fixed cost."""
    has_text = False
    for batch in batches_of(raw, PIECE_CHARACTERS // 2):
        piece = "".join(batch)
        has_text = has_text or bool(piece.strip())
        yield piece
    if not has_text:
        raise InputError(f"{name} is empty. Give a file that holds some text.")


def opening(files: list[Path], reading: Reading) -> str:
    """The start of the cleaned text: enough to choose settings from, without reading a large corpus."""
    text = ""
    for piece in cleaned_pieces(files, reading, Tally()):
        text += piece
        if len(text) >= OPENING_CHARACTERS:
            break
    return text[:OPENING_CHARACTERS]


def first_tokens(text: Iterable[str], limit: int, kind: TokenKind, lines: bool) -> Iterator[str]:
    for piece in text:
        ends = spans(piece, kind, lines)[1]
        if len(ends) >= limit:
            yield piece[: ends[limit - 1]]
            return
        limit -= len(ends)
        yield piece


def clean_corpus(files: Files, reading: Reading, kind: TokenKind | None, out: Path) -> dict[str, Any]:
    """Write each split's cleaned text, and return the training split's counts. `max_tokens` is in tokens of `kind`."""
    tallies, kept = {split: Tally() for split in files}, {}
    for split, paths in files.items():
        text = cleaned_pieces(paths, reading, tallies[split])
        if split == "train" and reading.max_tokens and kind:
            text = first_tokens(text, reading.max_tokens, kind, reading.lines)
        kept[split] = write_text(out / f"{split}.parquet", text)
    tally = tallies["train"]
    return {
        "lines": tally.lines,
        "rows": tally.lines - tally.dropped.total(),
        "dropped": dict(tally.dropped),
        "characters_read": tally.characters,
        "removed": dict(tally.removed),
        "characters": kept["train"],
    }


def tokenize_corpus(
    text: Path, cleaning: Cleaning, settings: Tokenizing, max_tokens: int | None, out: Path
) -> dict[str, Any]:
    """Learn a tokenizer from the training text alone, and write the ids of every split."""
    train = text / "train.parquet"
    segmenter = partial(segment, kind=settings.tokens or "word", lines=cleaning.lines)
    with TemporaryDirectory(dir=out) as scratch:
        # Ids are known only after counting. The segments are kept on disk, to avoid segmenting twice.
        spill = Path(scratch) / "segments.arrows"
        counts = count_segments(_saved(map_pieces(segmenter, text_pieces(train)), spill))
        sample = next(text_pieces(train))[:SPACING_SAMPLE_CHARACTERS]
        tokenizer = Tokenizer.learn(counts, sample, cleaning, settings)
        with pa.OSFile(str(spill)) as file:
            segments = (batch[0] for batch in pa.ipc.open_stream(file))
            sizes = {"train": _write_ids(out / train.name, map_pieces(tokenizer.ids_of, segments), max_tokens)}
    for split in ("valid", "test"):
        if (path := text / f"{split}.parquet").exists():
            sizes[split] = _write_ids(out / path.name, map_pieces(tokenizer.encode, text_pieces(path)))
    tokenizer.save(out)
    return {"tokenizer": tokenizer.kind, "vocabulary": len(tokenizer.vocabulary), "splits": sizes}


def _saved(segments: Iterable[pa.DictionaryArray], path: Path) -> Iterator[pa.DictionaryArray]:
    schema = pa.schema({"token": pa.dictionary(pa.int32(), pa.string())})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for piece in segments:
            writer.write_batch(pa.record_batch([piece], schema))
            yield piece


def _write_ids(path: Path, ids: Iterable[Any], limit: int | None = None) -> int:
    """`limit` is needed for subwords: cleaning truncates by words, which leaves too many."""
    total = 0
    with table_writer(path, {"id": pa.int32()}) as writer:
        for piece in ids:
            kept = piece if limit is None else piece[: limit - total]
            append(writer, kept)
            total += len(kept)
    return total
