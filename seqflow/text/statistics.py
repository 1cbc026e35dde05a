"""Statistics of the n-gram tables: the most frequent of each order, and a fit of Zipf's law."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from seqflow.text.ngrams import table_path
from seqflow.text.tokenizer import Tokenizer

TOP = 10

# The function words of English and Chinese.
_STOP_WORDS = """
    a about after all also am an and any are as at be because been before being between both but by can could
    did do does down each for from had has have he her here him his how i if in into is it its just may me
    might more most must my no nor not now of off on once one only or other our out over own s shall she
    should so some such t than that the their them then there these they this those through to too under
    until up upon us very was we were what when where which while who whom why will with would you your
    的 了 是 在 不 也 有 我 你 他 她 它 们 这 那 之 与 和 就 都 而 又 便 着 个 一
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def summarise(folder: Path, tokenizer: Tokenizer, order: int) -> dict[str, list[Any]]:
    """Each statistic as a list, by order."""
    orders = [_summarise(table_path(folder, n), tokenizer) for n in range(1, order + 1)]
    return {name: [summary[name] for summary in orders] for name in orders[0]}


def _summarise(path: Path, tokenizer: Tokenizer) -> dict[str, Any]:
    counts_of_counts: Counter[int] = Counter()
    best: list[tuple[int, int, int]] = []
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            counts = file.read_row_group(group, ["count"])[0].to_numpy()
            values, sizes = np.unique(counts, return_counts=True)
            counts_of_counts.update(dict(zip(values.tolist(), sizes.tolist(), strict=True)))
            rows = np.flatnonzero(counts >= values[-TOP:][0])
            best += [(-counts[row], group, row) for row in rows[np.argsort(-counts[rows], kind="stable")[:TOP]]]
        best = sorted(best)[:TOP]
        groups = {group: file.read_row_group(group) for group in {group for _, group, _ in best}}
    top = [[column[row].as_py() for column in groups[group].columns] for _, group, row in best]
    ngrams = [tokenizer.vocabulary.to_tokens(ids) for *ids, _ in top]
    joiner = " " if tokenizer.spacing else ""
    only_stop_words = [all(token.strip().lower() in STOP_WORDS for token in ngram) for ngram in ngrams]
    ranks, frequencies = _rank_curve(counts_of_counts)
    return {
        "distinct": counts_of_counts.total(),
        "top": [[joiner.join(ngram), row[-1]] for ngram, row in zip(ngrams, top, strict=True)],
        "stop_word_share": float(np.mean(only_stop_words)) if top else None,
        "zipf_fit": zipf_fit(ranks, frequencies),
        "zipf_curve": [ranks, frequencies],
    }


def _rank_curve(counts_of_counts: Counter[int]) -> tuple[list[int], list[int]]:
    """Frequency at ranks that are evenly spaced on a log axis. Ranks start at 1, which that axis can show."""
    if not counts_of_counts:
        return [], []
    frequencies, sizes = np.array(sorted(counts_of_counts.items(), reverse=True)).T
    ranks = np.unique(np.geomspace(1, sizes.sum(), 200).round().astype(int))
    return ranks.tolist(), frequencies[np.searchsorted(sizes.cumsum(), ranks)].tolist()


def zipf_fit(ranks: list[int], frequencies: list[int]) -> dict[str, float] | None:
    """Fit frequency = scale / rank ** exponent, leaving out the flat tail of n-grams that occur once."""
    repeated = np.array(frequencies) > 1
    if repeated.sum() < 3:
        return None
    slope, intercept = np.polyfit(np.log(ranks)[repeated], np.log(frequencies)[repeated], 1)
    return {"exponent": -float(slope), "scale": float(np.exp(intercept))}
