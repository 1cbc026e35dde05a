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
from seqflow.jobs.translator.bilingual import SUFFIXES, Bilingual, base_language, format_of, language_parts
from seqflow.jobs.translator.columns import pair_columns, read_pair_table
from seqflow.jobs.translator.config import Filtering, PairColumns
from seqflow.jobs.translator.tokens import tidy
from seqflow.sources.tables import MAX_TABLE_BYTES, TABLE_SUFFIXES
from seqflow.sources.text import Files, describe, documents, read_lines, survey
from seqflow.text.fingerprints import Fingerprints
from seqflow.text.sentences import text_hashes

FEWEST_PAIRS = 20
MOST_HELD_OUT = 1000


@dataclass
class Pairs:
    rows: pd.DataFrame
    """With `source` and `target`, both tidy; those as they were written, and their `context`; and `hash`."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def sources(self) -> list[str]:
        return self.rows["written_source"].tolist()


def source_hashes(sources: list[str]) -> Fingerprints:
    """ "Go." and "go!" are one sentence, and must stay on one side of the split."""
    return text_hashes([re.sub(r"[.!?。！？\s]+$", "", source) for source in sources])


def read_pairs(
    files: list[Path], target_files: list[Path] | None, columns: PairColumns, like: dict[str, Any] | None = None
) -> tuple[pd.DataFrame, dict[str, Any], Counter[str]]:
    """Every row that holds anything, the columns that were read, and what was passed over."""
    contexts: list[str] | str = ""
    if bilingual := [] if target_files else read_bilingual(files, columns, like or {}):
        units = [unit for file in bilingual for unit in file.units()]
        if not (done := [unit for unit in units if unit.target.strip()]):
            raise InputError(f"{describe(files)} has no finished translation. Give a file that holds some.")
        sources, targets, contexts = (
            [getattr(unit, name) for unit in done] for name in ("source", "target", "context")
        )
        chosen = {"source": bilingual[0].source_language, "target": bilingual[0].target_language}
        chosen["plural_forms"] = next((file.plural_forms for file in bilingual if file.plural_forms), None)
        skipped = Counter({"untranslated or awaiting review": len(units) - len(done)})
    elif target_files:
        sources, targets = _parallel_lines(files, target_files, columns.encoding)
        chosen, skipped = {"source": None, "target": None}, Counter[str]()
    else:
        table = read_pair_table(files, columns, like or {})
        if not table.rows:
            raise InputError(f"{table.source} has a header and no rows. Give a file that holds some pairs.")
        places = pair_columns(table, columns, like or {})
        sources, targets = map(table.column, places)
        chosen, skipped = {"source": table.titles[places[0]], "target": table.titles[places[1]]}, table.skipped
        # Either side may hold the unquoted comma, so there is no telling where they part. A tab is never in a text.
        for row, cells in enumerate(table.rows if table.separator != "\t" else []):
            if any(str(cell or "").strip() for cell in cells[table.declared_width :]):
                raise table.overflow(table.places[row], "text")
    rows = pd.DataFrame({"source": list(map(tidy, sources)), "target": list(map(tidy, targets))}, dtype=str)
    rows = rows.assign(written_source=sources, written_target=targets, context=contexts)
    is_blank = (rows["source"] == "") & (rows["target"] == "")
    if is_blank.all():
        raise InputError(f"{describe(files)} is empty. Give a file that holds some pairs.")
    rows = rows[~is_blank].reset_index(drop=True)
    return (
        rows.assign(hash=source_hashes(rows["source"].tolist())),
        chosen,
        skipped + Counter({"blank row": int(is_blank.sum())}),
    )


def read_bilingual(files: list[Path], columns: PairColumns, like: dict[str, Any]) -> list[Bilingual]:
    """Those that are PO, TMX or XLIFF files. Others beside them, such as compiled .mo files, are passed over."""
    if not (suffixes := [document.suffix for document in documents(files)]) or set(suffixes).isdisjoint(SUFFIXES):
        return []
    if tables := set(suffixes) & TABLE_SUFFIXES:
        raise InputError(
            f"{describe(files)} has {min(tables)} tables beside bilingual files. Name one kind, as in *.po"
        )
    survey(files, MAX_TABLE_BYTES)
    wanted = [
        getattr(columns, side) or (like.get(side) if base_language(like.get(side)) else None)
        for side in ("source", "target")
    ]
    found = [format_of(own.suffix).read(own, *wanted) for own in documents(files) if own.suffix in SUFFIXES]
    for file in found:
        file.plural_forms = file.plural_forms or like.get("plural_forms")
    return _in_one_language(found, wanted[1], bool(columns.target), describe(files))


def _in_one_language(files: list[Bilingual], wanted: str | None, is_named: bool, name: str) -> list[Bilingual]:
    """A file that names no language, or no region, goes with any."""
    codes, own = [language_parts(file.target_language) for file in files], language_parts(wanted)
    if is_named and len(files) > 1:
        kept = [place for place, code in enumerate(codes) if (code == own if own in codes else code[0] == own[0])]
        if not kept:
            raise InputError(f"No file of {name} is in {wanted}. Check --target.")
        files, codes = [files[place] for place in kept], [codes[place] for place in kept]
    listed = ", ".join(sorted({file.target_language for file in files if file.target_language}))
    if any(len(set(parts) - {""}) > 1 for parts in zip(*codes, strict=True)):
        raise InputError(f"{name} has several languages: {listed:.300}. Choose one with --target.")
    if wanted and not is_named and {base for base, _ in codes} - {"", "und", own[0]}:
        raise InputError(
            f"{name} is in {listed}, and the model in {wanted}. If that is as it should be, add --target {listed}."
        )
    return files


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
    rows = rows.assign(is_fit=reason == "", is_own=is_own)[~(is_own & is_empty)]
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
