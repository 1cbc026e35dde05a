"""What must hold for any input."""

import contextlib
import gzip
import io
import runpy
import tarfile
import zipfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from seqflow.base.errors import InputError
from seqflow.base.settings import FileReading
from seqflow.jobs.classifier.config import Columns
from seqflow.jobs.classifier.data import read_labelled
from seqflow.jobs.classifier.splitting import TEST, split_examples
from seqflow.jobs.files import read_job
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.panel import Panel, Series
from seqflow.jobs.forecaster.prepared import read_series
from seqflow.jobs.forecaster.splitting import rolling_origins, split_by_time
from seqflow.jobs.translator.config import PairColumns, PairTokens
from seqflow.jobs.translator.data import read_pairs, split_pairs
from seqflow.jobs.translator.tokens import decode, encode, learn_tokenizer, tidy
from seqflow.sources import text as text_files
from seqflow.sources.calendars import DAY, Calendar
from seqflow.sources.table_files import read_table
from seqflow.text.sentences import text_hashes

WITH_FILES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
CELLS = [
    "",
    "1",
    "2",
    "3",
    "-7",
    "1,5",
    "1.234",
    "$4",
    "NA",
    "x",
    "a b c",
    "date",
    "2024-01-01",
    "2024-01-02",
    "2024-02-01",
]
CELLS += ["01/02/2024", "13:00", "202401", "1e999", "99999999999999999999", '"', "2024-01-01T00:00+02:00", "9999-12-31"]
tables = st.integers(1, 4).flatmap(
    lambda width: st.lists(st.lists(st.sampled_from(CELLS), min_size=width, max_size=width), max_size=12)
)
YEARS = date(1950, 1, 1), date(2100, 1, 1)
sentences = st.lists(st.sampled_from(["cat", "été", "猫", "a,b", "x;y", '"so"', "NA"]), min_size=1).map(" ".join)


def test_any_table_gives_series_and_pairs_or_a_clear_error(saved):
    accepted = Counter()

    @settings(max_examples=150)
    @given(tables, st.sampled_from(",;\t"))
    def check(rows, separator):
        path = saved("\n".join(map(separator.join, rows)), "any.csv")
        with contextlib.suppress(InputError):
            series = read_series([path], SeriesReading()).panel.series
            assert series and all(np.isfinite(one.values[[0, -1]]).all() for one in series)
            accepted["series"] += 1
        with contextlib.suppress(InputError):
            assert 0 < len(read_pairs([path], None, PairColumns())[0]) <= len(rows)
            accepted["pairs"] += 1

    check()
    assert accepted["series"] and accepted["pairs"], "a reader rejected every table"


@WITH_FILES
@given(
    st.lists(st.integers(-(10**6), 10**6), min_size=3, max_size=30),
    st.dates(*YEARS),
    st.sampled_from(",;\t"),
)
def test_a_well_formed_series_is_read_exactly(saved, values, start, separator):
    rows = [f"{start + timedelta(day)}{separator}{value}" for day, value in enumerate(values)]
    path = saved("\n".join([f"date{separator}value", *rows]), "any.csv")
    # By default the reader asks about values such as 999999, which are often codes for "missing".
    panel = read_series([path], SeriesReading.parse({"missing": "none"})).panel
    [series] = panel.series
    assert (series.values.tolist(), *panel.calendar.written([series.start])) == (values, str(start))


@WITH_FILES
@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=12), st.sampled_from(",;"))
def test_well_formed_pairs_and_labelled_texts_are_read_exactly(saved_table, rows, separator):
    path = saved_table(rows, header=("source", "target"), delimiter=separator)
    pairs = read_pairs([path], None, PairColumns())[0]
    assert list(zip(pairs["source"], pairs["target"], strict=True)) == rows
    examples = read_labelled([path], Columns(text="source", label="target")).rows
    assert list(zip(examples["text"], examples["label"], strict=True)) == rows


@given(st.lists(st.text(min_size=1).map(tidy).filter(bool), min_size=1, max_size=5), st.sampled_from(["bpe", "char"]))
def test_sentences_round_trip_through_a_translators_tokens(texts, kind):
    tokenizer, outputs = learn_tokenizer(["a source"], texts, PairTokens(tokens=kind))
    encoded = encode(tokenizer, texts)
    assert [decode(tokenizer, encoded[row][:-1].tolist()) for row in range(len(encoded))] == texts
    assert encoded.ids.max() < outputs


@settings(max_examples=15)
@given(st.integers(60, 400), st.integers(1, 400), st.randoms())
def test_a_row_that_was_trained_on_is_never_tested_on_as_a_table_grows(rows, more, random):
    def tested(count):
        texts = random.sample([f"text {number}" for number in range(count)], count)
        table = pd.DataFrame(
            {"text": texts, "label": "one", "place": "", "hash": text_hashes(texts), "split": "train", "is_fit": True}
        )
        labelled, paired = split_examples({"train": table}, None), split_pairs(table, None)
        return set(labelled["text"][labelled["fold"] == TEST]), set(paired["text"][paired["split"] == "test"])

    old = {f"text {number}" for number in range(rows)}
    before = list(tested(rows))
    assert all(before)
    assert [own & old for own in tested(rows + more)] == before


@given(
    st.lists(st.tuples(st.integers(0, 80), st.integers(1, 300)), min_size=1, max_size=6),
    st.integers(1, 12),
    st.integers(1, 99),
)
def test_series_are_split_in_order_and_origins_stay_in_their_period(spans, horizon, most):
    series = [Series("", start, np.ones(length), np.empty((length, 0), np.float32)) for start, length in spans]
    panel = Panel(Calendar("millisecond", DAY), series)
    try:
        cuts = split_by_time(panel, {}, horizon, None)
    except InputError:
        assume(False)
    assert ((cuts.train <= cuts.valid) & (cuts.valid <= cuts.test) & (cuts.test == panel.lengths)).all()
    assert (panel.starts + cuts.train)[cuts.train > 0].max() <= (panel.starts + cuts.train)[
        cuts.valid > cuts.train
    ].min()
    which, positions = rolling_origins(cuts.valid, cuts.test, horizon, most)
    assert ((cuts.valid[which] <= positions) & (positions + horizon <= cuts.test[which])).all()


@pytest.mark.parametrize("name", ["bomb.csv.gz", "bomb.zip", "bomb.tar.gz"])
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(saved, monkeypatch, name):
    monkeypatch.setattr(text_files, "ALWAYS_UNPACKED", 100_000)
    content, packed = b"a,b\n" * 2_000_000, io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("../a.csv", content)
    elif name.endswith(".tar.gz"):
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            (member := tarfile.TarInfo("../a.csv")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    path = saved(packed.getvalue() or gzip.compress(content), name)
    for read in (lambda: read_table([path], FileReading()), lambda: list(text_files.read_lines(path, "utf-8"))):
        with pytest.raises(InputError, match="200 times its packed size"):
            read()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))], "aliases"),
        (["seed: " + "[" * 5000], "nested too deeply|not valid YAML"),
        (["seed: !!python/object/apply:os.getpid []"], '"seed" cannot be'),
    ],
    ids=["aliases", "nesting", "code"],
)
def test_a_job_file_is_only_data(saved, lines, message):
    with pytest.raises(InputError, match=message):
        read_job(saved("\n".join(["job: lm", "data: a.txt", *lines]), "job.yaml"))


def test_the_page_of_settings_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "write_settings.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()
