"""What the four training flows do once each has prepared its data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seqflow.errors import InputError
from seqflow.progress import log
from seqflow.report.page import add_standing
from seqflow.report.wording import standing
from seqflow.settings import TrainConfig
from seqflow.tasks.evaluate import evaluate_models
from seqflow.tasks.predict import predict
from seqflow.tasks.publish import publish_model, stale_recipe
from seqflow.tasks.report import Composer, report_on
from seqflow.tasks.stage import Facts, Output
from seqflow.tasks.tracking import current_run
from seqflow.tasks.train import train_network


@dataclass
class Material:
    config: TrainConfig
    """With what follows from the data filled in."""
    examples: Output
    encoded: Output
    baseline: Output
    compose: Composer
    shown: list[Output]
    """The stages that the report tells of."""
    data: Facts
    again: Callable[[Any], "Material"] | None = None
    """For a job that must not go stale: prepares the same data for the champion's settings."""


def train_and_publish(material: Material, **more: Any) -> Facts:
    config, run = material.config, current_run()
    run.log(config.model_dump(mode="json"))
    network, evaluated = _fit(material, notes := list[str]())
    report = report_on(config, material.compose, *material.shown, network, evaluated, notes=notes)

    if material.again and (recipe := stale_recipe(config, evaluated)):
        log.info("The data has changed, so the champion's settings are trained on it too.")
        with run.aside():
            try:
                rival = material.again(config.changed(preset=None, **recipe))
                publish_model(rival.config, _fit(rival, [])[1], rival.examples)
            except InputError as error:
                log.warning(f"The champion's settings do not suit this data: {error}")

    published = publish_model(config, evaluated, material.examples)
    add_standing(report, standing(published | {"name": config.title}), is_warning=not published["champion"])
    run.log_files([report])
    if config.predictions and not published["held_back"]:
        more["predictions"] = predict(config, published)
    findings = {name: value for name, value in evaluated.facts.items() if name != "details"}
    return run.result(config, report, material.data, published | findings | {"notes": notes} | more)


def _fit(material: Material, notes: list[str]) -> tuple[Output | None, Output]:
    network = train_network(material.config, material.encoded, notes)
    return network, evaluate_models(material.config, material.examples, material.baseline, network)
