"""Labelled data sets as their makers publish them, rewritten as the tables that a mirror holds."""

import csv
import gzip
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from seqflow.base.errors import InputError
from seqflow.base.files import atomic, read_json
from seqflow.sources.text import documents


def reviews_as_csv(archive: Path, split: str, target: Path) -> None:
    """From IMDB's archive with a file a review: by label and then by number, without the unlabelled reviews."""
    reviews = []
    for document in documents([archive]):
        if match := re.search(rf"({split}/(neg|pos)/(\d+)_(\d+))\.txt$", document.path.as_posix()):
            reviews.append((match[2], int(match[3]), match[1], match[4], document.read().decode()))
    if not reviews:
        raise InputError(f"{archive} holds no {split} reviews. Delete it, so that it is downloaded again.")
    rows = ((name, label, rating, text) for label, _, name, rating, text in sorted(reviews))
    write_repacked(target, ["id", "label", "rating", "text"], rows)


def banking77_as_csv(published: Path, split: str, target: Path) -> None:
    with published.open(encoding="utf-8", newline="") as file:
        write_repacked(target, ["text", "label"], ([row["text"], row["category"]] for row in csv.DictReader(file)))


def clinc150_as_csv(published: Path, split: str, target: Path) -> None:
    write_repacked(target, ["text", "label"], read_json(published)[split])


def write_repacked(target: Path, header: list[str], rows: Iterable[Sequence[str]]) -> None:
    with atomic(target) as draft, gzip.open(draft, "wt", compresslevel=1, encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(header)
        table.writerows(rows)
