"""Protected spans are swapped for slots before translating, and put back after, so they come out exactly.

The training pairs decide which kinds are protected: those that their translations carry over.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from seqflow.base.files import read_json, write_json
from seqflow.jobs.translator.spans import (
    KINDS,
    MARKUP,
    NAMES,
    NUMBERS,
    ORDERED,
    UNSPACED,
    Span,
    find_spans,
    is_spaced_letter,
    occurrences,
)
from seqflow.jobs.translator.tokens import HINTS, SLOTS, tidy

_FILE = "protection.json"
_SAMPLE, _FEWEST_EXAMPLES, _FEWEST_HINTED = 20_000, 10, 20
_KEPT_SHARE, _KEPT_SHARE_OF_NAMES = 0.7, 0.5
_RARE = 2
"""In training, a name that occurs no more often than this stands in for one that was never seen."""
_BY_RARITY = (*NAMES, "acronym")
"""Kinds that are spans only if they are no known word."""
_JOINT = re.compile(r"[-/:.=+_]{0,2}")
_WORD, _SLOT, _HINT = re.compile(r"[^\W\d_]+"), re.compile(f"([{SLOTS}])"), re.compile(f"[{HINTS}]")
_SEPARATORS = {"decimal": [".,", ",."], "thousands": [",.", ".,", " ,", "\xa0,", "\u202f,", "'.", " ."]}
"""What a point and a comma may become, or for thousands, a comma and a point. The first changes nothing."""


class Masked(NamedTuple):
    text: str
    """Tidy, with a hint and a slot for each span."""
    spans: list[Span]
    source: str


def without_hints(text: str) -> str:
    return _HINT.sub("", text)


@dataclass
class Protection:
    kinds: list[str] = field(default_factory=list)
    """With none, nothing is protected."""
    separators: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    words: dict[str, int] = field(default_factory=dict)
    """Of the sources, in lower case, with how often each was not all in capitals."""
    alphabet: str = ""

    @classmethod
    def learn(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        words = Counter(word.lower() for word in _WORD.findall("\n".join(sources)) if not word.isupper())
        pairs = list(zip(sources, targets, strict=True))[:: len(sources) // _SAMPLE + 1]
        kept, totals, hints = defaultdict[str, Counter[str]](Counter), Counter[str](), Counter[str]()
        for source, target in pairs:
            for span in find_spans(source):
                if span.kind not in _BY_RARITY or words[span.text.lower()] <= 1:
                    totals[span.kind] += 1
                    hints[span.hint] += 1
                    for marks in _SEPARATORS.get(span.kind, [""]):
                        kept[span.kind][marks] += any(True for _ in occurrences(_respelt(span, marks), target))
        kinds = [kind for kind in KINDS if _is_kept(kind, sum(sorted(kept[kind].values())[-2:]), totals[kind])]
        if _rewrites_numbers(pairs):
            kinds = [kind for kind in kinds if kind not in (*NUMBERS, *_BY_RARITY, "identifier")]
        separators = {kind: max(own, key=kept[kind].__getitem__) for kind, own in _SEPARATORS.items()}
        common = [hint for hint, count in hints.most_common(len(HINTS) - 1) if count >= _FEWEST_HINTED]
        return cls(kinds, separators, common, dict(words), "".join(sorted(set("".join([*sources, *targets])))))

    def mask(self, text: str, terms: Sequence[Span] = ()) -> Masked:
        """`terms` are further spans, each with the text that must stand for it."""
        found = self._spans(text, 0)
        spans = [span for span in found if span.kind not in _BY_RARITY]
        for more in (terms, found, self._unseen_characters(text)):
            spans = _merged(spans, more)
        return Masked(self._masked(text, spans), spans, text)

    def mask_pair(self, source: str, target: str, terms: Sequence[Span] = ()) -> tuple[str, str]:
        """For training. A span that the target lacks stays as text."""
        pairs = paired(_merged(self._spans(source, _RARE), terms), target)
        own = sorted(
            (place, place + length, SLOTS[index % len(SLOTS)]) for index, (_, place, length) in enumerate(pairs)
        )
        return self._masked(source, [span for span, *_ in pairs]), tidy(replaced(target, own))

    def _spans(self, text: str, rare: int) -> list[Span]:
        found = []
        for span in find_spans(text) if self.kinds else ():
            if span.kind == "identifier" and span.kind not in self.kinds:
                span = span._replace(kind="name")
            is_word = span.kind in _BY_RARITY and self.words.get(span.text.lower(), 0) > (
                _RARE if span.kind == "acronym" else rare
            )
            if span.kind in self.kinds and not is_word:
                found.append(span._replace(text=_respelt(span, self.separators.get(span.kind, ""))))
            elif span.kind == "emphasis" and "stars" in self.kinds:
                found += [Span(place, place + 1, "stars", "*") for place in (span.start, span.end - 1)]
        return _joined(found, text)

    def _unseen_characters(self, text: str) -> list[Span]:
        """With the rest of their word, if names are copied."""
        if not self.alphabet or not (unseen := {one for one in set(tidy(text)) - self._known if not one.isspace()}):
            return []
        marks = f"[{re.escape(''.join(unseen))}]"
        letters = rf"[^\W{UNSPACED}]" if "name" in self.kinds else marks
        runs = re.finditer(f"(?:{letters}|{marks})+", text)
        return [Span(run.start(), run.end(), "name", run[0]) for run in runs if unseen & set(run[0])]

    @cached_property
    def _known(self) -> set[str]:
        return set(self.alphabet)

    def _masked(self, text: str, spans: list[Span]) -> str:
        def mark(index: int, span: Span) -> str:
            own = HINTS[self.hints.index(span.hint) + 1 if span.hint in self.hints else 0] + SLOTS[index % len(SLOTS)]
            return f" {own} " if span.kind == "break" else own

        return tidy(replaced(text, [(span.start, span.end, mark(index, span)) for index, span in enumerate(spans)]))

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A model from before format 3 has none."""
        return cls(**read_json(folder / _FILE)) if (folder / _FILE).exists() else cls()


def _is_kept(kind: str, kept: int, total: int) -> bool:
    if kind in ("reserved", "break") or total < _FEWEST_EXAMPLES:
        return kind != "first_name" or kept >= total / 2
    return kept >= total * (_KEPT_SHARE_OF_NAMES if kind in NAMES else _KEPT_SHARE)


def _rewrites_numbers(pairs: list[tuple[str, str]]) -> bool:
    """As a job that turns dates round does. The network must then see the digits."""
    digits = [[sorted(re.findall(r"\d", side)) for side in pair] for pair in pairs]
    alike = [source == target for source, target in digits if source and target]
    return len(alike) >= _FEWEST_EXAMPLES and sum(alike) < _KEPT_SHARE * len(alike)


def _respelt(span: Span, marks: str) -> str:
    return span.text.translate(str.maketrans(_SEPARATORS[span.kind][0], marks)) if marks else span.text


def _joined(spans: list[Span], text: str) -> list[Span]:
    """%Y-%m-%d is one span."""
    found = spans[:1]
    for span in spans[1:]:
        last, between = found[-1], text[found[-1].end : span.start]
        if _JOINT.fullmatch(between) and {last.kind, span.kind}.isdisjoint((*MARKUP, "break")):
            kind = "format" if span.kind == "format" else last.kind
            found[-1] = Span(last.start, span.end, kind, last.text + between + span.text)
        else:
            found.append(span)
    return found


def _merged(spans: list[Span], more: Iterable[Span]) -> list[Span]:
    """With those of `more` that overlap none. `spans` are in order."""
    ends = [span.end for span in spans]
    free = (span for span in more if (at := bisect(ends, span.start)) == len(spans) or span.end <= spans[at].start)
    return sorted([*spans, *free])


def paired(spans: list[Span], target: str) -> list[tuple[Span, int, int]]:
    """Those that the target has, in order, each with its place and its length there."""
    found, is_taken = [], bytearray(len(target))
    for span in sorted(spans, key=lambda span: -len(span.text)):
        for place in occurrences(span.text, target):
            if not any(is_taken[place : place + len(span.text)]):
                is_taken[place : place + len(span.text)] = b"\1" * len(span.text)
                found.append((span, place, len(span.text)))
                break
    return sorted(found)


def replaced(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """changes: in order, a start, an end, and what takes the place of that."""
    parts, done = [], 0
    for start, end, new in changes:
        parts += [text[done:start], new]
        done = end
    return "".join(parts) + text[done:]


def restore(translation: str, masked: Masked) -> str:
    """Every span comes out once, whatever slots were written."""
    waiting, parts, order = defaultdict[str, deque[Span]](deque), [""], list[Span]()
    for index, span in enumerate(masked.spans):
        waiting[SLOTS[index % len(SLOTS)]].append(span)
    for part in _SLOT.split(without_hints(translation)) if masked.spans else [translation]:
        if waiting.get(part):
            order.append(waiting[part].popleft())
            parts.append("")
        elif not _SLOT.fullmatch(part):
            parts[-1] += part.lstrip(" ") if parts[-1].endswith(" ") else part
    for span in sorted(span for spans in waiting.values() for span in spans):
        _insert(span, parts, order, masked.source)
    for kind in ORDERED:
        in_order = iter(sorted(span for span in order if span.kind == kind))
        order = [next(in_order) if span.kind == kind else span for span in order]
    for index, span in enumerate(order):
        parts[index] = _spaced(parts[index][::-1], masked.source[span.start - 1 : span.start], span)[::-1]
        parts[index + 1] = _spaced(parts[index + 1], masked.source[span.end : span.end + 1], span)
    return "".join(part + span.text for part, span in zip(parts, order, strict=False)) + parts[-1]


def _insert(span: Span, parts: list[str], order: list[Span], source: str) -> None:
    """Between words, about as far along as it was in the source. `order[i]` follows `parts[i]`."""
    total, gaps, before = sum(map(len, parts)) or 1, [], 0
    for index, part in enumerate(parts):
        places = {
            0,
            len(part.rstrip(".!?:。") if index == len(order) else part),
            *(gap.start() for gap in re.finditer(" ", part)),
        }
        gaps += [
            (abs((before + place) / total - (span.start + span.end) / 2 / len(source)), index, place)
            for place in places
        ]
        before += len(part)
    _, index, place = min(gaps)
    left, right = parts[index][:place], parts[index][place:]
    parts[index : index + 1] = (
        left + " " * (bool(left or index) and not left.endswith(" ")),
        " " * (not right and index < len(order)) + right,
    )
    order.insert(index, span)


def _spaced(part: str, neighbour: str, span: Span) -> str:
    """The text on one side of a span, read away from it. `neighbour` is the character that the source has there."""
    if span.kind == "break" or (span.kind in MARKUP and neighbour.isalnum()):
        return part.lstrip(" ")
    return " " + part if is_spaced_letter(part[:1]) and not neighbour.isalnum() and span.kind not in MARKUP else part
