"""Tables as people save them."""

import csv
import gzip
import hashlib
import io
import json
import tarfile
import zipfile
from collections import Counter
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seqflow import InputError
from seqflow.base.settings import FileReading
from seqflow.jobs.classifier.config import Columns
from seqflow.jobs.classifier.data import clean_tables, read_labelled
from seqflow.jobs.translator.config import PairColumns
from seqflow.jobs.translator.data import read_pairs
from seqflow.sources import columnar, table_files, table_parts
from seqflow.sources.catalogue import CATALOGUE, RemoteFile
from seqflow.sources.download import fetch_split
from seqflow.sources.paths import local_files
from seqflow.sources.times import time_order
from seqflow.sources.writing import write_table
from seqflow.text.columns import texts_in


def read(path, **columns):
    rows = read_labelled(local_files(str(path)), Columns(**columns)).rows
    return list(zip(rows["text"], rows["label"], strict=True))


def cleaned(path, **columns):
    tables, metadata = clean_tables({"train": [path]}, Columns(**columns))
    return tables["train"], metadata


@pytest.fixture
def rows(reviews):
    return [*reviews(30), ('a "quoted"; word, and 你好', "good"), ("NA", "bad")]


@pytest.mark.parametrize("header", [("text", "label"), (" What did you think? ", "MOOD"), None])
@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("a.csv", {}),
        ("a.CSV", {"delimiter": ";", "encoding": "utf-8-sig"}),
        ("a.csv", {"delimiter": "\t", "quoting": csv.QUOTE_ALL}),
        ("a.tsv", {"delimiter": "\t", "lineterminator": "\n"}),
        ("a.txt", {"delimiter": "|"}),
    ],
    ids=str,
)
def test_any_separator_with_or_without_a_header(saved_table, rows, header, name, dialect):
    assert read(saved_table(rows, name, header, **dialect)) == rows
    swapped = [row[::-1] for row in rows]
    assert read(saved_table(swapped, name, header and header[::-1], **dialect)) == rows


@pytest.mark.parametrize("header", ["text,label", "Opinion,Mood"])
@pytest.mark.parametrize(
    "above",
    [
        "sep=,\n",
        "\n\n",
        "Spring round\n",
        "Spring round,\n,\n",
        "Exported,2024-05-01\n\n",
        "Title,Our survey\nDate,2024-03-01\n\n",
    ],
)
def test_a_title_above_the_header_and_empty_rows_change_nothing(saved, saved_table, rows, above, header):
    body = saved_table(rows, header=None).read_text(encoding="utf-8")
    assert read(saved(f"{above}{header}\n\n{body},\n{header}\n{body},\n\n", "a.csv")) == rows * 2


def test_every_format_gives_the_same_rows(saved, saved_table, rows, tmp_path):
    frame = pd.DataFrame(rows, columns=["text", "label"])
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "indexed.csv.bz2")
    frame.to_csv(tmp_path / "a.csv.zip", index=False)
    frame.to_json(tmp_path / "a.json", orient="records", indent=1)
    saved(gzip.compress(frame.to_json(orient="records", lines=True).encode()), "a.jsonl.gz")
    saved("".join(f"__label__{label} {text}\n" for text, label in rows), "fasttext.txt")
    saved_table(rows[:10], "parts/1.csv")
    saved_table([row[::-1] for row in rows[10:]], "parts/2.csv", ("Label", "Text"))
    saved("These are reviews.", "parts/README.md")
    for path in tmp_path.iterdir():
        assert read(path) == rows, path


def test_a_folder_with_a_subfolder_a_class(saved, rows, tmp_path):
    for number, (text, label) in enumerate(rows):
        saved(text, f"all/train/{label}/{number}.txt")
    saved("About these", "all/train/README")
    assert sorted(read(tmp_path / "all/train")) == sorted(rows)
    assert read_labelled(local_files(str(tmp_path / "all/train")), Columns()).dropped.total() == 1
    saved("text", "all/test/good/1.txt")
    with pytest.raises(InputError, match="splits, not classes"):
        read(tmp_path / "all")


def test_typed_labels_come_back_as_they_were_written(reviews, tmp_path):
    frame = pd.DataFrame([*reviews(30, classes=(1, 2, 5)), ("no stars given", None)], columns=["text", "stars"])
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert cleaned(path)[1]["labels"] == ["1", "2", "5"]


def test_spellings_of_one_label_are_one_class_and_a_footer_is_counted_out(saved_table, reviews):
    rows = [
        (*row, f"2024-01-{day % 28 + 1:02}")
        for day, row in enumerate(reviews(40, classes=["Good"] * 2 + ["good.", " GOOD", "bad"]))
    ]
    _, metadata = cleaned(saved_table([*rows, ("Total", "", "40 rows")], header=("text", "label", "when")), time="when")
    assert (metadata["labels"], metadata["dropped"]) == (["bad", "Good"], {"empty label": 1})


def test_a_row_of_data_is_not_taken_for_the_header(saved_table, reviews):
    rows = [("how do I pay", "question"), *reviews(40)]
    assert read(saved_table(rows, header=("Tweet", "Kind"))) == rows


def test_a_semicolon_wins_a_tie_with_the_commas_in_the_text(saved, reviews):
    assert read(saved("".join(f"{text};{label}\n" for text, label in reviews(30)), "a.csv")) == reviews(30)


@pytest.mark.parametrize("order", [1, -1])
def test_two_stray_quotes_swallow_no_rows(saved, reviews, order):
    rows = [(text.replace(",", ""), label) for text, label in reviews(30)]
    rows[3], rows[20] = ('"a great thing', "good"), ('the screen is 15"', "bad")
    lines = [row[::order] for row in [("text", "label"), *rows]]
    assert read(saved("".join("\t".join(line) + "\n" for line in lines) + "unlabelled\n", "a.tsv")) == rows
    with pytest.raises(InputError, match="line 5, has a quote"):
        read(saved("".join(",".join(line) + "\n" for line in lines), "a.csv"))


def test_a_missing_label_is_no_class(saved):
    lines = [json.dumps({"text": "a fine day", "label": label}) for label in (["x"], [], "#N/A", None, "y")]
    assert [label for _, label in read(saved("\n".join(lines), "a.jsonl"))] == ["x", "y"]


def test_column_numbers_carry_over_to_a_test_file_without_a_header(saved_table, reviews):
    rows = [(label, text[:20], text) for text, label in reviews(60)]
    files = {"train": [saved_table(rows[:40], "a.csv", None)], "test": [saved_table(rows[40:], "b.csv", None)]}
    assert len(clean_tables(files, Columns(text=[2, 3], label=1))[0]["test"]) == 20


def test_several_sheets_need_a_choice(rows, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        for name, part in (("Spring", rows[:20]), ("Autumn", rows[20:])):
            pd.DataFrame(part, columns=["text", "label"]).to_excel(workbook, sheet_name=name, index=False)
    with pytest.raises(InputError, match=r'(?s)"Spring", "Autumn".*--sheet'):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", sheet="autumn") == rows[20:]


def test_columns_are_worked_out_only_when_one_reading_makes_sense(saved_table, reviews):
    rows = [
        (f"T-{n}", f"2024-01-0{n % 3 + 1}", text[:24], text, label, n % 4)
        for n, (text, label) in enumerate(reviews(40))
    ]
    path = saved_table(rows, header=("Id", "Date", "Subject", "Body", "Queue", "Priority"))
    with pytest.raises(InputError, match=r'(?s)"Subject" or "Body".*"Id", "Date".*--text Subject Body'):
        read(path)
    with pytest.raises(InputError, match=r'(?s)"Queue" or "Priority".*--label Queue'):
        read(path, text=["subject", "body"])
    with pytest.raises(InputError, match=r'no column "Que"\. Did you mean "Queue"'):
        read(path, text="Body", label="Que")
    assert read(path, text=["subject", "4"], label="QUEUE") == [(f"{row[2]}\n{row[3]}", row[4]) for row in rows]
    assert read(saved_table([(row[0], row[1], *row[3:5]) for row in rows], header="abcd")) == [row[3:5] for row in rows]


def test_an_unquoted_comma_is_mended_after_the_text_and_refused_elsewhere(saved, reviews):
    rows = [(text.replace(",", "" if number % 5 else ","), label) for number, (text, label) in enumerate(reviews(30))]
    assert read(saved("label,text\n" + "".join(f"{label},{text}\n" for text, label in rows), "a.csv")) == rows
    with pytest.raises(InputError, match="line 2, has more cells"):
        read(saved("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows), "a.csv"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\nfine day,a\n"never closed,b\nanother,a\n', "line 3, has a quote"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", ",,\n,,\n", "is empty"),
        ("a.csv", "text,label\n" + "a fine day,yes\nquite a day,no\n" * 2, "4 usable rows.*at least 10"),
        ("a.csv", "text,label\n" + "".join(f"day number {n},yes\n" for n in range(20)), "only one class"),
        ("a.csv", "text,label\n" + "".join(f"day number {n},k{n}\n" for n in range(20)), "all different"),
        (
            "a.csv",
            "text,label\n" + "a fine day,x\nquite a day,y\n" * 9 + "both of them,x|y\n",
            "line 20, has several labels",
        ),
        ("a.txt", "__label__x fine\n__label__x __label__y both\n", "line 2, has several labels"),
        ("a.jsonl", '{"text": "both", "label": ["x", "y"]}\n', "line 1, has several labels"),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text": \n', "line 2, is not a JSON object"),
        ("a.txt", "just some prose\nwith no labels\n", "No column.*label"),
        ("a.xlsx", "text,label\n", "not an Excel workbook"),
        ("a.xls", "text", r"Save it as \.xlsx"),
        ("a.parquet", "text", "not a whole Parquet"),
        ("a.csv", "," * 3000 + "a\n", "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_table_that_cannot_be_used_names_the_cause(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        cleaned(saved(content, name))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.text('ab 1,;\t"{}_\n', max_size=9), max_size=14), st.sampled_from(["csv", "tsv", "txt", "jsonl"]))
def test_any_table_gives_rows_or_a_clear_error(saved, lines, suffix):
    try:
        rows = read(saved("\n".join(lines), f"any.{suffix}"))
    except InputError as error:
        assert "any." in str(error) or "--" in str(error)
    else:
        assert all(text.strip() and label for text, label in rows)


@pytest.mark.parametrize(
    ("name", "labels", "dropped", "note"),
    [
        ("bom_crlf.csv", {"negative": 40, "positive": 40}, {}, None),
        ("title_row_blank_rows.csv", {"negative": 35, "positive": 35}, {}, None),
        ("quoted_newlines.csv", {"negative": 36, "positive": 36}, {}, None),
        ("stray_quotes.tsv", {"negative": 38, "positive": 38}, {}, None),
        ("na_words.csv", {"NA": 38, "None": 38}, {}, None),
        ("labels_1_to_5.csv", dict.fromkeys("12345", 20), {}, None),
        ("label_case.csv", {"negative": 36, "positive": 36}, {}, '"NEGATIVE"'),
        ("empty_texts.csv", {"negative": 35, "positive": 35}, {"empty text": 4, "empty label": 2}, "empty text: 4"),
        ("one_example_class.csv", {"negative": 35, "neutral": 1, "positive": 35}, {}, '"neutral"'),
        ("workbook.xlsx", {"negative": 32, "positive": 32}, {}, None),
    ],
)
def test_the_awkward_samples_give_their_stated_results(shared, name, labels, dropped, note):
    rows, metadata = cleaned(shared / "inputs/labelled" / name)
    assert Counter(rows["label"]) == labels
    assert {reason: count for reason, count in metadata["dropped"].items() if reason != "blank row"} == dropped
    assert note is None or note in " ".join(metadata["notes"])
    assert name != "quoted_newlines.csv" or rows["text"][0].endswith('"no more to add"')
    assert name != "stray_quotes.tsv" or not rows["text"].str.contains("[\t\n]").any()


def test_the_sms_collection_needs_only_its_encoding(shared):
    with pytest.raises(InputError, match="--encoding"):
        cleaned(shared / "data/sms_spam/spam.csv")
    rows, _ = cleaned(shared / "data/sms_spam/spam.csv", encoding="latin-1")
    assert Counter(rows["label"]) == {"ham": 4825, "spam": 747}
    assert rows["text"].str.contains("FML,PO Box 5249").any()


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-02", "2024-02-01 09:00", "2024-02-13T00:00:00+02:00"],
        ["02/01/2024", "01/02/2024", "13/02/2024"],
        ["1/2/24 11:00 PM", "2/1/24 1:00 AM", "2/13/24"],
        ["2.1.2024 18.00.00", "1.2.2024", "13.2.2024"],
        ["2 January 2024", "Feb 1, 2024", "13-Feb-2024"],
        ["9", "10", "100"],
    ],
)
def test_times_are_ordered_however_they_are_spelt(cells):
    first, second, third = time_order(cells, ["line 1"] * 3, "when", "auto")
    assert first < second < third


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match="--dates"):
        time_order(["01/02/2024", "02/01/2024"], ["line 2", "line 3"], "when", "auto")
    for odd in ("02/14/2024", "soon"):
        with pytest.raises(InputError, match=f"{odd}.*line 3"):
            time_order(["13/02/2024", odd], ["line 2", "line 3"], "when", "auto")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    for name in ("a.csv", "a.xlsx", "a.jsonl"):
        write_table(tmp_path / name, ["=name", "n"], [["=1+1", "-5"], ["@here\x07", 0.5]])
    assert (tmp_path / "a.csv").read_text(encoding="utf-8-sig") == "'=name,n\n'=1+1,-5\n'@here\x07,0.5\n"
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert json.loads((tmp_path / "a.jsonl").read_text(encoding="utf-8").splitlines()[0])["=name"] == "=1+1"


def test_imdb_from_its_makers_archive_is_the_mirrors_table(shared, web, tmp_path):
    """The archive is rebuilt here from some of the mirror's rows, in the makers' layout."""
    with gzip.open(shared / "data/imdb/test.csv.gz", "rt", encoding="utf-8", newline="") as file:
        expected = list(csv.DictReader(file))[::100]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for row in [*reversed(expected), {"id": "train/unsup/0_0", "text": "unlabelled"}]:
            member = tarfile.TarInfo(f"aclImdb/{row['id']}.txt")
            member.size = len(row["text"].encode())
            tar.addfile(member, io.BytesIO(row["text"].encode()))
    web.replies["/a.tar.gz"] = [archive.getvalue()]
    source = RemoteFile("imdb/a.tar.gz", f"{web.url}/a.tar.gz", hashlib.sha256(archive.getvalue()).hexdigest())
    with gzip.open(
        fetch_split(replace(CATALOGUE["imdb"], archive=source), "test", tmp_path), "rt", encoding="utf-8"
    ) as file:
        assert list(csv.DictReader(file)) == expected


@pytest.mark.parametrize(
    ("name", "top", "row"),
    [
        ("a.csv", "Export\n\nid,text\n", '{0},"line one, {0}\n\nand ""two"""\n'),
        ("a.tsv", "", '{0}\ta 5" nail, number {0} of many\n'),
        ("a.csv", "id;text\n", "{0};some words {0}\n;\n\n{0};more\n"),
        ("a.txt", "", 'a line, {0} "long\nand more\n\n'),
    ],
)
def test_a_table_read_in_parts_has_the_rows_of_the_whole(saved, monkeypatch, name, top, row):
    path = saved(top + "".join(map(row.format, range(400))) + row.format(400).rstrip(), name)
    monkeypatch.setattr(table_parts, "PART_CHARACTERS", 1500)
    parts = list(table_parts.table_parts([path], FileReading(), ["text"]))
    assert len(parts) > 3
    assert [row for part in parts for row in part.rows] == table_files.read_table(
        [path], FileReading(), ["text"], lines=True
    ).rows


def as_rows(path, **reading):
    """The names and the rows, which every way of reading must agree on."""
    files, reading = local_files(str(path)), FileReading(**reading)
    table, columns = table_files.read_table(files, reading), columnar.read_columns(files, reading, ())
    cells = [table.column(place) for place in range(len(table.names))]
    assert (columns.head.names, [column.to_pylist() for column in columns.columns]) == (table.names, cells)
    assert list(map(columns.place, range(len(columns)))) == table.places
    parts = list(table_parts.table_parts(files, reading, (), lines=False))
    assert [place for part in parts for place in part.places] == table.places
    return [table.names, *map(list, zip(*cells, strict=True))]


@pytest.mark.parametrize("odd", ["", "Total\n", "day,sold\n", "7,1,200\n", '7,"a\nb"\n', '7,"1,5"\n', "\n"])
def test_an_untidy_row_far_down_is_read_alike_in_every_way(saved, monkeypatch, odd):
    monkeypatch.setattr(columnar, "HEAD_BYTES", 300)
    monkeypatch.setattr(table_parts, "PART_CHARACTERS", 300)
    body = "".join(f"{day},{day % 7}\n" for day in range(200))
    rows = as_rows(saved(f"day,sold\n{body}{odd}{body}", "a.csv"))
    assert len(rows) == 401 + (odd not in ("", "day,sold\n"))


@pytest.mark.parametrize(("named", "mark"), [("tab", "\t"), ("\\t", "\t"), ("~", "~"), ("§", "§"), (",", ",")])
def test_a_named_separator_wins(saved, monkeypatch, named, mark):
    monkeypatch.setattr(columnar, "HEAD_BYTES", 100)
    rows = [[f"a;b;{number}", "x;y"] for number in range(40)]
    path = saved("".join(mark.join(row) + "\n" for row in rows), "a.txt")
    assert as_rows(path, separator=named, header="no")[1:] == rows


@pytest.mark.parametrize("stores", [["001", "a/b c"], ["001"]])
def test_the_folders_of_partitions_are_columns(saved, tmp_path, stores):
    rows = [["2024", store, str(sold)] for store in stores for sold in range(3)]
    names = ["year", "store", "sold"]
    pd.DataFrame(rows, columns=names).to_parquet(tmp_path / "sales", partition_cols=names[:2])
    for name in ("_SUCCESS", "_metadata", "_common_metadata", "._SUCCESS.crc", "year=2024/store=001/_started_17"):
        saved(b"\0", f"sales/{name}")
    assert as_rows(tmp_path / "sales") == as_rows(tmp_path / "sales/**") == [names, *rows]


def workbook(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path / "a.xlsx")
    return path / "a.xlsx"


@pytest.mark.parametrize("title", ["A1:B1", "A1:B2"])
def test_a_merged_cell_holds_for_its_rows_and_a_merged_title_stays_a_title(tmp_path, reviews, title):
    rows = sorted((label, text) for text, label in reviews(30))
    bad = sum(label == "bad" for label, _ in rows)
    path = workbook(tmp_path, [["Survey"], [], ["Mood", "Opinion"], *rows], title, f"A4:A{bad + 3}", f"A{bad + 4}:A33")
    assert as_rows(path) == [["Mood", "Opinion"], *map(list, rows)]


def test_names_merged_over_columns_tell_them_apart(tmp_path):
    top = [["day", "North", None, "South"], [None, "sold", "price", "sold", "price"]]
    path = workbook(tmp_path, [*top, *([day, 1, 2.5, 0, 4] for day in range(20))], "A1:A2", "B1:C1", "D1:E1")
    names = ["day", "North sold", "North price", "South sold", "South price"]
    assert as_rows(path) == [names, *([str(day), "1", "2.5", "0", "4"] for day in range(20))]


def test_excels_escapes_are_undone(tmp_path):
    path = workbook(tmp_path, [["text", "label"], ["one_x000D_\ntwo", "a"], ["_x005F_x000D_", "b"]])
    assert read(path) == [("one\r\ntwo", "a"), ("_x000D_", "b")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<c r="B2"><f>1+1</f><v/></c>', None),
        ('<c r="B2"><f t="shared" si="0"/></c>', None),
        ('<c r="B2"><f>1+1</f><v>0</v></c>', None),
        ('<c r="B2"><f>1+1</f><v>2</v></c>', "2"),
        ('<c r="B2" t="str"><f>""</f><v></v></c>', ""),
    ],
)
def test_a_formula_gives_its_result_or_a_message(tmp_path, cell, expected):
    plain = workbook(tmp_path, [["id", "value"], [1, 77], [2, 5]])
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B2" t="n"><v>77</v></c>', cell.encode()))
    if expected is None:
        with pytest.raises(InputError, match="cell B2, has a formula"):
            as_rows(path)
    else:
        assert as_rows(path)[1] == ["1", expected]


def test_a_stray_cell_far_out_takes_no_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("header", ["", "English\tFrench\n"])
@pytest.mark.parametrize(
    "above",
    [
        "Exported\t2024-05-01\n",
        "Source: Tatoeba\tLicence: CC-BY\n",
        "Our phrases\n# from=en\tto=fr\n",
        "Title\tOur phrases\nDate\t2024-03-01\n\n",
        "Report\tv2\t2024-05-01\t40 rows\n",
    ],
)
def test_metadata_is_neither_a_pair_nor_a_header(saved, pairs, above, header):
    path = saved(above + header + "".join("\t".join(pair) + "\n" for pair in pairs(40)), "a.tsv")
    rows, columns, skipped = read_pairs([path], None, PairColumns())
    assert list(zip(rows["source"], rows["target"], strict=True)) == pairs(40)
    assert (columns["source"], bool(skipped["above the header"])) == ("English" if header else "column 1", True)


def test_dates_that_name_columns_are_no_metadata(saved):
    path = saved("item,2024-01-01,2024-02-01\n" + "".join(f"p{n},{n},5\n" for n in range(20)), "a.csv")
    assert as_rows(path, header="yes")[0] == ["item", "2024-01-01", "2024-02-01"]
    assert ["item", "2024-01-01", "2024-02-01"] in as_rows(path)


def test_a_line_above_dated_numbers_is_no_row(saved):
    rows = [[f"2024-01-{day:02}", str(day)] for day in range(1, 29)]
    assert as_rows(saved("Station,17\n" + "".join(",".join(row) + "\n" for row in rows), "a.csv"))[1:] == rows


def test_a_total_under_ratings_is_no_class(saved_table, reviews):
    _, metadata = cleaned(saved_table([*reviews(30, classes=(1, 2, 5)), ("Total", 80)]))
    assert (metadata["labels"], metadata["dropped"]) == (["1", "2", "5"], {"total": 1})


@pytest.mark.parametrize("start", ["", "sad,"])
def test_a_text_that_spills_keeps_its_spaces(saved, start):
    header = "label,text" if start else "source"
    path = saved(f"{header}\n" + f"{start}The king is here.\n" * 5 + f"{start}The sad king, too,  yes.\n", "a.csv")
    table = table_files.read_table([path], FileReading(), header.split(","))
    assert texts_in(table, [table.declared_width - 1])[0][-1] == "The sad king, too,  yes."
