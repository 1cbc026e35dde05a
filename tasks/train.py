"""The train stage, for every job."""

from dataclasses import asdict

import torch

from seqflow.base.devices import choose_device, fast_precision
from seqflow.base.settings import Settings, TrainConfig, Training
from seqflow.core.inputs import Refits
from seqflow.nn.training import Trainer
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.runtime.tracking import current_run
from seqflow.store.models import JOBS, save_model


def train_network(config: TrainConfig, encoded: Output, notes: list[str]) -> Output | None:
    """The parent run gets the learning curves too, so that runs compare in one chart. A failure goes to `notes`."""
    if config.use == "baseline":
        return None
    arguments, run = training_arguments(config, encoded), current_run()
    try:
        network = _train_stage(**arguments)
    except (ArithmeticError, MemoryError, RuntimeError, ValueError) as error:
        if config.use == "network":
            raise
        notes.append(f"The network failed, and was left out. {' '.join(str(error).split())}")
        return None
    if not run.is_retraining_champion:
        run.log(metadata={"checks": network.metadata["checks"]})
    return network


def training_arguments(config: TrainConfig, encoded: Output) -> Metadata:
    """The device and the precision are settled first, since the stage's output depends on both."""
    device, training = choose_device(config.device_for("train")), config.part(Training)
    if training.arithmetic == "auto":
        training = training.model_copy(update={"arithmetic": fast_precision(device)})
    network = config.part(config.network_settings)
    return {"job": config.job, "encoded": encoded, "network": network, "training": training, "device": str(device)}


def train(out: StageContext, job: str, encoded: Output, network: Settings, training: Training, device: str) -> Metadata:
    torch.manual_seed(training.seed)
    objective = JOBS[job].objective(encoded.folder, network, training, torch.device(device))
    record = asdict(Trainer(objective, training, out.checkpoint).fit())
    plan = objective.plan
    if isinstance(own := JOBS[job], Refits):
        again, epochs = (
            training.model_copy(update={"schedule": "decay"}),
            record["checks"][record["best_check"]]["epoch"],
        )
        for turn, later in enumerate(own.refits(objective, epochs)):
            objective = later
            record["seconds"] += Trainer(later, again, out.checkpoint.with_suffix(f".refit{turn}")).fit().seconds
    model, metadata = JOBS[job].trained_model(encoded.folder, objective)
    save_model(model, out.model)
    return {
        **metadata,
        "learning_rate": plan.learning_rate,
        "weight_decay": plan.weight_decay,
        **{name: record[name] for name in ("steps", "seconds", "stopped_early", "best_check", "checks")},
        "epochs": record["checks"][-1]["epoch"],
        "parameters": sum(weight.numel() for weight in objective.network.parameters()),
        "device": device,
        "arithmetic": training.arithmetic,
    }


_train_stage = stage(train)
