import numpy as np
import pytest

from seqflow import InputError
from seqflow.text.fingerprints import fingerprints, unseen_part
from seqflow.text.pieces import text_pieces, write_text
from seqflow.text.splitting import SPLITS, layout, split_text


def numbered(lines, start=0):
    return [f"line {number:05}\n" for number in range(start, start + lines)]


@pytest.fixture
def split(tmp_path):
    def cut(pieces, sizes=None, lines=False, test=None):
        (tmp_path / "out").mkdir(exist_ok=True)
        if test:
            write_text(tmp_path / "test.parquet", [test])
        split_text(tmp_path, write_text(tmp_path / "train.parquet", pieces), sizes, "word", lines, tmp_path / "out")
        return ["".join(text_pieces(tmp_path / "out" / f"{name}.parquet")) for name in SPLITS]

    return cut


def test_the_default_is_80_10_10_and_trains_on_the_newest_text_before_the_test(split):
    lines = numbered(1000)
    expected = ["".join(part) for part in (lines[:750] + lines[850:900], lines[750:850], lines[900:])]
    assert split(["".join(lines)]) == split(lines) == expected


def test_less_is_held_out_of_a_large_text():
    assert dict(layout(None, 10**8))["test"] == pytest.approx(0.01)


@pytest.mark.parametrize("sizes", [(0.6, 0.3, 0.1), (6, 3, 1), (60, 30, 10), (66, 33, 11), (1200, 600, 200)])
def test_shares_and_counts_cut_in_order(split, sizes):
    text = "".join(numbered(1000))
    parts = split([text], sizes)
    assert [len(part.split()) for part in parts] == [1200, 600, 200]
    assert text.startswith("".join(parts))


def test_a_named_test_set_is_passed_on_whole(split):
    train, valid, test = split(numbered(1000), test="other text\n")
    assert test == "other text\n"
    assert sorted((train + valid).splitlines(keepends=True)) == numbered(1000)


def test_a_text_without_line_ends_is_cut_between_words(split):
    assert {word for part in split(["kettle " * 1001]) for word in part.split()} == {"kettle"}


@pytest.mark.parametrize("growth", range(10, 400, 15))
def test_as_a_text_grows_the_test_text_stays_new_and_a_fair_contest_stays_possible(split, growth):
    old_train = split(["".join(numbered(1000))])[0]
    _, valid, test = split(["".join(numbered(1000 + growth))])
    seen = fingerprints([old_train])
    assert unseen_part(test, seen) == test
    assert len(unseen_part(valid, seen)) >= 0.45 * len(valid)


def test_a_split_that_cannot_be_made_is_explained(split):
    with pytest.raises(InputError, match="asks for 3,000 tokens, and the text has 200"):
        split(numbered(100), (1000, 1000, 1000))
    with pytest.raises(InputError, match="no valid text"):
        split(["one long line " * 100 + "\n"], lines=True)


def test_seen_lines_are_known_in_any_order():
    seen = fingerprints(["".join(numbered(100))])
    assert unseen_part("".join(reversed(numbered(100, start=50))), seen) == "".join(reversed(numbered(50, start=100)))


def test_seen_text_is_known_inside_one_endless_line():
    text = "".join(np.random.default_rng(0).choice(list("abcdefg "), 60_000))
    unseen = unseen_part(text[20_001:], fingerprints([text[:40_000]]))
    assert unseen.endswith(text[40_000:])
    assert len(unseen) < 22_000
