"""Deleting cached stages and checkpoints that are no longer needed."""

import shutil
from pathlib import Path, PureWindowsPath
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.workspace import Workspace
from seqflow.store.registry import Registry, every


def prune(workspace: Workspace, remove: bool) -> dict[str, Any]:
    """Keeps the stages of each champion's run and each name's last finished run, so that reruns stay cached."""
    if not workspace.stages.is_dir():
        return {"removed": remove, "bytes": 0, "paths": []}
    registry = Registry(workspace)
    with workspace.gate():
        if workspace.live_runs():
            raise InputError("A run is going on in this workspace. Prune after it has finished.")
        needed = _needed(registry)
        partial = [
            *workspace.downloads.rglob(".*.part"),
            *workspace.reports.glob(".*.part"),
            *workspace.pretrained.glob(".*.part"),
            *workspace.mlflow.glob("tmp*"),
        ]
        stages = [path for path in workspace.stages.iterdir() if path.name not in needed and _is_a_stage(path)]
        checkpoints = [
            path
            for path in workspace.checkpoints.glob("*")
            if _is_a_stage(path.with_suffix("")) or path.match(".*.part")
        ]
        sizes = {
            path: _size(path) for path in sorted([*stages, *checkpoints, *partial, *workspace.embeddings.glob("*")])
        }
        for path in sizes if remove else ():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    paths = [{"path": str(path), "bytes": size} for path, size in sizes.items()]
    return {"removed": remove, "bytes": sum(sizes.values()), "paths": paths}


def _is_a_stage(path: Path) -> bool:
    """Files that seqflow did not create are left alone."""
    return path.match(".*.part") or (path.match("*-" + "[0-9a-f]" * 16) and not path.match("download-*"))


def _needed(registry: Registry) -> set[str]:
    client, runs = registry.client, set()
    for name in registry.names():
        if champion := registry.champion(name):
            runs.add(champion.tags.get("run_id", champion.run_id))
    experiments = registry.experiment_ids()
    for experiment in experiments:
        finished = client.search_runs([experiment], "tags.job LIKE '%' AND status = 'FINISHED'", max_results=1)
        runs |= {run.info.run_id for run in finished}
    children = [f"tags.mlflow.parentRunId = '{parent}'" for parent in runs]
    stages = (run for wanted in children for run in every(client.search_runs, experiments, wanted))
    # PureWindowsPath splits at both / and \.
    return {PureWindowsPath(run.data.tags["folder"]).name for run in stages if "folder" in run.data.tags}


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
