import math
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from preparing import prepare

from seqflow.text.byte_pair import Subwords, learn_merges
from seqflow.text.segmentation import segment
from seqflow.text.vocabulary import EOS, MARKS, UNK, Vocabulary


def tokens(text, kind, lines=False):
    return segment(text, kind, lines).to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, wide\nworld...", "Hello , wide world . . ."),
        ("don't l’été 'quoted'", "don't l’été ' quoted '"),
        ("我爱Python和カナ。", "我 爱 Python 和 カ ナ 。"),
        ("नमस्ते दुनिया 안녕 세상", "नमस्ते दुनिया 안녕 세상"),
        ("cafe\u0301 a\u00a0b 👍x", "cafe\u0301 a b 👍 x"),
    ],
)
def test_words_split_off_punctuation_and_chinese_falls_to_characters(text, expected):
    assert tokens(text, "word") == expected.split(" ")


@given(st.text())
def test_segments_agree_with_plain_python(text):
    assert tokens(text, "char") == list(text)
    assert tokens(text, "whitespace") == text.split()
    assert "".join(tokens(text, "word")) == "".join(text.split())
    assert "".join(tokens(text, "bpe")) == text


@given(st.text("a '\n\u0301.", max_size=12), st.sampled_from(["word", "char", "whitespace", "bpe"]))
def test_with_lines_every_line_end_is_a_token_of_its_own(text, kind):
    assert tokens(text, kind, lines=True).count("\n") == text.count("\n")


@given(st.dictionaries(st.text("abc", min_size=1, max_size=8), st.integers(1, 9), min_size=1))
def test_merges_are_those_of_recounting_every_pair_each_time(words):
    expected = []
    for _ in range(10):
        pairs = Counter()
        for word, count in words.items():
            for pair in pairwise(Subwords(expected).split(word)):
                pairs[pair] += count
        if max(pairs.values(), default=0) >= 2:
            expected.append(min(pairs, key=lambda pair: (-pairs[pair], pair)))
    assert learn_merges(words, 10) == expected


@pytest.mark.parametrize("kind", ["char", "bpe", "word", "whitespace"])
def test_new_text_of_known_words_comes_back_whole(prose, saved, tmp_path, kind):
    tokenizer = prepare(tmp_path, saved(prose(300)), tokens=kind, lines=True).tokenizer
    text = prose(20, seed=1)
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_subwords_spell_a_word_that_training_never_saw(prose, saved, tmp_path):
    tokenizer = prepare(tmp_path, saved(prose(300)), tokens="bpe", max_vocabulary=100).tokenizer
    assert len(tokenizer.vocabulary) == 100
    assert tokenizer.decode(tokenizer.encode("marmalade  kettle")) == "marmalade  kettle"


def test_ids_fall_with_frequency_and_ties_go_by_spelling():
    counts = pa.table({"token": ["b", "rare", "c", "a", "top"], "count": [2, 1, 2, 2, 5]})
    vocabulary = Vocabulary.build(counts, min_frequency=2, max_size=8, reserved=["[mask]"])
    assert vocabulary.tokens == [*MARKS, "[mask]", "top", "a", "b"]
    assert vocabulary.counts[UNK] == 3
    assert vocabulary.to_ids("top") == 5
    assert vocabulary.to_ids([["a", "rare"], [], [["b"]]]) == [[6, UNK], [], [[7]]]
    assert vocabulary.to_tokens([[6, UNK], 7]) == [["a", "<unk>"], "b"]


def test_the_vocabulary_comes_from_training_text_alone(saved, tmp_path):
    prepared = prepare(tmp_path, saved("a b a"), test=saved("a secret", "test.txt"))
    assert prepared.ids("test").tolist() == [len(MARKS), UNK]


def test_text_that_spells_a_mark_is_not_that_mark(saved, tmp_path):
    ids = prepare(tmp_path, saved("a <eos> <pad> <unk> <bos> b\n"), tokens="whitespace", lines=True).ids()
    assert ids[-1] == EOS
    assert min(ids[:-1]) >= len(MARKS)


@pytest.mark.parametrize("kind", ["char", "bpe", "word", "whitespace"])
def test_max_tokens_cuts_the_corpus(prose, saved, tmp_path, kind):
    assert len(prepare(tmp_path, saved(prose(300)), tokens=kind, max_tokens=123).ids()) == 123


@pytest.mark.parametrize("kind", ["char", "bpe", "word", "whitespace"])
def test_every_character_is_charged_to_some_token(prose, saved, tmp_path, kind):
    text = "  Zoë sells\n\n  Ωmega nets. \n"
    assert prepare(tmp_path, saved(prose(50)), tokens=kind).tokenizer.measure(text).characters.sum() == len(text)


def test_words_pay_for_what_their_ids_leave_unsaid(prose, saved, tmp_path):
    tokenizer = prepare(tmp_path, saved(prose(300))).tokenizer
    usual, line_break, short, long = (
        tokenizer.measure(text).extra_nats.sum() for text in ("old nets", "old\nnets", "old sat", "old satellite")
    )
    assert usual < 0.01
    assert line_break > math.log(100)
    assert math.log(100) < short < long
