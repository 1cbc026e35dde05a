"""What every member must do, how members are chosen, and adding a member or a job from outside."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fitting import fit
from test_forecaster import shop

import seqflow
from seqflow.base.devices import present_devices
from seqflow.base.settings import Choice
from seqflow.base.workspace import Workspace
from seqflow.core.combiner import Combiner
from seqflow.jobs import JOBS
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.lm.streams import Streams, predict
from seqflow.jobs.translator import translating
from seqflow.jobs.translator.config import Translating
from seqflow.runtime import code
from seqflow.store.registry import Registry

PACKAGE = Path(seqflow.__file__).parent
MEMBERS = [(job, name) for job in JOBS for name in JOBS[job].members]


def shop_with_a_rare_product():
    frame = shop()
    return frame.assign(sales=frame["sales"].mask((frame["product"] == "c") & (frame.index % 7 > 0), 0))


@pytest.fixture(scope="module")
def files(tmp_path_factory, prose, reviews, pairs):
    folder = tmp_path_factory.mktemp("files")
    (folder / "lm.txt").write_text(prose(300), encoding="utf-8")
    tables = {
        "classifier": pd.DataFrame(reviews(200), columns=["text", "label"]),
        "forecaster": shop_with_a_rare_product(),
    }
    for job, table in (tables | {"translator": pd.DataFrame(pairs(200), columns=["en", "fr"])}).items():
        table.to_csv(folder / f"{job}.csv", index=False)
    return {path.stem: path for path in folder.iterdir()}


@pytest.fixture(scope="module", params=present_devices())
def trained(request, files, tmp_path_factory, tiny_encoder, tiny_forecaster):
    scratch = tmp_path_factory.mktemp("members")
    common, own = {"preset": "debug", "device": request.param}, {"classifier": {"pretrained": tiny_encoder}}
    own["forecaster"] = {"pretrained": tiny_forecaster, "known": "promotion"}
    fitted = {job: fit(job, path, scratch, **common, **own.get(job, {})) for job, path in files.items()}
    return request.param, fitted


def ask(job, trained, member, rows):
    """The member's answers to those of five inputs, one after another."""
    model = trained.model
    texts = [
        ["the soup was lovely", "", "The red cat sees 3 dogs.", "My aunt sells nets " * 30, "Ωμέγα"][row]
        for row in rows
    ]
    if job == "forecaster":
        test = trained.data.backtest("test")
        return member.predict(Request(test.history, test.origins.take(3 * np.array(rows)), 20))
    if job == "lm":
        streams = Streams.of([model.tokenizer.encode(text + ".") for text in texts], model.tokenizer.start)
        needed = {name: model.members[name] for name in member.needs}
        return predict(needed | {member.name: member}, streams)[member.name].probabilities
    if job == "translator":
        return np.array([one["translation"] for one in member.predict(translating.Request(texts, Translating()))])
    return member.predict(model.encode(texts))


@pytest.mark.parametrize(("job", "name"), MEMBERS)
def test_a_member_answers_alike_alone_in_a_batch_and_once_loaded(trained, job, name, tmp_path):
    device, own = trained[0], trained[1][job]
    member = own.model.members[name]
    assert member.name == name and own.held_out[name]
    member.save(tmp_path)
    member.complete_export(tmp_path)
    assert {path.suffix for path in tmp_path.rglob("*.*")} <= {".json", ".parquet", ".safetensors"}
    together = ask(job, own, member, range(5))
    for found in (
        np.concatenate([ask(job, own, member, [row]) for row in range(5)]),
        ask(job, own, type(member).load(tmp_path, device), range(5)),
    ):
        assert found.tolist() == together.tolist() if job == "translator" else np.allclose(found, together, 1e-3, 1e-3)


class Mean(Combiner):
    def __init__(self, **errors):
        self.errors = errors

    def cost(self, weights):
        return float(np.square(sum(weight * self.errors[name] for name, weight in weights.items())).mean())

    def chosen(self, **choice):
        members = {name: SimpleNamespace(is_baseline=name.startswith("base"), needs=()) for name in self.errors}
        members = {
            name: own for name, own in members.items() if own.is_baseline or name not in choice.get("without", [])
        }
        mix, baseline = self.choose(members, Choice(metric="", **choice))
        return mix.weights, baseline


def test_the_combiner_averages_independent_errors_and_drops_a_useless_member():
    noise = np.random.default_rng(0).normal(size=(4, 4000))
    combiner = Mean(base_poor=2 * noise[0], base=noise[1], good=noise[2], useless=30 * noise[3])
    assert combiner.chosen() == ({"base": 0.5, "good": 0.5}, "base")
    assert combiner.chosen(use="baseline") == ({"base": 1}, "base")
    assert combiner.chosen(use="useless") == ({"useless": 1}, "base")
    assert combiner.chosen(without=["baseline"]) == ({"good": 1}, "base")


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"use": "baseline"}, ["kneser_ney"]),
        ({"use": "network"}, ["kneser_ney", "network"]),
        ({"use": "cache"}, ["kneser_ney", "network", "cache"]),
        ({"without": "network"}, ["kneser_ney"]),
        ({"without": ["kneser_ney", "cache"]}, ["kneser_ney", "network"]),
    ],
)
def test_use_and_without_say_what_is_fitted(settings, names):
    job = JOBS["lm"]
    assert [member.name for member in job.members_to_fit(job.config(data="unused", **settings))] == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"use": "netwrok"}, 'Did you mean "network"'),
        ({"without": "ridge"}, "kneser_ney, network, cache"),
        ({"use": "network", "without": "network"}, "leaves out all"),
        ({"devices": {"clean": "cpu"}}, "train, evaluate or a member"),
    ],
)
def test_a_mistake_about_members_is_named_at_once(settings, message):
    with pytest.raises(seqflow.InputError, match=message):
        seqflow.train("lm", "python-docs", **settings)


@pytest.mark.usefixtures("flow_workspace")
def test_each_member_is_a_stage_that_only_its_own_settings_code_and_libraries_run_again(files, monkeypatch):
    def fitted(**settings):
        code._module.cache_clear()
        result = seqflow.train("forecaster", files["forecaster"], name="members", preset="debug", **settings)
        return result, [stage["member"] for stage in result["stages"] if "member" in stage and not stage["cached"]]

    first, fresh = fitted()
    assert fresh == list(first["members"]) == ["naive", "ridge", "ets", "theta", "intermittent", "network"]
    assert sum(member["weight"] for member in first["members"].values()) == pytest.approx(1)
    assert (
        first["members"]["network"]["scores"] == first["scores"]["network"] and first["members"]["ridge"]["seconds"] > 0
    )
    client = Registry(Workspace.at()).client
    experiment = client.get_run(first["run_id"]).info.experiment_id
    for name in fresh:
        [run] = client.search_runs([experiment], f"tags.member = '{name}'")
        assert "held_out.npz" in [file.path for file in client.list_artifacts(run.info.run_id)]
        logged = client.get_logged_model(client.get_run(run.info.run_id).outputs.model_outputs[0].model_id)
        assert logged.name == name

    assert fitted(width=8)[1] == ["network"] and fitted(without="ridge", level=0.9)[1] == []
    digest = code.file_digest
    for edited, again in (("members/ridge.py", ["ridge"]), ("forecaster/report.py", []), ("page.css", [])):
        monkeypatch.setattr(code, "file_digest", lambda file, name=edited: digest(file) + "x" * file.match(name))
        assert fitted()[1] == again
    version = code.library_version
    monkeypatch.setattr(code, "library_version", lambda name: version(name) + "x" * (name == "torch"))
    upgraded, fresh = fitted()
    assert "network" in fresh and all(stage["cached"] for stage in upgraded["stages"][:5])


@pytest.mark.usefixtures("flow_workspace")
def test_an_exported_baseline_needs_no_torch(files, tmp_path):
    for job, path in files.items():
        seqflow.train(job, path, name=f"plain-{job}", use="baseline")
        assert "torch" not in (seqflow.export(f"plain-{job}", tmp_path / job) / "requirements.txt").read_text("utf-8")
    script = (
        "import sys, mlflow.pyfunc\n"
        "assert all(len(mlflow.pyfunc.load_model(job).predict(['a'])) for job in sys.argv[1:])\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *files], cwd=tmp_path, check=True)
    seqflow.train("translator", files["translator"], name="with-network", preset="debug")
    assert "torch==" in (seqflow.export("with-network", tmp_path / "network") / "requirements.txt").read_text("utf-8")


def test_a_member_and_a_job_can_be_added_from_outside(saved, flow_workspace):
    plugged = os.environ | {"SEQFLOW_PLUGINS": "toy_plugin"}
    plugged["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))

    def command(*words):
        return subprocess.check_output([sys.executable, "-m", "seqflow", *map(str, words)], env=plugged, text=True)

    numbers = saved("".join(f"{number}\n" for number in range(91)), "numbers.txt")
    assert "numbers version 1 is the champion" in command("train", "guess", numbers)
    assert json.loads(command("predict", "numbers", "any", "--json")) == {"guess": 45}
    assert json.loads(command("evaluate", "numbers", numbers, "--json"))["members"]["highest"]["weight"] == 0.5

    line = saved("".join(f"{3 * number}\n" for number in range(100)), "line.csv")
    result = json.loads(command("train", "forecaster", line, "--without", "network", "ridge", "ets", "theta", "--json"))
    assert (result["uses"], result["members"]["drift"]["scores"]["mae"]) == ("drift", 0)
    assert json.loads(command("predict", "line", "--horizon", 1, "--json"))["forecast"] == 300


def test_shared_code_names_no_job():
    """But for the catalogue, which says what each data set is for, and the migration of the jobs' old files."""
    names = {name for name, job in JOBS.items() if job.members}
    for path in PACKAGE.glob("**/*.py"):
        if path.relative_to(PACKAGE).parts[0] not in ("jobs", "flows", "tasks") and path.stem not in (
            "catalogue",
            "migrations",
        ):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            assert not names & {node.value for node in nodes if isinstance(node, ast.Constant)}, path
            imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
            assert not [module for module in imported for name in names if f"jobs.{name}" in module], path
