"""The evaluate stage, for every job: choose the model on validation data, then score it on test data."""

import torch

from seqflow.base.devices import choose_device
from seqflow.base.settings import Choice, TrainConfig
from seqflow.core.inputs import Refits
from seqflow.core.scores import verdict
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.runtime.tracking import current_run
from seqflow.serving.predictor import assess
from seqflow.store.models import JOBS, load_model, save_model


def evaluate_models(config: TrainConfig, examples: Output, baseline: Output, network: Output | None) -> Output:
    """The parent run gets the scores too, so that runs compare in one table."""
    device = choose_device(config.device_for("evaluate") if network else "cpu")
    evaluated = evaluate(config.job, examples, baseline, network, config.choice, str(device))
    metadata = evaluated.metadata
    if not (run := current_run()).is_retraining_champion:
        run.log(
            metadata=metadata["scores"], tags={"uses": metadata["uses"], "mlflow.note.content": metadata["verdict"]}
        )
    return evaluated


@stage
def evaluate(
    out: StageContext,
    job: str,
    examples: Output,
    baseline: Output,
    network: Output | None,
    choice: Choice,
    device: str,
) -> Metadata:
    where = torch.device(device)
    trained = load_model(network.model, where) if network else None
    model = JOBS[job].combine(load_model(baseline.model, where), trained, examples.folder, choice)
    save_model(own.published(model) if isinstance(own := JOBS[job], Refits) else model, out.model)
    test = JOBS[job].held_out(examples.folder, "test")
    evaluation = model.evaluate(test)
    return {
        **assess(model, test, evaluation),
        "verdict": verdict(evaluation, choice.metric, model.uses, asked_for=choice.use != "best"),
        **JOBS[job].showcase(model, examples.folder, evaluation),
    }
