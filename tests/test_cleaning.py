import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from preparing import prepare

from seqflow import InputError
from seqflow.report.corpus import cleaning_notes
from seqflow.sources.text import pieces
from seqflow.text import corpus
from seqflow.text.cleaning import clean
from seqflow.text.config import Cleaning

HEADER = "The Project Gutenberg eBook of Nets\n\nTerms.\n\n*** START OF THE PROJECT GUTENBERG EBOOK NETS ***\n\n"
LICENCE = "*** END OF THE PROJECT GUTENBERG EBOOK NETS ***\n\nLegal words, and how to hear about\nnew eBooks.\n"

lines_of_text = st.lists(st.text("aB z,9\té字\u2028"), min_size=1).map(lambda lines: "\n".join(lines) + "\n")


@given(lines_of_text)
def test_letters_is_the_textbooks_regular_expression(text):
    lines = [re.sub("[^A-Za-z]+", " ", line).strip().lower() for line in text.split("\n")]
    assert clean(text, Cleaning(clean="letters"))[0] == "".join(line + " " for line in lines if line)
    assert clean(text, Cleaning(clean="letters", lines=True))[0] == "".join(line + "\n" for line in lines if line)


@given(lines_of_text, st.sampled_from(["default", "letters", "none"]), st.booleans())
def test_every_removed_character_is_accounted_for(text, rule, lines):
    cleaned, tally = clean(text, Cleaning(clean=rule, lines=lines))
    assert len(text) - tally.removed.total() == len(cleaned)


def test_the_default_keeps_scripts_case_digits_and_punctuation():
    text = "Cafe\u0301 №9, 你好!  \n\n\n\n  Next\x07.\n"
    assert clean(text, Cleaning())[0] == "Café №9, 你好!\n\n  Next.\n"
    assert clean(text, Cleaning(clean="none"))[0] == text


def test_gutenbergs_boilerplate_goes_and_the_text_around_it_stays():
    text = f"My notes.\n{HEADER}First book.\n{LICENCE}Between.\n{HEADER}Second book.\n{LICENCE}More notes.\n"
    assert clean(text, Cleaning())[0] == "My notes.\nFirst book.\nBetween.\nSecond book.\nMore notes.\n"


def test_a_real_gutenberg_file_is_cut_to_the_book(shared, tmp_path):
    text = prepare(tmp_path, shared / "data/gutenberg/35-0.txt").text
    assert "Gutenberg" not in text
    assert text.startswith("The Time Machine")
    assert text.rstrip().endswith("in the heart of man.")


@pytest.mark.parametrize("tokens", ["word", "char", "whitespace", "bpe"])
@pytest.mark.parametrize("settings", [{}, {"clean": "letters"}, {"lines": True}], ids=str)
def test_the_result_does_not_depend_on_where_pieces_are_cut(prose, saved, tmp_path, monkeypatch, tokens, settings):
    path = saved(prose(40).replace("!\n", "!  \n\n\n \n") + HEADER + prose(20, 1) + LICENCE)
    whole = prepare(tmp_path, path, tokens=tokens, **settings)
    monkeypatch.setattr(corpus, "pieces", partial(pieces, size=150))
    monkeypatch.setattr(corpus, "PIECE_CHARACTERS", 150)
    cut = prepare(tmp_path, path, tokens=tokens, **settings)
    assert (cut.text, cut.cleaned, cut.statistics) == (whole.text, whole.cleaned, whole.statistics)


def test_of_a_table_only_the_column_of_text_is_read(saved, saved_table, prose, tmp_path):
    lines = prose(30).splitlines()
    expected = prepare(tmp_path, saved(prose(30))).text
    assert prepare(tmp_path, saved_table(list(enumerate(lines)), header=("id", "sentence"))).text == expected
    two = saved_table(list(zip(lines[::-1], lines, strict=True)), header=("old", "new"))
    assert prepare(tmp_path, two, text="new").text == expected
    with pytest.raises(InputError, match="--text"):
        prepare(tmp_path, two)


def test_files_are_not_glued_together(saved, tmp_path):
    assert prepare(tmp_path, [saved("one", "a"), saved("two", "b")], clean="letters").text == "one two "


def test_a_rule_that_removes_most_of_a_text_is_reported(saved, tmp_path):
    [note] = cleaning_notes(prepare(tmp_path, saved("山羊中午在树林里散步 ok\n"), clean="letters").cleaned)
    assert "--clean" in note
    with pytest.raises(InputError, match="--clean letters left nothing"):
        prepare(tmp_path, saved("山羊中午在树林里散步\n"), clean="letters")


@pytest.mark.parametrize("content", ["", " \n\n\t\n", "\ufeff"])
@pytest.mark.parametrize("rule", ["default", "letters", "none"])
def test_a_file_with_no_text_is_called_empty(saved, tmp_path, content, rule):
    with pytest.raises(InputError, match=r"text\.txt is empty"):
        prepare(tmp_path, saved(content), clean=rule)


def test_one_huge_line_is_running_text_but_no_sentence(saved, tmp_path):
    path = saved("one two three " * 400_000)
    assert prepare(tmp_path, path).statistics["distinct"] == [3, 3, 3]
    with pytest.raises(InputError, match="limit with --lines"):
        prepare(tmp_path, path, lines=True)
