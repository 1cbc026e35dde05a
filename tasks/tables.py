"""The stages that prepare a table of labelled texts: clean, split, tokenize and statistics."""

import numpy as np
import pandas as pd

from seqflow.classifier.config import Columns
from seqflow.classifier.data import clean_tables
from seqflow.classifier.prepared import EXAMPLES_FILE, Prepared
from seqflow.classifier.splitting import TEST, split_examples
from seqflow.settings import Split
from seqflow.tasks.download import Download
from seqflow.tasks.stage import Draft, Facts, Output, stage


@stage
def clean_table(out: Draft, data: Download, columns: Columns) -> Facts:
    tables, facts = clean_tables(data.files, columns)
    data.require_unchanged()
    for split, rows in tables.items():
        rows.to_parquet(out.folder / f"{split}.parquet", compression="lz4")
    return facts


@stage
def split_table(out: Draft, cleaned: Output, shares: Split | None) -> Facts:
    examples = split_examples({path.stem: pd.read_parquet(path) for path in cleaned.folder.glob("*.parquet")}, shares)
    examples.to_parquet(out.folder / EXAMPLES_FILE, compression="lz4")
    return {
        "test_rows": int((examples["fold"] == TEST).sum()),
        **{key: cleaned.facts[key] for key in ("labels", "columns")},
    }


@stage
def tokenize_table(out: Draft, examples: Output) -> Facts:
    facts = examples.facts
    data = Prepared.of(pd.read_parquet(examples.folder / EXAMPLES_FILE), facts["labels"], facts["columns"])
    data.save(out.folder)
    return {"vocabulary": len(data.vocabulary), "tokens": len(data.texts.ids), "test_rows": facts["test_rows"]}


@stage
def statistics_table(out: Draft, encoded: Output) -> Facts:
    data = Prepared.load(encoded.folder)
    validation, lengths = int((data.folds >= 0).sum()), data.texts.lengths - 1
    training = len(lengths) - (validation if data.fold_count == 1 else 0)
    return {
        "splits": {"training": training, "validation": validation, "test": encoded.facts["test_rows"]},
        "folds": data.fold_count,
        "median_tokens": float(np.median(lengths)),
        "most_tokens": int(lengths.max()),
    }
