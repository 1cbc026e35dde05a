"""The predict stage: the file of predictions that a job asks for, made by the champion."""

from seqflow.answers import write_predictions
from seqflow.devices import choose_device
from seqflow.jobs import load_model
from seqflow.predictor import Predictor
from seqflow.settings import TrainConfig
from seqflow.tasks.stage import stage_task, visiting


@stage_task
def predict(config: TrainConfig, published: object) -> str:
    """It always runs, since its input may have changed. `published` puts it after that stage in the UI's graph."""
    device = choose_device(config.device_for("evaluate"))
    with visiting("predict", str(device)) as visit:
        registry = visit.run.registry
        champion = registry.find(config.title)
        predictor = Predictor(load_model(registry.folder_of(champion), device))
        output = write_predictions(config, predictor, visit.run.workspace, registry.client)
        visit.run.log({"version": champion.version}, tags={"file": output})
    return str(output)
