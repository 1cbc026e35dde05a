"""The manual's own commands and Python, at a tiny size."""

import json
import re
import shlex
import shutil

import pandas as pd
import pytest
from processes import ROOT

from seqflow.cli.commands import app
from seqflow.sources.catalogue import CATALOGUE

PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("corpus", "language-model", "classifier", "forecaster", "translator", "operating", "tour")
    ),
]
KEEP_RUNNING = ("ui", "serve", "schedule")
"""Other tests run these. Here they are only parsed."""


@pytest.fixture
def folder(tmp_path, monkeypatch, prose, reviews, pairs, flow_workspace):
    """Every file that the manual names. A file also stands in for each data set that would be downloaded."""
    monkeypatch.chdir(tmp_path)
    bakery = pd.read_csv(ROOT / "examples" / "bakery.csv").dropna()
    texts = {name: prose(200, seed) for seed, name in enumerate(("novel.txt", "sequel.txt", "timemachine", "ptb"))}
    texts |= {
        "sentences.txt": prose(3),
        "new.txt": "The red cat sees 3 dogs.\n",
        "job.yaml": "job: lm\ndata: novel.txt\n",
    }
    texts |= {
        name: "".join(f"{source}\t{target}\n" for source, target in pairs(100))
        for name in ("pairs.tsv", "multi30k-en-fr")
    }
    texts |= {
        f"train.{side}": "".join(pair[place] + "\n" for pair in pairs(100)) for place, side in enumerate(("en", "fr"))
    }
    texts |= {
        name: pd.DataFrame(reviews(100), columns=["text", "label"]).to_csv(index=False)
        for name in ("tickets.csv", "new.csv", "sst5")
    }
    tagged = [(text, label + "; soup" * ("soup" in text)) for text, label in reviews(100)]
    texts["tagged.csv"] = pd.DataFrame(tagged, columns=["text", "labels"]).to_csv(index=False)
    texts |= {"sales.csv": bakery[:-30].to_csv(index=False), "newer.csv": bakery.to_csv(index=False)}
    texts["terms.csv"] = "source,target\ncat,chat\n"
    texts["fr.po"] = "".join(f'msgid "{source}"\nmsgstr "{target}"\n\n' for source, target in dict(pairs(100)).items())
    texts["new.po"] = 'msgid "The red cat sees %d dogs."\nmsgstr ""\n'
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")


def tiny(words):
    if words[0] != "train":
        return words
    assert words[2] not in CATALOGUE or CATALOGUE[words[2]].job == words[1]
    for option in {"--minutes", "--epochs"} & set(words):
        del words[words.index(option) : words.index(option) + 2]
    return [*words, "--epochs", "1", "--width", "16", *(["--use", "network"] if words[1] == "translator" else [])]


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_on_a_page_work(folder, command, page):
    text, ran = (ROOT / page).read_text(encoding="utf-8"), 0
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for words in (
            shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("seqflow ")
        ):
            if words[0] in KEEP_RUNNING:
                app.parse_args(words, exit_on_error=False)
            elif words[0] == "promote":
                assert json.loads(command(*words[:2], 1, "--json"))["version"] == 1
            else:
                if words[0] == "compare":
                    command(*tiny(["train", "classifier", "tickets.csv"]))
                command(*tiny(words))
            ran += 1
    for block in re.findall(r"```python\n(import seqflow.*?)```", text, re.DOTALL):
        exec(re.sub(r"minutes=\d+", "epochs=1, width=16", block), {})
    assert ran


@pytest.mark.parametrize(
    "page", sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
)
def test_the_links_on_a_page_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", (ROOT / page).read_text(encoding="utf-8"))
    ):
        assert (path := (ROOT / page).parent / target if target else ROOT / page).exists()
        assert not anchor or re.search(f"(?im)^#+ {anchor.replace('-', '.')}$", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["language_model", "translator"])
def test_the_longer_examples_run(folder, command, name, tmp_path):
    job = tmp_path / "examples" / f"{name}.yaml"
    job.write_text(
        re.sub(r"(?m)^minutes:.*", "", job.read_text(encoding="utf-8")) + "preset: debug\n", encoding="utf-8"
    )
    assert json.loads(command("run", job, "--json"))["scores"]["model"]
