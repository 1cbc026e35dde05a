"""Work that earlier releases stored. These files are never made again: a change must keep opening them."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import seqflow

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_gives_the_answers_that_it_gave(name):
    case = EXPECTED[name]
    found = seqflow.predict(STORED / name, case["inputs"], **case["options"])
    assert found == [
        {key: pytest.approx(value, rel=1e-3) if isinstance(value, float) else value for key, value in answer.items()}
        for answer in case["answers"]
    ]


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
