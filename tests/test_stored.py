"""Work that earlier releases stored. These files are never made again: a change must keep opening them."""

import json
import shutil
import tarfile
from pathlib import Path
from unittest.mock import ANY

import mlflow.pyfunc
import pandas as pd
import pytest

import seqflow
from seqflow.base.files import folder_digest

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))
EXAMPLES = Path(__file__).parents[1] / "examples"
for later in ("expected-2.json", "expected-3.json"):
    EXPECTED |= json.loads((STORED / later).read_text(encoding="utf-8"))


def roughly(answers, share=1e-3):
    """Answers have gained fields."""
    return [
        ({"in_scope": ANY} if "label" in answer else {})
        | ({"origin": "model"} if "translation" in answer else {})
        | ({"bread": answer["series"]} if answer.get("series") in ("rye", "white", "spelt") else {})
        | {key: pytest.approx(value, rel=share) if isinstance(value, float) else value for key, value in answer.items()}
        for answer in answers
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_gives_the_answers_that_it_gave(name):
    case = EXPECTED[name]
    found = seqflow.predict(STORED / name, case["inputs"], **case["options"])
    # An encoder runs in bf16 on some machines and not on others.
    assert found == roughly(case["answers"], 0.05 if (STORED / name / "members" / "encoder").is_dir() else 1e-3)


def test_a_stored_classifier_has_a_text_in_scope_if_it_knows_a_word():
    found = seqflow.predict(STORED / "classifier-1", ["my card was declined", "qzx card", "qzx.", ""])
    assert [answer["in_scope"] for answer in found] == [True, True, False, False]


@pytest.mark.parametrize("change", [{"format": 99}, {"job": "poet"}])
def test_a_model_from_a_later_release_is_refused_by_name(tmp_path, change):
    manifest = shutil.copytree(STORED / "lm-1", tmp_path / "model") / "seqflow.json"
    manifest.write_text(
        json.dumps(json.loads(manifest.read_bytes()) | change | {"made_by": "seqflow 9.0"}), encoding="utf-8"
    )
    with pytest.raises(seqflow.InputError, match=r"(?s)seqflow 9\.0.*Upgrade"):
        seqflow.load(manifest.parent)


def test_a_workspace_of_the_first_release_opens_whole_in_another_place(tmp_path, prose, saved):
    with tarfile.open(STORED / "workspace-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    first, second = seqflow.compare("story", workspace=tmp_path)
    assert (second["champion"], second["changes"]["use"]) == (True, ["baseline", "best"])
    assert first["scores"]["model"]["bits_per_character"] > second["scores"]["model"]["bits_per_character"]
    case = EXPECTED["lm-1"]
    assert seqflow.predict("story", case["inputs"], workspace=tmp_path, **case["options"]) == seqflow.predict(
        STORED / "lm-1", case["inputs"], **case["options"]
    )
    result = seqflow.train("lm", saved(prose(300, seed=4), "story.txt"), use="baseline", workspace=tmp_path)
    assert result["version"] == 3 and "against the champion's" in result["promotion"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Made by 0.2.0 from the examples, with `dates` rolled back to its first version."""
    with tarfile.open(STORED / "workspace-0.2.0.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder


def test_a_workspace_of_0_2_0_gives_the_same_answers_and_is_left_as_it_was(released, tmp_path):
    before = folder_digest(released / "artifacts" / "mlflow" / "files")
    for name, case in json.loads((STORED / "workspace-0.2.0.json").read_bytes()).items():
        assert seqflow.predict(name, case["inputs"], workspace=released, **case["options"]) == roughly(case["answers"])
    assert [one["pinned"] for one in seqflow.compare(workspace=released)] == [False, True, False, False]
    assert folder_digest(released / "artifacts" / "mlflow" / "files") == before
    exported = mlflow.pyfunc.load_model(str(seqflow.export("tickets", tmp_path / "exported", workspace=released)))
    assert exported.predict(["my card was declined"])["label"].tolist() == ["billing"]


def test_the_champions_of_0_2_0_can_be_challenged(released, tmp_path):
    def train(job, data, **settings):
        return seqflow.train(job, data, workspace=released, **settings)

    tickets = train("classifier", EXAMPLES / "tickets.csv", text=["Subject", "Body"], label="Queue", use="baseline")
    assert "against the champion's" in tickets["promotion"]
    assert "version 1 is pinned" in train("translator", EXAMPLES / "dates.tsv", preset="debug")["promotion"]

    # With a day more and other settings, the stored ones are trained again by name.
    bakery = pd.read_csv(EXAMPLES / "bakery.csv")
    bakery.loc[bakery["date"] == "2025-08-04", "sold"] = [80, 30, 1]
    settings = {"series": "bread", "target": "sold", "known": "offer", "horizon": 7, "missing": "-1"}
    result = train("forecaster", bakery, name="bakery", use="baseline", window=2, season=1, **settings)
    champion = seqflow.load("bakery", workspace=released)
    assert (result["version"], result["champion"], champion.model.lineage.recipe["width"]) == (4, False, 8)
    assert champion.predict("rye")[0]["time"] == "2025-08-05"
