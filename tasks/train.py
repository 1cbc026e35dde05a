"""The train stage, for every job."""

from dataclasses import asdict

import torch

from seqflow.contract import Refits
from seqflow.devices import choose_device, fast_precision
from seqflow.jobs import JOBS, save_model
from seqflow.nn.training import Trainer
from seqflow.settings import Settings, TrainConfig, Training
from seqflow.tasks.stage import Draft, Facts, Output, stage


def train_network(config: TrainConfig, encoded: Output, network: Settings) -> Output | None:
    """Settle the device and the precision first, since the stage's output depends on both."""
    if config.use == "baseline":
        return None
    device, training = choose_device(config.device_for("train")), config.part(Training)
    if training.arithmetic == "auto":
        training = training.model_copy(update={"arithmetic": fast_precision(device)})
    return train(config.job, encoded, network, training, str(device))


@stage
def train(out: Draft, job: str, encoded: Output, network: Settings, training: Training, device: str) -> Facts:
    torch.manual_seed(training.seed)
    objective = JOBS[job].objective(encoded.folder, network, training, torch.device(device))
    record = asdict(Trainer(objective, training, out.checkpoint).fit())
    plan = objective.plan
    if isinstance(own := JOBS[job], Refits):
        objective = own.refit(objective, record["checks"][record["best_check"]]["epoch"])
        again = training.model_copy(update={"schedule": "decay"})
        record["seconds"] += Trainer(objective, again, out.checkpoint.with_suffix(".refit")).fit().seconds
    model, facts = JOBS[job].trained_model(encoded.folder, objective)
    save_model(model, out.model)
    return {
        **facts,
        "learning_rate": plan.learning_rate,
        "weight_decay": plan.weight_decay,
        **{name: record[name] for name in ("steps", "seconds", "stopped_early", "best_check", "checks")},
        "epochs": record["checks"][-1]["epoch"],
        "parameters": sum(weight.numel() for weight in objective.network.parameters()),
        "device": device,
        "arithmetic": training.arithmetic,
    }
