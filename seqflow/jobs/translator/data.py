"""From users' files to pairs, and their splits. No pair is left out without being counted."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqflow.base.errors import InputError
from seqflow.base.settings import Split
from seqflow.core.splits import held_out_shares, split_by_hash
from seqflow.jobs.translator.columns import pair_columns, read_pair_table
from seqflow.jobs.translator.config import Filtering, PairColumns
from seqflow.jobs.translator.tokens import tidy
from seqflow.sources.tables import MAX_TABLE_BYTES
from seqflow.sources.text import Files, describe, read_lines, survey
from seqflow.text.fingerprints import Fingerprints
from seqflow.text.sentences import text_hashes

FEWEST_PAIRS = 20
MOST_HELD_OUT = 1000


@dataclass
class Pairs:
    rows: pd.DataFrame
    """With `source`, `target` and `hash`."""

    def __len__(self) -> int:
        return len(self.rows)


def source_hashes(sources: list[str]) -> Fingerprints:
    """ "Go." and "go!" are one sentence, and must stay on one side of the split."""
    return text_hashes([re.sub(r"[.!?。！？\s]+$", "", source) for source in sources])


def read_pairs(
    files: list[Path], target_files: list[Path] | None, columns: PairColumns, like: dict[str, Any] | None = None
) -> tuple[pd.DataFrame, dict[str, Any], Counter[str]]:
    """Every row that holds anything, the columns that were read, and what was passed over."""
    if target_files:
        sources, targets = _parallel_lines(files, target_files, columns.encoding)
        chosen, skipped = {"source": None, "target": None}, Counter[str]()
    else:
        table = read_pair_table(files, columns, like or {})
        if not table.rows:
            raise InputError(f"{table.source} has a header and no rows. Give a file that holds some pairs.")
        places = pair_columns(table, columns, like or {})
        sources, targets = map(table.column, places)
        chosen, skipped = {"source": table.titles[places[0]], "target": table.titles[places[1]]}, table.skipped  # type: ignore[dict-item]
        # Either side may hold the unquoted comma, so there is no telling where they part. A tab is never in a text.
        for row, cells in enumerate(table.rows if table.separator != "\t" else []):
            if any(str(cell or "").strip() for cell in cells[table.declared_width :]):
                raise table.overflow(table.places[row], "text")
    rows = pd.DataFrame({"source": list(map(tidy, sources)), "target": list(map(tidy, targets))}, dtype=str)
    is_blank = (rows["source"] == "") & (rows["target"] == "")
    if is_blank.all():
        raise InputError(f"{describe(files)} is empty. Give a file that holds some pairs.")
    rows = rows[~is_blank].reset_index(drop=True)
    return (
        rows.assign(hash=source_hashes(rows["source"].tolist())),
        chosen,
        skipped + Counter({"blank row": int(is_blank.sum())}),
    )


def _parallel_lines(files: list[Path], target_files: list[Path], encoding: str) -> tuple[list[str], list[str]]:
    if len(files) != len(target_files):
        raise InputError(
            f"There are {len(files)} source files and {len(target_files)} target files. Give as many of each."
        )
    survey([*files, *target_files], MAX_TABLE_BYTES)
    sides: tuple[list[str], list[str]] = ([], [])
    for paths in zip(files, target_files, strict=True):
        lines = [list(read_lines(path, encoding)) for path in paths]
        shorter = min(map(len, lines))
        if any(line.strip() for own in lines for line in own[shorter:]):  # blank lines at the end do no harm
            raise InputError(
                f"{paths[0]} has {len(lines[0]):,} lines and {paths[1]} has {len(lines[1]):,}.\n"
                "Each line must translate the line of the same number. Find where they fall out of step."
            )
        for side, own in zip(sides, lines, strict=True):
            side += own[:shorter]
    return sides


def clean_pairs(files: Files, columns: PairColumns, rules: Filtering) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Every file's rows, each with the `split` that it was given for and whether it `is_fit` to learn from."""
    rows, chosen, dropped = read_pairs(files["train"], files.get("train_target"), columns)
    tables = [rows.assign(split="train")]
    for split in (split for split in ("valid", "test") if split in files):
        unnamed = columns.model_copy(update={"source": None, "target": None})
        tables.append(read_pairs(files[split], files.get(f"{split}_target"), unnamed, chosen)[0].assign(split=split))
    rows = pd.concat(tables, ignore_index=True)
    lengths = np.array([rows[side].str.len() for side in ("source", "target")])
    is_own, is_empty = (rows["split"] == "train").to_numpy(), lengths.min(0) == 0
    # Some characters are added to each side, since short sentences differ widely by chance.
    ratio = np.log((lengths[0] + 8) / (lengths[1] + 8))
    reasons = {
        "an empty side": is_empty,
        "too long": lengths.max(0) > rules.max_length,
        "lengths do not match": np.abs(ratio - np.median(ratio[is_own])) > np.log(rules.max_ratio),
    }
    reason = np.select(list(reasons.values()), list(reasons), "")
    dropped += Counter(reason[is_own & (reason != "")].tolist())
    usable, notes = int((is_own & (reason == "")).sum()), []
    left_out = ", ".join(f"{why}: {count:,}" for why, count in dropped.items() if why != "blank row")
    if usable < FEWEST_PAIRS:
        raise InputError(
            f"{describe(files['train'])} has {usable} usable pairs, and training needs at least "
            f"{FEWEST_PAIRS}. Add more."
            + (f"\nLeft out were those with {left_out}. See --max-length and --max-ratio." if left_out else "")
        )
    if left_out:
        notes.append(f"Pairs that are not trained on ({left_out}).")
    rows = rows.assign(is_fit=reason == "")[~(is_own & is_empty)]
    return rows, {"rows": usable, "dropped": dict(dropped), "columns": chosen, "notes": notes}


def split_pairs(rows: pd.DataFrame, shares: Split | None) -> pd.DataFrame:
    """By a hash of the source. Each share comes off its own end, so both can shrink as the data grows."""
    is_own = (rows["split"] == "train").to_numpy()
    split, shares_held_out = rows["split"].to_numpy(object).copy(), held_out_shares(is_own.sum(), shares, MOST_HELD_OUT)
    is_valid, is_test = split_by_hash(rows["hash"].to_numpy(), shares_held_out, is_own & rows["is_fit"].to_numpy())
    for name, is_held_out in (("test", is_test), ("valid", is_valid)):
        if name not in split:
            split[is_own & is_held_out] = name
    if len(set(split[rows["is_fit"].to_numpy()]) - {"test"}) < 2 or "test" not in split:
        raise InputError("The data has too few different sources to hold some out and still train. Add more.")
    return rows.assign(split=split)
