"""The IMDB reviews as their makers publish them: an archive with a file a review."""

import csv
import gzip
import re
from pathlib import Path

from seqflow.base.errors import InputError
from seqflow.base.files import atomic
from seqflow.sources.text import documents


def reviews_as_csv(archive: Path, split: str, target: Path) -> None:
    """Write the table that a mirror holds: by label and then by number, without the unlabelled reviews."""
    reviews = []
    for document in documents([archive]):
        if match := re.search(rf"({split}/(neg|pos)/(\d+)_(\d+))\.txt$", document.path.as_posix()):
            reviews.append((match[2], int(match[3]), match[1], match[4], document.read().decode()))
    if not reviews:
        raise InputError(f"{archive} holds no {split} reviews. Delete it, so that it is downloaded again.")
    with atomic(target) as draft, gzip.open(draft, "wt", compresslevel=1, encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["id", "label", "rating", "text"])
        table.writerows((name, label, rating, text) for label, _, name, rating, text in sorted(reviews))
