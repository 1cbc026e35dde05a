"""A translator at a localisation engineer's work: spans, the memory, the glossary, and PO, TMX and XLIFF files."""

import random
import re
import shutil
import subprocess
from collections import Counter

import pandas as pd
import polib
import pytest
from fitting import fit, reopened
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import seqflow
from seqflow.base.errors import InputError
from seqflow.jobs.translator.config import PairColumns, PairReading
from seqflow.jobs.translator.data import read_pairs
from seqflow.jobs.translator.glossary import Glossary
from seqflow.jobs.translator.protection import Protection, restore
from seqflow.jobs.translator.spans import KINDS, find_spans
from seqflow.jobs.translator.tokens import HINTS, SLOTS
from seqflow.serving.answers import write_answers
from seqflow.serving.predictor import Predictor, flattened

SPANS = [
    *("{name}", "{0:>8.2f}", "{{ user.name }}", "${HOME}", "%s", "%-5.2f", "%(count)d", "%1$s", "%1", "$USER", "&amp;"),
    *("``a  b``", ":func:`os.path.join`", "`x`", "<br/>", '<img src="a b.png">', "https://example.org/a?b=1&c=2#d"),
    *("me@example.org", "ModuleFinder", "snake_case", "os.path", "print()", "--dry-run", "/usr/local/bin", "HTTP"),
    *("3.2", "1.2.3", "12:30", "2024-01-31", "1,234", "4096", "42", "-5", "1e-10"),
    *("%1$zu", "%Lf", "%<PRIu64>", "%'d", "% d", "%(a-b)s", "$1", "$(CC)", "%Y-%m-%d", "https://example.org/A_(b)"),
]
EVERYTHING = Protection(list(KINDS))


@pytest.mark.parametrize("span", SPANS)
def test_a_span_is_found_whole(span):
    assert [one.text for one in EVERYTHING.mask(f"see ({span}), or {span}.").spans] == [span, span]
    assert [one.text for one in EVERYTHING.mask(f"请使用{span}类。").spans] == [span.removeprefix("-" * (span == "-5"))]


@pytest.mark.parametrize(
    "text", ["it is 50% off, e.g. here", "a < b and c > d", "don't use `this' or `that'", "x * y * z"]
)
def test_prose_has_no_spans_but_its_numbers(text):
    assert [one.text for one in find_spans(text) if not one.text.isdigit()] == []


@given(st.lists(st.sampled_from([*SPANS, "word", "and"]), max_size=15), st.text(f"ab .{SLOTS}{HINTS[:2]}", max_size=30))
def test_whatever_is_written_each_span_comes_out_once_and_formats_keep_their_order(words, written):
    masked = EVERYTHING.mask(" ".join(words))
    found = restore(written, masked) if masked.spans else ""
    assert not set(found) & {*SLOTS, *HINTS} and re.findall(r"%s|%-5", found) == re.findall(r"%s|%-5", masked.source)
    for span in sorted(masked.spans, key=lambda span: -len(span.text)):
        assert span.text in found
        found = found.replace(span.text, "\0", 1)
    assert set(found) <= set("ab .\0")


def test_tags_hug_their_words_and_a_placeholder_does_not():
    masked = EVERYTHING.mask("open <b>this</b> for {name}")
    assert restore(f"ouvrir {SLOTS[1]} ceci {SLOTS[0]} pour{SLOTS[2]}", masked) == "ouvrir <b>ceci</b> pour {name}"


def test_the_pairs_decide_what_is_protected():
    prices = Protection.learn(
        *zip(*[(f"costs {n}.5 or 1,{n}00", f"coûte {n},5 ou 1 {n}00") for n in range(1, 10)] * 3, strict=True)
    )
    assert restore(" ".join(SLOTS[:2]), prices.mask("7.25 or 12,000")) == "7,25 12 000"
    dates = Protection.learn(*zip(*[(f"{day} May 2021", f"2021-05-{day:02}") for day in range(1, 30)], strict=True))
    assert not dates.mask("13 May 2024").spans and [span.text for span in dates.mask("13/05").spans] == ["/"]
    shouting = Protection.learn(["save the file", "HTTP SAVE THE FILE"] * 5, ["Save the file", "HTTP"] * 5)
    assert [span.text for span in shouting.mask("SAVE THE FILE HTTP").spans] == ["HTTP"]


@pytest.fixture(scope="module")
def messages(pairs):
    """Some have a placeholder or a tag."""
    choose, rows = random.Random(0).choice, []
    for source, target in pairs(900):
        span, number = choose(["{count}", "%d", "``n``", None, None]), re.search(r"\d", source)[0]
        rows.append((source.replace(number, span or number), target.replace(number, span or number)))
    return [
        *rows,
        ("Open", "Ouvrir"),
        ("Open", "Ouvert"),
        ("Open", "Ouvrir"),
        ("Done:\n", "Terminé\xa0:\n"),
        ("word " * 150, "mot " * 150),
    ]


@pytest.fixture(scope="module")
def trained(messages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("messages")
    pd.DataFrame(messages, columns=["en", "fr"]).to_json(folder / "pairs.jsonl", orient="records", lines=True)
    (folder / "terms.csv").write_text("fr,en\nmatou,cat\nloup,wolf\n", encoding="utf-8")
    found = fit("translator", folder / "pairs.jsonl", folder, epochs=6, width=48, glossary=folder / "terms.csv")
    return found, Predictor(reopened(found.model, folder))


def test_every_sentence_of_the_file_comes_back_as_it_was_translated(trained, messages):
    usual = dict(messages) | {"Open": "Ouvrir"}
    found = trained[1].predict(list(usual))
    assert found == [{"translation": target, "origin": "memory"} for target in usual.values()]
    assert flattened(found) == list(usual.values())


def test_a_match_that_differs_in_its_spans_is_adapted_and_close_ones_are_shown(trained, messages):
    source, target = next(pair for pair in messages if "{count}" in pair[0])
    [adapted] = trained[1].predict(f" {source.replace('count', 'total')}\n")
    assert adapted == {"translation": f" {target.replace('count', 'total')}\n", "origin": "memory"}
    [close] = trained[1].predict(source.replace("The", "The big"), explain=True)
    assert (
        close["origin"] == "model"
        and close["matches"][0]["similarity"] > 0.9
        and "{count}" in close["attention"][0]["source"]
    )


def test_the_scores_owe_nothing_to_remembering_the_test(trained, messages, saved_table):
    model, test = trained[0].model, trained[0].data.held_out("test")
    assert all(map(model.memory.has, test.sources)) and trained[0].on_test.scores("memory")["chrf"] < 95
    new = [("The red king helps kings.", "Le roi rouge aide des rois.")]
    assert model.read([saved_table(messages[:30] + new, header=("en", "fr"))], PairReading()).sources == [new[0][0]]


@pytest.mark.parametrize("member", ["word_by_word", "network"])
def test_each_member_keeps_spans_copies_new_names_and_uses_the_glossary(trained, member):
    model = trained[0].model
    sources = [f"The sad dog sees {span} birds." for span in [*SPANS, "Kowalczyk", "Ωμέγα", "🙂"]]
    for source, found in zip(sources, model.translate(sources, member), strict=True):
        assert found.count(source[17:-7]) == 1 and "chien" in found
    [found] = model.translate(["The red cat helps 3 wolfs and 2 Cats."], member)
    assert Counter(re.findall("matou|loup|chat", found)) == {"matou": 2, "loup": 1}


def test_the_network_puts_a_span_where_it_belongs(trained):
    assert trained[0].model.translate(["The calm king fears {a_b} birds."], "network") == [
        "Le roi calme craint {a_b} oiseaus."
    ]


def test_a_glossary_matches_whole_words_and_refuses_a_contradiction(saved):
    terms = Glossary({"file": "fichier", "file system": "système de fichiers", "Go": "Go", "文件": "file"})
    found = terms.find("File profile, files in a file system; go 打开文件")
    assert [span.text for span in found] == ["Fichier", "fichier", "système de fichiers", "file"]
    with pytest.raises(InputError, match='"file" as both'):
        Glossary.read([saved("source,target\nfile,fichier\nfile,lime\n", "terms.csv")], "utf-8", {})


PO = r"""# A title
msgid ""
msgstr ""
"Language: fr\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n > 1);\n"

# A translator's comment
#. A developer's
#: app.c:1
msgctxt "menu"
msgid "Open"
msgstr ""

msgid "The red cat"
msgstr "Déjà traduit"

#, fuzzy
msgid "The sad dog"
msgstr "Un brouillon"

#, c-format
msgid "The boy sees %d wolf.\n"
msgid_plural "The boy sees %d kings.\n"
msgstr[0] ""
msgstr[1] ""

msgid "Bell\a \033[1m"
msgstr "Cloche\a \033[1m"

#~| msgid "Going"
#~ msgid "Gone"
#~ msgstr ""
"""
XLIFF_1 = """<?xml version="1.0"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><!-- kept -->
<file original="a" source-language="en" target-language="fr-FR" datatype="html"><body>
<trans-unit id="1"><source>The <g id="1" ctype="bold">red cat</g> sees <x id="2"/> dogs &amp; &lt;i&gt;.</source>
<note>n</note></trans-unit>
<trans-unit id="2"><source>The red cat</source><target>Déjà traduit</target></trans-unit>
<group translate="no"><trans-unit id="3"><source>Brand</source></trans-unit></group>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr">
<!-- kept --><file id="f">
<unit id="1"><segment>
<source>The <pc id="1">red cat</pc> sees <ph id="2"/> dogs &amp; &lt;i&gt;.</source>
<target/></segment></unit>
<unit id="2"><segment state="final"><source>The red cat</source><target>Déjà traduit</target></segment></unit>
</file></xliff>"""
TMX = """<tmx version="1.4"><header srclang="EN-US"/><!-- kept --><body>
<tu><tuv xml:lang="EN-US"><seg>The <hi x="1">red cat</hi> sees <ph x="2">{0}</ph> dogs &amp; &lt;i&gt;.</seg></tuv></tu>
<tu><tuv xml:lang="fr-FR"><seg>Déjà traduit</seg></tuv><tuv xml:lang="en-us"><seg>The red cat</seg></tuv></tu>
</body></tmx>"""


def filled(predictor, source, target):
    inputs, answers = predictor.stream(source)
    write_answers(answers, inputs, target, as_json=False, alone=False)
    return target


def learnt(path):
    return read_pairs([path], None, PairColumns())[0][["source", "target"]].to_numpy().tolist()


def test_a_po_file_has_only_its_untranslated_entries_filled_for_review(trained, saved, tmp_path):
    source = saved(PO, "in.po")
    before, after = (polib.pofile(str(path)) for path in (source, filled(trained[1], source, tmp_path / "out.po")))
    assert [str(entry) for entry in after[1:3] + after[4:]] == [str(entry) for entry in before[1:3] + before[4:]]
    menu, plural = after[0], after[3]
    assert (menu.msgstr, menu.flags, menu.msgctxt, menu.tcomment, menu.comment) == (
        "Ouvrir",
        ["fuzzy"],
        "menu",
        before[0].tcomment,
        "A developer's",
    )
    assert (
        plural.flags == ["fuzzy", "c-format"] and "loup" in plural.msgstr_plural[0] and "roi" in plural.msgstr_plural[1]
    )
    assert all(text.count("%d") == 1 and text.endswith("\n") for text in plural.msgstr_plural.values())
    assert learnt(source) == learnt(tmp_path / "out.po") and learnt(source)[:-1] == [["The red cat", "Déjà traduit"]]
    assert PO[PO.index('msgid "Bell') :] in (tmp_path / "out.po").read_text("utf-8")
    if shutil.which("msgfmt"):
        subprocess.run(
            ["msgfmt", "--check-format", "--use-fuzzy", "-o", tmp_path / "out.mo", tmp_path / "out.po"], check=True
        )


@pytest.mark.parametrize(
    ("content", "name"), [(XLIFF_1, "a.xlf"), (XLIFF_2, "a.xliff"), (TMX, "a.tmx")], ids=["1.2", "2.0", "tmx"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_files_keep_their_inline_elements_and_all_else(trained, tmp_path, content, name, encoding):
    (source := tmp_path / name).write_text(content, encoding=encoding)
    written = filled(trained[1], source, tmp_path / f"out-{name}").read_text("utf-8")
    assert "<!-- kept -->" in written and written.count("needs-review") == 1 and written.count("&lt;i&gt;") == 2
    inline = Counter(
        etree.QName(one).localname
        for one in etree.fromstring(written.encode()).iter(etree.Element)
        if "1" in one.attrib.values() or "2" in one.attrib.values()
    )
    assert sorted(count for tag, count in inline.items() if "unit" not in tag) == [2, 2]
    assert learnt(source) == learnt(tmp_path / f"out-{name}") == [["The red cat", "Déjà traduit"]]
    assert trained[1].predict(tmp_path / f"out-{name}") == []


@pytest.mark.parametrize("suffix", [".po", ".tmx", ".xliff"])
def test_lines_can_be_written_as_any_of_the_formats(trained, saved, tmp_path, suffix):
    written = filled(trained[1], saved("Open\n\nThe <red> cat\n", "lines.txt"), tmp_path / f"out{suffix}").read_text(
        "utf-8"
    )
    assert "Ouvrir" in written and "matou" in written


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (PO.replace("Language: fr", "Language: de"), "a.po", "is in de, and the model in fr"),
        (PO.replace('msgctxt "menu"', "menu"), "a.po", r"a\.po is not a sound PO file.*line 11"),
        (TMX[:-9], "a.tmx", "not sound XML"),
        ('<!DOCTYPE tmx [<!ENTITY a "b">]>' + TMX.replace("dogs", "&a;"), "a.tmx", "not a plain TMX"),
        (TMX, "a.xlf", "not a plain XLIFF"),
    ],
    ids=["language", "syntax", "cut", "entity", "other"],
)
def test_a_file_that_is_wrong_is_named(trained, saved, content, name, message):
    with pytest.raises(InputError, match=message):
        trained[1].predict(saved(content, name))


def test_segments_are_filled_one_by_one_and_preserved_line_breaks_stay(trained, saved, tmp_path):
    marks = '<mrk mtype="seg" mid="1">Open</mrk> <mrk mtype="seg" mid="2">The red dog</mrk>'
    segmented = f"<source>Open The red dog</source><seg-source>{marks}</seg-source>"
    units = [segmented, f'{segmented}<target><mrk mtype="seg" mid="1">Fait</mrk><mrk mtype="seg" mid="2"/></target>']
    units.append('<source xml:space="preserve">The dog\n  Open\n</source>')
    source = saved(
        f"<xliff><file>{''.join(f'<trans-unit>{unit}</trans-unit>' for unit in units)}</file></xliff>", "a.xlf"
    )
    new, begun, kept = etree.parse(filled(trained[1], source, tmp_path / "b.xlf")).iter("target")
    assert [mark.text for mark in (new[0], begun[0])] == ["Ouvrir", "Fait"] and new[1].text == begun[
        1
    ].text != "The red dog"
    assert kept.text.count("\n") == 2 and learnt(source) == [["Open", "Fait"]]


def test_a_folder_gives_one_language_and_a_template_gets_its_plural_forms(saved, tmp_path):
    (folder := tmp_path / "locale").mkdir()
    rule = "nplurals=3; plural=(n==1 ? 0 : n<5 ? 1 : 2);"
    for code in ("pt_BR", "pt_PT", "tlh"):
        entries = "".join(
            f'msgid "{word}"\nmsgstr "{word} {code}"\n\n' for word in [a + b + "ing" for a in "bcdfg" for b in "aeiouy"]
        )
        plural = 'msgid "sheep"\nmsgid_plural "sheep"\n' + "".join(
            f'msgstr[{form}] "ovelha {form}"\n' for form in range(3)
        )
        (folder / f"{code}.po").write_text(
            f'msgid ""\nmsgstr "Language: {code}\\nPlural-Forms: {rule}\\n"\n\n{entries}{plural}', "utf-8"
        )
    for target in (None, "pt"):
        with pytest.raises(InputError, match="several languages"):
            fit("translator", folder, tmp_path, without="network", target=target)
    predictor = Predictor(fit("translator", folder, tmp_path, without="network", target="pt-br").model)
    assert predictor.predict("being")[0]["translation"] == "being pt_BR"
    template = saved('msgid "sheep"\nmsgid_plural "sheep"\nmsgstr[0] ""\nmsgstr[1] ""\n', "a.pot")
    found = polib.pofile(str(filled(predictor, template, tmp_path / "a.po")))
    assert (
        list(found[0].msgstr_plural.values()) == ["ovelha 0", "ovelha 1", "ovelha 2"]
        and found.metadata["Plural-Forms"] == rule
    )


def test_real_po_files_are_learnt_whole(shared, tmp_path):
    model = fit("translator", shared / "data/python_docs_fr/po", tmp_path, without="network").model
    entries = polib.pofile(str(shared / "data/python_docs_fr/po/errors.po")).translated_entries()
    assert flattened(Predictor(model).predict([entry.msgid for entry in entries])) == [
        entry.msgstr for entry in entries
    ]


@pytest.mark.usefixtures("flow_workspace")
def test_new_pairs_or_terms_take_over_and_the_pairs_can_be_left_out(pairs, saved, saved_table, tmp_path):
    def train(rows, **settings):
        result = seqflow.train(
            "translator", saved_table(rows, header=("en", "fr")), name="remembering", preset="debug", **settings
        )
        return result["champion"], [
            stage["member"] for stage in result["stages"] if "member" in stage and not stage["cached"]
        ]

    rows = [*pairs(300), ("A secret", "Un secret d'État")]
    assert train(rows[:-1], without="network")[0] and train(rows, without="network")[0]
    assert seqflow.predict("remembering", "A secret")[0]["origin"] == "memory"
    assert train(rows, without="network", glossary=saved("cat\tmatou\n", "terms.tsv")) == (True, [])
    assert (
        train(rows, without=["network", "memory"])[0]
        and seqflow.predict("remembering", "A secret")[0]["origin"] == "model"
    )
    assert not list(seqflow.export("remembering", tmp_path / "out").rglob("pairs.parquet"))
