"""The predict stage: the file of predictions that a job asks for, made by the champion."""

from seqflow.base.devices import choose_device
from seqflow.base.settings import TrainConfig
from seqflow.runtime.stage import stage_run, stage_task
from seqflow.serving.answers import write_predictions
from seqflow.serving.predictor import Predictor
from seqflow.store.models import load_model


@stage_task
def predict(config: TrainConfig, published: object) -> str:
    """It always runs, since its input may have changed. `published` puts it after that stage in the UI's graph."""
    device = choose_device(config.device_for("evaluate"))
    with stage_run("predict", device) as own:
        registry = own.run.registry
        champion = registry.find(config.title)
        predictor = Predictor(load_model(registry.folder_of(champion), device))
        output = write_predictions(config, predictor, own.run.workspace, registry.client)
        own.run.log({"version": champion.version}, tags={"file": output})
    return str(output)
