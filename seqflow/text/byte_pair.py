"""Byte-pair subwords (Sennrich, Haddow and Birch 2016), over characters.

Learning and splitting work on distinct words, so their cost grows with the vocabulary and not the corpus.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise

Pair = tuple[str, str]

# Merging is quadratic in a word's length, and a line of base64 is one word.
MAX_WORD_LENGTH = 48
MAX_TRAINING_WORDS = 40_000


def _merged(symbols: list[str], pair: Pair) -> list[str]:
    result: list[str] = []
    for symbol in symbols:
        if symbol == pair[1] and result and result[-1] == pair[0]:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def learn_merges(word_counts: Mapping[str, int], max_merges: int) -> list[Pair]:
    """Repeatedly merge the most frequent adjacent pair. Ties are broken by string order."""
    frequent = heapq.nsmallest(MAX_TRAINING_WORDS, word_counts, key=lambda word: (-word_counts[word], word))
    words = [list(word[:MAX_WORD_LENGTH]) for word in frequent]
    weights = [word_counts[word] for word in frequent]
    counts: Counter[Pair] = Counter()
    found_in: defaultdict[Pair, set[int]] = defaultdict(set)
    for index, symbols in enumerate(words):
        for pair in pairwise(symbols):
            counts[pair] += weights[index]
            found_in[pair].add(index)

    queue = [(-count, pair) for pair, count in counts.items()]
    heapq.heapify(queue)
    merges: list[Pair] = []
    while queue and len(merges) < max_merges:
        queued_count, best = heapq.heappop(queue)
        if -queued_count != counts[best]:
            continue  # a stale entry: the queue also holds the current count
        if counts[best] < 2:
            break
        merges.append(best)
        change: defaultdict[Pair, int] = defaultdict(int)
        for index in found_in.pop(best):
            for pair in pairwise(words[index]):
                change[pair] -= weights[index]
            words[index] = _merged(words[index], best)
            for pair in pairwise(words[index]):
                change[pair] += weights[index]
                found_in[pair].add(index)
        for pair, difference in change.items():
            if difference:
                counts[pair] += difference
                heapq.heappush(queue, (-counts[pair], pair))
    return merges


class Subwords:
    """Splits words by replaying merges in the order that they were learnt."""

    def __init__(self, merges: list[Pair]) -> None:
        self.merges = merges
        self._ranks = {pair: rank for rank, pair in enumerate(merges)}
        self._cache: dict[str, list[str]] = {}

    def split(self, word: str) -> list[str]:
        if (subwords := self._cache.get(word)) is None:
            chunks = (word[start : start + MAX_WORD_LENGTH] for start in range(0, len(word), MAX_WORD_LENGTH))
            subwords = [subword for chunk in chunks for subword in self._merge_all(list(chunk))]
            if len(self._cache) < 500_000:
                self._cache[word] = subwords
        return subwords

    def _merge_all(self, symbols: list[str]) -> list[str]:
        while ranks := [self._ranks[pair] for pair in pairwise(symbols) if pair in self._ranks]:
            symbols = _merged(symbols, self.merges[min(ranks)])
        return symbols
