"""The predict stage: the file of predictions that a job asks for, made by the champion."""

from pathlib import Path

from seqflow.answers import write_answers
from seqflow.devices import choose_device
from seqflow.jobs import load_model
from seqflow.predictor import Predictor
from seqflow.settings import TrainConfig
from seqflow.tasks.stage import stage_task, visiting


@stage_task
def predict(config: TrainConfig, published: object) -> str:
    """It always runs, since its input may have changed. `published` puts it after that stage in the UI's graph."""
    assert config.predictions
    device, output = choose_device(config.device_for("evaluate")), Path(config.predictions).expanduser().absolute()
    with visiting("predict", str(device)) as visit:
        champion = visit.run.registry.find(config.title)
        predictor = Predictor(load_model(visit.run.registry.folder_of(champion), device))
        reading = config.model_dump(include={"encoding"})
        inputs, answers = predictor.stream(Path(config.predict_file) if config.predict_file else [""], **reading)
        write_answers(answers, inputs, output, as_json=False, alone=False)
        visit.run.log({"version": champion.version}, tags={"file": output})
    return str(output)
