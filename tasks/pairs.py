"""The stages that prepare pairs: clean, split, tokenize and statistics."""

import numpy as np
import pandas as pd

from seqflow.base.files import write_json
from seqflow.base.settings import Split
from seqflow.jobs.translator import data as pairs
from seqflow.jobs.translator.config import Filtering, PairColumns, PairTokens
from seqflow.jobs.translator.glossary import TERMS_FILE, Glossary
from seqflow.jobs.translator.prepared import EXAMPLES_FILE, Prepared
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.tasks.download import Download


@stage
def clean_pairs(out: StageContext, data: Download, columns: PairColumns, rules: Filtering) -> Metadata:
    rows, metadata = pairs.clean_pairs(data.files, columns, rules)
    data.require_unchanged()
    rows.to_parquet(out.folder / EXAMPLES_FILE, compression="lz4", index=False)
    return metadata


@stage
def split_pairs(out: StageContext, cleaned: Output, shares: Split | None) -> Metadata:
    rows = pairs.split_pairs(pd.read_parquet(cleaned.folder / EXAMPLES_FILE), shares)
    rows.to_parquet(out.folder / EXAMPLES_FILE, compression="lz4", index=False)
    return {"test_rows": int((rows["split"] == "test").sum()), "columns": cleaned.metadata["columns"]}


@stage
def tokenize_pairs(out: StageContext, examples: Output, settings: PairTokens) -> Metadata:
    data = Prepared.of(pd.read_parquet(examples.folder / EXAMPLES_FILE), examples.metadata["columns"], settings)
    data.save(out.folder)
    found = {"vocabulary": len(data.tokenizer.vocabulary), "test_rows": examples.metadata["test_rows"]}
    return found | {"protected": [kind for kind in data.protection.kinds if kind != "reserved"]}


@stage
def statistics_pairs(out: StageContext, examples: Output, encoded: Output) -> Metadata:
    data = Prepared.load({"split": examples.folder, "tokenize": encoded.folder})
    splits = {
        "training": int((~data.texts["is_repeat"]).sum()),
        "validation": len(data.valid.sources),
        "test": encoded.metadata["test_rows"],
    }
    source, target = (float(np.median(side.lengths)) - 1 for side in data.train)
    return {"splits": splits, "source_tokens": source, "target_tokens": target}


@stage
def glossary_pairs(out: StageContext, data: Download, cleaned: Output, encoding: str, digest: str) -> Metadata:
    """`digest` is of the glossary's files, which that of `data` leaves out."""
    terms = Glossary.read(data.files["glossary"], encoding, cleaned.metadata["columns"]).terms
    data.require_unchanged()
    write_json(out.folder / TERMS_FILE, terms)
    return {"terms": len(terms)}
