"""Awkward text files, small enough to count by hand."""

import unicodedata

import pytest
from preparing import prepare

from seqflow import InputError

CHINESE = "山羊在山下。\n白鹅在山下。\n"


@pytest.fixture
def counted(saved, tmp_path):
    def count(content, **settings):
        """The prepared text, and its numbers of lines, tokens and distinct tokens."""
        prepared = prepare(tmp_path, saved(content), **settings)
        return prepared, (prepared.cleaned["rows"], len(prepared.ids()), prepared.statistics["distinct"][0])

    return count


def test_chinese(counted):
    prepared, sizes = counted(CHINESE)
    assert sizes == (2, 12, 7)
    assert prepared.statistics["top"][0][0] == ["山", 3]


def test_gbk(counted):
    with pytest.raises(InputError, match=r"(?s)text\.txt.*--encoding"):
        counted(CHINESE.encode("gbk"))
    prepared, sizes = counted(CHINESE.encode("gbk"), encoding="gbk")
    assert (prepared.text, sizes) == (CHINESE, (2, 12, 7))


def test_accents(counted):
    prepared, sizes = counted("".join(unicodedata.normalize(form, "le café en été\n") for form in ("NFC", "NFD")))
    vocabulary = prepared.tokenizer.vocabulary
    assert sizes == (2, 8, 4)
    assert vocabulary.counts[vocabulary.to_ids("café")] == 2


def test_literal_special_tokens(counted):
    text = "the <eos> nets <pad>\nthe <unk> nets <bos>\n"
    assert counted(text, tokens="whitespace")[1] == (2, 8, 6)
    assert counted(text, tokens="whitespace", lines=True)[1] == (2, 8 + 2, 6 + 1)


def test_empty(counted):
    with pytest.raises(InputError, match=r"text\.txt is empty"):
        counted("")


def test_three_words(counted):
    assert counted("kettles whistle loudly")[0].statistics["distinct"] == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "settings", "sizes"),
    [
        ("chinese.txt", {}, (200, 2152, 35)),
        ("gbk.txt", {"encoding": "gbk"}, (150, 1500, 29)),
        ("accents_nfc_nfd.txt", {}, (160, 1120, 20)),
        ("literal_special_tokens.txt", {"tokens": "whitespace"}, (180, 1290, 26)),
        ("literal_special_tokens.txt", {"tokens": "whitespace", "lines": True}, (180, 1290 + 180, 27)),
    ],
)
def test_the_longer_samples_have_their_stated_sizes(shared, counted, name, settings, sizes):
    assert counted((shared / "inputs/text" / name).read_bytes(), **settings)[1] == sizes
