"""What must hold for any input."""

import contextlib
import gzip
import io
import runpy
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from seqflow.base.errors import InputError
from seqflow.base.settings import FileReading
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


@WITH_FILES
@given(tables, st.sampled_from(",;\t"))
def test_any_table_gives_series_and_pairs_or_a_clear_error(saved, rows, separator):
    path = saved("\n".join(map(separator.join, rows)), "any.csv")
    with contextlib.suppress(InputError):
        assert all(np.isfinite(one.values[[0, -1]]).all() for one in read_series([path], SeriesReading()).panel.series)
    with contextlib.suppress(InputError):
        assert 0 < len(read_pairs([path], None, PairColumns())[0]) <= len(rows)


@given(st.lists(st.text(min_size=1).map(tidy).filter(bool), min_size=1, max_size=5), st.sampled_from(["bpe", "char"]))
def test_sentences_round_trip_through_a_translators_tokens(sentences, kind):
    tokenizer, outputs = learn_tokenizer(["a source"], sentences, PairTokens(tokens=kind))
    encoded = encode(tokenizer, sentences)
    assert [decode(tokenizer, encoded[row][:-1].tolist()) for row in range(len(encoded))] == sentences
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
    assert [own & old for own in tested(rows + more)] == list(tested(rows))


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
