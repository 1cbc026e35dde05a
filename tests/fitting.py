"""A job's own stages, run without Prefect's server or MLflow."""

import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from seqflow.base.workspace import Workspace
from seqflow.jobs import JOBS
from seqflow.runtime.tracking import Untracked, running
from seqflow.store.models import load_model
from seqflow.tasks.evaluate import evaluate_members
from seqflow.tasks.fit import fit_members, load_data, load_members


class Trained(NamedTuple):
    model: Any
    """With every member, also those that would not be saved."""
    data: Any
    held_out: dict
    members: list
    evaluate: Any

    @property
    def on_test(self):
        return self.model.evaluate(self.model.test_examples(self.data, self.held_out))


def prepare(job, path, scratch, **settings):
    settings = {"pretrained": "none"} | settings if "pretrained" in JOBS[job].config.model_fields else settings
    config = JOBS[job].config.parse({"data": str(path), "device": "cpu", "arithmetic": "fp32", **settings})
    with running(run := Untracked(Workspace.at(tempfile.mkdtemp(dir=scratch)))):
        return import_module(JOBS[job].flow.partition(":")[0]).prepare(config), run


def prepared_data(job, path, scratch, **settings):
    prepared = prepare(job, path, scratch, **settings)[0]
    return load_data(pkgutil.resolve_name(JOBS[job].model), prepared.stages)


def fit(job, path, scratch, **settings):
    prepared, run = prepare(job, path, scratch, **settings)
    config, stages = prepared.config, prepared.stages
    with running(run):
        members = fit_members(config, stages, notes := [])
    assert not notes

    def evaluate():
        with running(run):
            return evaluate_members(config, stages, members, prepared.findings).metadata

    kind = pkgutil.resolve_name(JOBS[job].model)
    data, (fitted, held_out) = load_data(kind, stages), load_members(members, config.device)
    return Trained(kind.combine(data, fitted, held_out, config.choice), data, held_out, members, evaluate)


def reopened(model, scratch, device="cpu"):
    model.save(folder := Path(tempfile.mkdtemp(dir=scratch)) / "model")
    return load_model(folder, device)
