"""The stages that prepare pairs: clean, split, tokenize and statistics."""

import numpy as np
import pandas as pd

from seqflow.settings import Split
from seqflow.tasks.download import Download
from seqflow.tasks.stage import Draft, Facts, Output, stage
from seqflow.translator import data as pairs
from seqflow.translator.config import Filtering, PairColumns, PairTokens
from seqflow.translator.prepared import EXAMPLES_FILE, Prepared


@stage
def clean_pairs(out: Draft, data: Download, columns: PairColumns, rules: Filtering) -> Facts:
    rows, facts = pairs.clean_pairs(data.files, columns, rules)
    data.require_unchanged()
    rows.to_parquet(out.folder / EXAMPLES_FILE, compression="lz4", index=False)
    return facts


@stage
def split_pairs(out: Draft, cleaned: Output, shares: Split | None) -> Facts:
    rows = pairs.split_pairs(pd.read_parquet(cleaned.folder / EXAMPLES_FILE), shares)
    rows.to_parquet(out.folder / EXAMPLES_FILE, compression="lz4", index=False)
    return {"test_rows": int((rows["split"] == "test").sum()), "columns": cleaned.facts["columns"]}


@stage
def tokenize_pairs(out: Draft, examples: Output, settings: PairTokens) -> Facts:
    data = Prepared.of(pd.read_parquet(examples.folder / EXAMPLES_FILE), examples.facts["columns"], settings)
    data.save(out.folder)
    return {"vocabulary": len(data.tokenizer.vocabulary), "test_rows": examples.facts["test_rows"]}


@stage
def statistics_pairs(out: Draft, encoded: Output) -> Facts:
    data = Prepared.load(encoded.folder)
    splits = {
        "training": len(data.train.sources),
        "validation": len(data.valid.sources),
        "test": encoded.facts["test_rows"],
    }
    source, target = (float(np.median(side.lengths)) - 1 for side in data.train)
    return {"splits": splits, "source_tokens": source, "target_tokens": target}
