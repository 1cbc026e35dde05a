"""One trial of a sweep. It records nothing itself, so it can run on a worker that may die at any time."""

import math
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from seqflow.base.errors import InputError
from seqflow.base.settings import Choice, TrainConfig
from seqflow.base.workspace import Workspace
from seqflow.runtime.stage import Metadata, Output, StageContext, build
from seqflow.store.models import JOBS, load_model
from seqflow.store.promotion import validation_cost
from seqflow.tasks.train import train, training_arguments

_torch_lock = threading.Lock()
"""torch's seed and threads belong to the whole process, and a worker may run several tasks."""


@dataclass
class Outcome:
    cost: float = math.inf
    folder: Path | None = None
    training: Metadata | None = None
    error: str | None = None


def trial(
    workspace: Workspace, config: TrainConfig, inputs: tuple[Output, Output, Output], threads: int, last_start: float
) -> Outcome | None:
    """None if its turn came after `last_start`. inputs: the examples, their encoded form, and the baseline."""
    examples, encoded, baseline = inputs
    if not examples.folder.is_dir():
        raise InputError(f"A worker cannot see {examples.folder}. Every machine needs the workspace at that path.")
    with _torch_lock:
        if time.time() > last_start:
            return None
        torch.set_num_threads(threads)
        arguments = training_arguments(config, encoded)
        try:
            network, _ = build(workspace, train, **arguments)
        except InputError as error:  # such as a rate at which it diverges
            return Outcome(error=str(error))
        given = {"examples": examples, "baseline": baseline, "network": network, "choice": config.choice}
        validated, _ = build(workspace, validate, job=config.job, device=arguments["device"], **given)
    return Outcome(validated.metadata["cost"], network.folder, network.metadata)


def validate(
    out: StageContext, job: str, examples: Output, baseline: Output, network: Output, choice: Choice, device: str
) -> Metadata:
    where = torch.device(device)
    model = JOBS[job].combine(
        load_model(baseline.model, where), load_model(network.model, where), examples.folder, choice
    )
    return {"cost": validation_cost(model, JOBS[job].held_out(examples.folder, "valid"), choice.metric)}
