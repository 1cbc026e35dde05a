"""The flow of the job in toy_plugin.py."""

import numpy as np
from toy_plugin import GuessConfig

from seqflow.base.files import write_json
from seqflow.flows.training import Preparation, train_and_publish
from seqflow.report.page import Contents
from seqflow.report.training import scores_section
from seqflow.runtime.stage import stage
from seqflow.runtime.tracking import job_flow, tracked
from seqflow.tasks.download import download


@stage
def parse(out, data):
    numbers = np.loadtxt(data.files["train"][0]).tolist()
    write_json(
        out.folder / "examples.json", {split: numbers[at::3] for at, split in enumerate(("train", "valid", "test"))}
    )
    return {"numbers": len(numbers)}


def findings(model, data, test, on_test):
    return {}


def contents(stages):
    return Contents(stages["evaluate"]["verdict"], [], [scores_section(stages["evaluate"])])


@job_flow("guess")
def train_guesser(config: GuessConfig, workspace: str | None = None):
    with tracked(config, workspace):
        parsed = parse(download(config))
        return train_and_publish(Preparation(config, [parsed], parsed.metadata, findings, contents))
