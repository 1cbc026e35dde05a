"""The publish stage, for every job: register the model, and move the champion alias if it has earned it."""

import json
from contextlib import suppress

import torch
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from seqflow.devices import choose_device
from seqflow.errors import InputError
from seqflow.jobs import JOBS, load_model
from seqflow.promotion import Decision, contest, outdated_recipe
from seqflow.registry import CHAMPION, Registry
from seqflow.settings import TrainConfig, is_url
from seqflow.tasks.stage import Facts, Output, stage_task, visiting
from seqflow.tasks.tracking import current_run

_UNCROWNED = "awaits_alias"
"""On a winner until the alias has moved. If its run is killed in between, the next holds the contest again."""
_LONGEST_TAG = 5000


def publish_model(config: TrainConfig, evaluated: Output, examples: Output) -> Facts:
    """A contest with the champion is an evaluation, so it runs on that stage's device."""
    device = choose_device(config.device_for("evaluate"))
    settings = {name: value for name, value in config.model_dump(mode="json").items() if value is not None}
    record = {"scores": evaluated.facts["scores"], "settings": settings, "data": current_run().data_digest}
    return publish(config.title, evaluated, examples, config.metric, str(device), record)


def stale_recipe(config: TrainConfig, evaluated: Output) -> Facts | None:
    """The champion's settings, if it is of a job that goes stale and they have yet to meet this run's data."""
    registry, cpu = current_run().registry, torch.device("cpu")
    champion, digest = registry.champion(config.title), evaluated.weights
    if not champion or any(found.tags.get("digest") == digest for found in registry.versions(config.title)):
        return None
    with suppress(InputError):  # a champion that does not open is reported by the contest
        return outdated_recipe(
            load_model(evaluated.model, cpu), load_model(registry.folder_of(champion), cpu), config.metric
        )
    return None


@stage_task
def publish(name: str, evaluated: Output, examples: Output, metric: str, device: str, record: Facts) -> Facts:
    registry, digest = current_run().registry, evaluated.weights
    with visiting("publish", device) as visit, registry.publishing():
        champion = registry.champion(name)
        version = next((found for found in registry.versions(name) if found.tags.get("digest") == digest), None)
        visit.cached = version is not None
        if version and _UNCROWNED not in version.tags:
            # It has had its contest. Holding another would undo a rollback that someone made on purpose.
            decision = Decision(champion is None, "this very model was registered already")
        else:
            decision = _decide(registry, champion, evaluated, examples, metric, torch.device(device))
        visit.run.log({"name": name, "metric": metric}, tags={"promotion": decision.reason})
        tags = {"digest": digest} | ({_UNCROWNED: "yes"} if decision.promote else {})
        if len(text := json.dumps(record)) < _LONGEST_TAG:
            tags["record"] = text
        version = version or _register(registry, name, evaluated, tags, decision)
        if decision.promote:
            registry.client.set_registered_model_alias(name, CHAMPION, version.version)
        if _UNCROWNED in version.tags:
            registry.client.delete_model_version_tag(name, version.version, _UNCROWNED)
        is_champion = decision.promote or (champion is not None and champion.version == version.version)
        facts = {"version": int(version.version), "champion": is_champion, "promotion": decision.reason}
        visit.run.log(facts=facts)
    return visit.returning(facts)


def _decide(
    registry: Registry,
    champion: ModelVersion | None,
    evaluated: Output,
    examples: Output,
    metric: str,
    device: torch.device,
) -> Decision:
    if champion is None:
        return Decision(True, "there was no champion before it")
    try:
        holder = load_model(registry.folder_of(champion), device)
    except InputError as error:
        return Decision(False, f"the champion does not open, so no comparison exists: {str(error).rstrip('.')}")
    challenger = load_model(evaluated.model, device)
    return contest(challenger, holder, JOBS[challenger.job].held_out(examples.folder, "valid"), metric)


def _register(
    registry: Registry, name: str, evaluated: Output, tags: dict[str, str], decision: Decision
) -> ModelVersion:
    try:
        registry.client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    outcome = f"{'Promoted' if decision.promote else 'Not promoted'}: {decision.reason}."
    logged, run_id = registry.client.get_logged_model(str(evaluated.model_id)), current_run().id
    return registry.client.create_model_version(
        name,
        # Given models:/ID instead, an SQL store would look it up in MLflow's global default store.
        f"models:/{logged.model_id}" if is_url(registry.uri) else logged.artifact_location,
        # A server takes only the run that logged the model, which is a stage's.
        logged.source_run_id if is_url(registry.uri) else run_id,
        tags | {"promotion": outcome, "run_id": run_id},
        description=f"{evaluated.facts['verdict']} {outcome}",
        model_id=evaluated.model_id,
    )
