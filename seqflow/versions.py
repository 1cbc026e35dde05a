"""Comparing a model's versions, and choosing its champion by hand."""

import json
from datetime import datetime
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from seqflow.registry import CHAMPION, Registry
from seqflow.scores import MEMBERS

_NOT_COMPARED = ("name", "predictions", "predict_file", "cluster")


def compare(registry: Registry, name: str | None) -> list[dict[str, Any]]:
    """Every version of `name`, oldest first; or with no name, each model's champion."""
    if name is None:
        champions = (registry.champion(model) for model in registry.names())
        return [_described(registry, version, version) for version in champions if version]
    champion = registry.champion(name) if (versions := registry.require_versions(name)) else None
    described = [_described(registry, version, champion) for version in versions]
    for before, after in zip([None, *described], described, strict=False):
        after["changes"] = _changes(before, after) if before else {}
    return described


def _described(registry: Registry, version: ModelVersion, champion: ModelVersion | None) -> dict[str, Any]:
    if "record" in version.tags:
        record = json.loads(version.tags["record"])
    else:  # then its run says as much
        data = registry.client.get_run(version.run_id).data if version.run_id else None
        metrics, settings = (data.metrics, data.params) if data else ({}, {})
        scores = {
            member: {key.removeprefix(f"{member}_"): value for key, value in metrics.items() if key.startswith(member)}
            or None
            for member in MEMBERS
        }
        record = {"scores": scores, "settings": settings, "data": None}
    return {
        "name": version.name,
        "version": int(version.version),
        "champion": champion is not None and champion.version == version.version,
        "created": datetime.fromtimestamp(version.creation_timestamp / 1000).astimezone().isoformat(timespec="seconds"),
        "metric": record["settings"].get("metric"),
        "promotion": version.tags.get("promotion", ""),
        "run_id": version.tags.get("run_id", version.run_id),
        **record,
    }


def _changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, list[Any]]:
    old, new = before["settings"], after["settings"]
    names = [name for name in old | new if name not in _NOT_COMPARED and str(old.get(name)) != str(new.get(name))]
    changes = {name: [old.get(name), new.get(name)] for name in names}
    if before["data"] and after["data"] and before["data"] != after["data"]:
        changes["the data's content"] = [before["data"][:8], after["data"][:8]]
    return changes


def promote(registry: Registry, name: str, number: int | str) -> dict[str, Any]:
    with registry.publishing():
        version, before = registry.find(f"{name}:{number}"), registry.champion(name)
        previous = int(before.version) if before else None
        if previous != int(version.version):
            note = (
                f"Promoted by hand on {datetime.now():%Y-%m-%d}{f', in place of version {previous}' * bool(previous)}."
            )
            reasons = f"{version.tags.get('promotion', '')} {note}"
            registry.client.set_registered_model_alias(name, CHAMPION, version.version)
            registry.client.set_model_version_tag(name, version.version, "promotion", reasons.strip()[-4000:])
    return {"name": name, "version": int(version.version), "previous": previous}
