"""The publish stage, for every job: register the model, and move the champion alias if it has earned it."""

from contextlib import suppress

import torch
from filelock import FileLock
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from seqflow.devices import choose_device
from seqflow.errors import InputError
from seqflow.files import folder_digest
from seqflow.jobs import JOBS, load_model
from seqflow.promotion import Decision, contest, outdated_recipe
from seqflow.registry import CHAMPION, Registry
from seqflow.settings import TrainConfig
from seqflow.tasks.stage import Facts, Output, stage_task, visiting
from seqflow.tasks.tracking import current_run


def publish_model(config: TrainConfig, evaluated: Output, examples: Output) -> Facts:
    """A contest with the champion is an evaluation, so it runs on that stage's device."""
    device = choose_device(config.device_for("evaluate"))
    return publish(config.title, evaluated, examples, config.metric, str(device))


def stale_recipe(config: TrainConfig, evaluated: Output) -> Facts | None:
    """The champion's settings, if it is of a job that goes stale and they have yet to meet this run's data."""
    registry, cpu = current_run().registry, torch.device("cpu")
    champion, digest = registry.champion(config.title), folder_digest(evaluated.model)
    if not champion or any(found.tags.get("digest") == digest for found in registry.versions(config.title)):
        return None
    with suppress(InputError):  # a champion that does not open is reported by the contest
        return outdated_recipe(
            load_model(evaluated.model, cpu), load_model(registry.folder_of(champion), cpu), config.metric
        )
    return None


@stage_task
def publish(name: str, evaluated: Output, examples: Output, metric: str, device: str) -> Facts:
    registry, digest = current_run().registry, folder_digest(evaluated.model)
    with visiting("publish", device) as visit, FileLock(registry.folder / "publish.lock"):
        champion = registry.champion(name)
        version = next((found for found in registry.versions(name) if found.tags.get("digest") == digest), None)
        visit.cached = version is not None
        if version:
            # It has had its contest. Holding another would undo a rollback that someone made on purpose.
            decision = Decision(champion is None, "this very model was registered already")
        else:
            decision = _decide(registry, champion, evaluated, examples, metric, torch.device(device))
        visit.run.log({"name": name, "metric": metric}, tags={"promotion": decision.reason})
        version = version or _register(registry, name, evaluated, {"digest": digest}, decision)
        if decision.promote:
            registry.client.set_registered_model_alias(name, CHAMPION, version.version)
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
    return registry.client.create_model_version(
        name,
        # Given models:/ID instead, the SQL store would look it up in MLflow's global default store.
        registry.client.get_logged_model(str(evaluated.model_id)).artifact_location,
        current_run().id,
        tags | {"promotion": outcome},
        description=f"{evaluated.facts['verdict']} {outcome}",
        model_id=evaluated.model_id,
    )
