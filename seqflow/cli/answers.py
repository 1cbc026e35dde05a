"""Writing predictions, a line for each input."""

import csv
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from seqflow.errors import InputError
from seqflow.files import atomic
from seqflow.report.wording import number

Answers = Iterable[dict[str, Any]]


def write_answers(answers: Answers, output: Path | None, as_json: bool, alone: bool) -> None:
    """`alone` is for a single answer, which can keep its line breaks."""
    if output is None:
        _write_lines(answers, sys.stdout, as_json, alone)
        return
    suffix = output.suffix.lower()
    if suffix in (".xlsx", ".xls", ".parquet", ".json", ".gz", ".zip"):
        raise InputError(f"--output cannot write {suffix}. Use .csv, .tsv, .jsonl or .txt.")
    # Excel takes a table for UTF-8 only if it starts with a byte order mark.
    encoding = "utf-8-sig" if suffix in (".csv", ".tsv") else "utf-8"
    with atomic(output) as draft, draft.open("w", encoding=encoding, newline="") as file:
        if suffix in (".csv", ".tsv"):
            _write_table(answers, file, "," if suffix == ".csv" else "\t")
        else:
            _write_lines(answers, file, as_json or suffix == ".jsonl", alone)


def _write_lines(answers: Answers, file: TextIO, as_json: bool, alone: bool) -> None:
    for answer in answers:
        if as_json:
            line = json.dumps(answer, allow_nan=False)
        else:
            figures = [f"{name}={number(value)}" for name, value in answer.items() if not isinstance(value, str)]
            line = "\t".join([*figures, *(value for value in answer.values() if isinstance(value, str))])
        print(line if alone else line.replace("\n", "\\n"), file=file)


def _write_table(answers: Answers, file: TextIO, separator: str) -> None:
    table = csv.writer(file, delimiter=separator)
    for index, answer in enumerate(answers):
        if index == 0:
            table.writerow(answer)
        table.writerow(map(_inert, answer.values()))


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
