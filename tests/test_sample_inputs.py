"""The awkward files in ../shared/inputs/text, against their stated results."""

import pytest
from preparing import prepare

from seqflow import InputError


@pytest.fixture
def counted(shared, tmp_path):
    def count(name, **settings):
        prepared = prepare(tmp_path, shared / "inputs/text" / name, **settings)
        return prepared, (prepared.cleaned["rows"], len(prepared.ids()), prepared.statistics["distinct"][0])

    return count


def test_chinese(counted):
    prepared, sizes = counted("chinese.txt")
    assert sizes == (200, 2152, 35)
    assert ["。", 200] in prepared.statistics["top"][0]


def test_gbk(counted):
    with pytest.raises(InputError, match=r"(?s)gbk\.txt.*--encoding"):
        counted("gbk.txt")
    prepared, sizes = counted("gbk.txt", encoding="gbk")
    assert sizes == (150, 1500, 29)
    assert prepared.text.startswith("冬天农夫在村口等雨。\n")


def test_accents(counted):
    prepared, sizes = counted("accents_nfc_nfd.txt")
    vocabulary = prepared.tokenizer.vocabulary
    assert sizes == (160, 1120, 20)
    assert vocabulary.counts[vocabulary.to_ids("café")] == 35


def test_literal_marks(counted):
    assert counted("literal_special_tokens.txt", tokens="whitespace")[1] == (180, 1290, 26)
    assert counted("literal_special_tokens.txt", tokens="whitespace", lines=True)[1] == (180, 1290 + 180, 27)


def test_empty(counted):
    with pytest.raises(InputError, match=r"empty\.txt is empty"):
        counted("empty.txt")


def test_three_words(counted):
    assert counted("three_words.txt")[0].statistics["distinct"] == [3, 2, 1]
