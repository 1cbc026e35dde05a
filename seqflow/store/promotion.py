"""Whether a new version becomes the champion."""

from datetime import datetime
from itertools import takewhile

from mlflow.entities.model_registry import ModelVersion

from seqflow.base.errors import InputError
from seqflow.core.contest import Decision, no_comparison
from seqflow.core.model import Model, PreparedData
from seqflow.store.models import load_model
from seqflow.store.registry import Registry
from seqflow.store.versions import is_pinned, record_of


def incompatibility(challenger: Model, champion: Model, metric: str) -> str | None:
    is_alike = challenger.job == champion.job
    return challenger.incompatibility(champion, metric) if is_alike else "the champion does another job"


def decide(
    registry: Registry,
    champion: ModelVersion,
    challenger: Model,
    data: PreparedData,
    digest: str,
    metric: str,
    device: str,
) -> Decision:
    """`digest` is of the files that `data` came from. If they have changed, they are checked before any score is."""
    try:
        holder, record = load_model(registry.folder_of(champion), device), record_of(registry, champion)
    except InputError as error:
        return no_comparison(f"the champion does not open ({str(error).rstrip('.')})")
    if why := incompatibility(challenger, holder, metric):
        return no_comparison(why)
    concerns = (
        challenger.data_concerns(holder, data, record["scores"]["model"] or {}) if record["data"] != digest else ()
    )
    if reason := "; ".join(concerns):
        return Decision(False, reason, needs_a_person=True, held_back=True)
    return challenger.contest(holder, data.held_out("valid"), metric)


def with_remedy(
    registry: Registry, decision: Decision, version: ModelVersion, champion: ModelVersion, earlier: list[ModelVersion]
) -> Decision:
    """Every run that a pin or a doubt keeps out says so, and how to let it in. `earlier` is newest first."""
    command, reason = f"seqflow promote {version.name}", decision.reason
    if decision.held_back and (held := list(takewhile(lambda one: "held_back" in one.tags, earlier))):
        since = datetime.fromtimestamp(held[-1].creation_timestamp / 1000)
        reason += f". Every version has been held back since version {held[-1].version}, of {since:%Y-%m-%d}"
    if decision.needs_a_person:
        condition = "If the data is right" if decision.held_back else "If that is intended"
        return decision._replace(
            reason=f"{reason}. {condition}, accept it with `{command} {version.version} --release`"
        )
    if is_pinned(registry, champion):
        return Decision(False, f"version {champion.version} is pinned until `{command} --release`", needs_a_person=True)
    return decision
