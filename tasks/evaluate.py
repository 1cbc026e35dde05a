"""The evaluate stage, for every job: choose the model on validation data, then score it on test data."""

import torch

from seqflow.contract import Refits
from seqflow.devices import choose_device
from seqflow.jobs import JOBS, load_model, save_model
from seqflow.predictor import assess
from seqflow.scores import verdict
from seqflow.settings import Choice, TrainConfig
from seqflow.tasks.stage import Draft, Facts, Output, stage
from seqflow.tasks.tracking import current_run


def evaluate_models(config: TrainConfig, examples: Output, baseline: Output, network: Output | None) -> Output:
    """The parent run gets the scores too, so that runs compare in one table."""
    device = choose_device(config.device_for("evaluate") if network else "cpu")
    evaluated = evaluate(config.job, examples, baseline, network, config.choice, str(device))
    facts = evaluated.facts
    if not (run := current_run()).is_aside:
        run.log(facts=facts["scores"], tags={"uses": facts["uses"], "mlflow.note.content": facts["verdict"]})
    return evaluated


@stage
def evaluate(
    out: Draft,
    job: str,
    examples: Output,
    baseline: Output,
    network: Output | None,
    choice: Choice,
    device: str,
) -> Facts:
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
