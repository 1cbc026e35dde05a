"""What `predict` and jobs may replace, and what they write."""

import csv
import os
from types import SimpleNamespace

import pytest

from seqflow import InputError, api
from seqflow.base.workspace import Workspace
from seqflow.core.inputs import Inputs
from seqflow.jobs.classifier.config import ClassifierConfig
from seqflow.serving.answers import write_predictions
from seqflow.sources.writing import write_table
from seqflow.store.registry import Registry

PREDICTOR = SimpleNamespace(
    model=SimpleNamespace(job="classifier"), stream=lambda *_, **__: (Inputs([]), iter([{"label": "good"}]))
)


def is_answered(path):
    return path.read_text(encoding="utf-8-sig") == "label\ngood\n"


@pytest.fixture
def predict(command, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "load", lambda *_, **__: PREDICTOR)

    def run(*words):
        """Whether it went through."""
        try:
            command("predict", "model", *words, "--workspace", tmp_path / "workspace")
        except SystemExit:
            return False
        return True

    return run


@pytest.mark.parametrize("name", ["train.csv", "sheets.xlsx", "notes.txt", "a.parquet", "a.jsonl"])
def test_only_what_predict_wrote_is_replaced_without_force(predict, saved, name):
    path = saved("precious", name)
    assert not predict("hello", "--output", path)
    assert path.read_text() == "precious"
    assert predict("hello", "--output", path, "--force")
    assert predict("hello", "--output", path)
    path.write_bytes(edited := path.read_bytes() + b"a correction")
    assert not predict("hello", "--output", path)
    assert path.read_bytes() == edited


@pytest.mark.parametrize("file", ["inbox", "inbox/*.csv", "inbox/b.csv", "link.csv"])
def test_an_input_is_never_replaced(predict, saved, tmp_path, file):
    saved("text", "inbox/a.csv")
    (tmp_path / "link.csv").symlink_to(path := saved("text", "inbox/b.csv"))
    assert not predict("--file", tmp_path / file, "--output", path, "--force")
    assert path.read_text() == "text"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode_and_its_link(predict, saved, tmp_path, mode):
    (path := saved("", "share/real.csv")).chmod(mode)
    (link := tmp_path / "link.csv").symlink_to(path)
    assert predict("hello", "--output", link) and predict("hello", "--output", path)
    assert link.is_symlink() and is_answered(path) and path.stat().st_mode & 0o777 == mode


@pytest.fixture
def job(saved, tmp_path):
    config = ClassifierConfig(data="a.csv", predict_file=saved("hello", "new.txt"), predictions=tmp_path / "out.csv")
    return config, PREDICTOR, Workspace.at(tmp_path / "workspace")


def test_a_job_replaces_its_own_file_and_keeps_what_was_edited(job, saved):
    path = saved("precious", "out.csv")
    with pytest.raises(InputError, match="no job wrote"):
        write_predictions(*job)
    assert path.read_text() == "precious"
    path.unlink()
    write_predictions(*job)
    write_predictions(*job)
    path.write_text("saved again")
    assert is_answered(write_predictions(*job))
    assert [copy.read_text() for copy in job[2].outputs.glob("out-*.csv")] == ["saved again"]


def test_a_job_knows_its_file_from_an_earlier_run_in_mlflow(job, saved):
    path, registry = saved("last night's", "out.csv"), Registry(job[2])
    registry.client.create_run(registry.experiment("a"), tags={"stage": "predict", "file": f"{path}.other"})
    with pytest.raises(InputError, match="no job wrote"):
        write_predictions(*job, registry.client)
    registry.client.create_run(registry.experiment("a"), tags={"stage": "predict", "file": str(path)})
    assert is_answered(write_predictions(*job, registry.client))


def test_what_a_spreadsheet_would_work_out_is_escaped_and_numbers_are_not(tmp_path):
    formulas = ["-2+3", "+1-555", "-1/2", "+44 20 7946 0958", "-5%+1", "=1", " @a", "\t-2-3", "-A1", "-2*3"]
    plain = ["-5", "+5", "-1,234.50", "-1 234,5", "-.5", "-1e-05", "-5%", "-$3", "2024-01-02", "1/2/2024", "-01:30"]
    write_table(tmp_path / "a.csv", ["cell"], [[cell] for cell in formulas + plain])
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        assert [cell for [cell] in csv.reader(file)][1:] == [f"'{cell}" for cell in formulas] + plain
