"""What the four training flows do once each has prepared its data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.progress import log
from seqflow.base.settings import TrainConfig
from seqflow.report.page import add_standing
from seqflow.report.wording import standing
from seqflow.runtime.stage import Metadata, Output
from seqflow.runtime.tracking import current_run
from seqflow.tasks.evaluate import evaluate_models
from seqflow.tasks.predict import predict
from seqflow.tasks.publish import publish_model, stale_recipe
from seqflow.tasks.report import Composer, report_on
from seqflow.tasks.train import train_network


@dataclass
class Preparation:
    config: TrainConfig
    """With what follows from the data filled in."""
    examples: Output
    encoded: Output
    baseline: Output
    compose: Composer
    shown: list[Output]
    """The stages that the report tells of."""
    data: Metadata
    again: Callable[[Any], "Preparation"] | None = None
    """For a job that must not go stale: prepares the same data for the champion's settings."""


def train_and_publish(prepared: Preparation, **more: Any) -> Metadata:
    config, run = prepared.config, current_run()
    run.log(config.model_dump(mode="json"))
    network, evaluated = _fit(prepared, notes := list[str]())
    report = report_on(config, prepared.compose, *prepared.shown, network, evaluated, notes=notes)

    if prepared.again and (recipe := stale_recipe(config, evaluated)):
        log.info("The data has changed, so the champion's settings are trained on it too.")
        with run.retraining_champion():
            try:
                rival = prepared.again(config.changed(preset=None, **recipe))
                publish_model(rival.config, _fit(rival, [])[1], rival.examples)
            except InputError as error:
                log.warning(f"The champion's settings do not suit this data: {error}")

    published = publish_model(config, evaluated, prepared.examples)
    add_standing(report, standing(published | {"name": config.title}), is_warning=not published["champion"])
    run.log_files([report])
    if config.predictions and not published["held_back"]:
        more["predictions"] = predict(config, published)
    findings = {name: value for name, value in evaluated.metadata.items() if name != "details"}
    return run.result(config, report, prepared.data, published | findings | {"notes": notes} | more)


def _fit(prepared: Preparation, notes: list[str]) -> tuple[Output | None, Output]:
    network = train_network(prepared.config, prepared.encoded, notes)
    return network, evaluate_models(prepared.config, prepared.examples, prepared.baseline, network)
