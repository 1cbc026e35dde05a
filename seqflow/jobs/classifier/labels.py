"""Labels as users write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.sources.text import natural_order

MAX_CLASSES = 1000


def label_key(label: str) -> str:
    """The same for spellings of one label: any case or spacing, with a full stop or without, and 5 or 5.0."""
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0$|(?<=\w)\.$", r"\1", key)


def spellings(labels: Iterable[str]) -> dict[str, list[str]]:
    """By key, each spelling that is used, the commonest first."""
    found: dict[str, list[str]] = {}
    for label, _ in sorted(Counter(label.strip() for label in labels).items(), key=lambda item: (-item[1], item[0])):
        found.setdefault(label_key(label), []).append(label)
    return found


def each_label(cells: Iterable[Any]) -> list[str]:
    """A cell is a label, or a list of them."""
    return [label for cell in cells for label in ([cell] if isinstance(cell, str) else cell)]


def respelt(cells: list[Any], known: list[str]) -> list[Any]:
    """With the spellings of `known`. A list comes back sorted, with each label once."""
    by_key = {label_key(label): label for label in known}
    spelling = {label: by_key.get(label_key(label), label) for label in set(each_label(cells))}
    return [spelling[cell] if isinstance(cell, str) else sorted({spelling[own] for own in cell}) for cell in cells]


def in_order(labels: Iterable[str]) -> list[str]:
    return sorted(set(labels), key=lambda label: (natural_order(label.casefold()), label))


def indicators(label_sets: Iterable[Iterable[str]], labels: list[str]) -> NDArray[np.bool_]:
    """Whether each text has each of `labels`: (texts, labels). Any other label is passed over."""
    places, sets = {label: place for place, label in enumerate(labels)}, list(label_sets)
    found = np.zeros((len(sets), len(labels)), bool)
    for row, own in enumerate(sets):
        found[row, [places[label] for label in own if label in places]] = True
    return found


def stars_of(labels: list[str]) -> list[int] | None:
    """The labels' values, if they are ratings: three or more whole numbers from 1 to 10."""
    values = [int(match[1]) for label in labels if (match := re.fullmatch(r"([1-9]|10)( stars?)?", label_key(label)))]
    return values if len(values) == len(labels) > 2 else None


def quoted(labels: Iterable[str], most: int = 8) -> str:
    labels = list(labels)
    more = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(f'"{label[:40]}"' for label in labels[:most]) + more


def columns_in_words(columns: dict[str, Any]) -> str:
    text, label, separator = quoted(columns["text"]), columns["label"], columns.get("label_separator")
    if not columns.get("multi_label"):
        return f'The text is {text}. The label is "{label}"'
    where = f'in "{label}"' if label else "the 0/1 columns"
    return f"The text is {text}. The labels are {where}" + (f', separated by "{separator}"' if separator else "")


def refuse_several_labels(labels: list[str], places: list[str], source: str) -> None:
    """A list, or a cell such as "billing; urgent" whose parts are labels elsewhere."""
    keys = {label: label_key(label) for label in set(labels)}
    known = set(keys.values())
    parts = {label: {part.strip() for part in re.split("[,;|]", key)} for label, key in keys.items()}
    several = {
        label
        for label, own in parts.items()
        if len(own) > 1 and (re.fullmatch(r"\[.*\]", label) or (own <= known and not re.fullmatch(r"\d+,\d+", label)))
    }
    for label, place in zip(labels, places, strict=True):
        if label in several:
            raise InputError(
                f"{source}, {place}, has several labels on one text: {label[:80]}\n"
                "To give a text several labels, train with --multi-label. Otherwise keep one."
            )


def require_classes(labels: list[str], column: str, source: str) -> None:
    counts = Counter(labels)
    if not counts:
        raise InputError(f"No row of {source} has a label. Check --label.")
    if len(counts) == 1:
        raise InputError(
            f'Column "{column}" of {source} has only one class, "{labels[0]}", and a classifier needs two.\n'
            "Add examples of another, or choose another column with --label."
        )
    if len(counts) > 0.6 * len(labels):
        raise InputError(
            f'The labels in column "{column}" of {source} are {"all" if len(counts) == len(labels) else "mostly"} '
            f"different: {len(counts):,} in {len(labels):,} rows.\nA class needs several examples. "
            "Choose another column with --label."
        )
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f'Column "{column}" of {source} has {len(counts):,} classes; the limit is {MAX_CLASSES:,}.\n'
            "Merge the rare ones, or choose another column with --label."
        )
