"""What a translator is to translate, and writing its answers into PO, TMX and XLIFF files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.progress import log
from seqflow.core.inputs import Inputs
from seqflow.jobs.translator.bilingual import SUFFIXES, Bilingual, Unit, base_language, format_of
from seqflow.jobs.translator.columns import own_name, source_column
from seqflow.jobs.translator.config import PairReading
from seqflow.jobs.translator.data import read_bilingual
from seqflow.sources.frames import are_files, table_of, texts_of
from seqflow.sources.table_files import TABLE_SUFFIXES
from seqflow.sources.table_parts import table_parts
from seqflow.sources.tables import Table
from seqflow.sources.text import documents, read_lines


def inputs_of(data: Any, reading: PairReading, columns: dict[str, Any]) -> Inputs:
    """`columns` are those of training. The values are texts, or the untranslated `Unit`s of bilingual files."""
    if files := read_bilingual(data, reading, columns) if are_files(data) else []:
        units = [unit for file in files for unit in file.units() if unit.is_open]
        log.info(f"Untranslated entries: {len(units):,}.")
        found = Inputs(units, Table.of_records("", [{"source": ""}], [""]), ([unit.source] for unit in units).__next__)
    else:
        found = _texts(data, reading, columns["source"])
    writer = _Writer(files, *(code if base_language(code) else None for code in (columns["source"], columns["target"])))
    return found._replace(
        values=map(writer.note, found.values), writers={own: partial(writer.write, own) for own in SUFFIXES}
    )


@dataclass
class _Writer:
    files: list[Bilingual]
    source: str | None
    target: str | None
    asked: list[Unit] | None = None
    """Kept only once there is a file to write, so that other outputs stream."""

    def note(self, value: Any) -> Any:
        if self.asked is not None:
            self.asked.append(value if isinstance(value, Unit) else Unit(value, ""))
        return value

    def write(self, suffix: str, answers: Iterator[dict[str, Any]], path: Path) -> None:
        """Into the file that was read, if it is of this format; or else into a new one."""
        if len(self.files) > 1:
            raise InputError(f"A {suffix} file is filled from one file, and --file names several. Give one at a time.")
        self.asked, kind = [], format_of(suffix)
        texts = [answer["translation"] for answer in answers]
        found = list(zip(self.asked, texts, strict=True))
        if self.files and isinstance(file := self.files[0], kind):
            file.target_language = file.target_language or self.target
        else:
            file = kind.of_sources([unit for unit in self.asked if unit.source.strip()], self.source, self.target)
            by_source = {unit.source: text for unit, text in found}
            found = [(unit, by_source.get(unit.source, "")) for unit in file.units()]
        for unit, text in found:
            if text:
                file.fill(unit, text)
        file.save(path)


def _texts(data: Any, reading: PairReading, trained_on: str | None) -> Inputs:
    named = reading.source or next(iter(reading.text), None)
    parts: Iterator[Table] = iter(())
    if not are_files(data):
        table = table_of(data)
    elif named or reading.separator or any(document.suffix in TABLE_SUFFIXES for document in documents(data)):
        parts = table_parts(data, reading, [named or trained_on or "source"], lines=True)
        table = next(parts)
    else:
        return Inputs(line for path in data for line in read_lines(path, reading.encoding))
    if table is None or not table.rows:
        return Inputs([] if table else texts_of(data), table)
    place = source_column(table, named, trained_on)
    if are_files(data) and not named and table.titles[place] not in (own_name(trained_on), "source", "text"):
        log.info(f'The source is "{table.titles[place]}". If that is wrong, add --source COLUMN or --header no.')
    return Inputs.of_parts(table, parts, [place])
