"""Resolving the MODEL argument to a folder."""

import os
import time
from contextlib import suppress
from pathlib import Path

from seqflow.base.files import atomic, read_json, write_json
from seqflow.base.workspace import Folder, Workspace

_CLOCK_TICK_SECONDS = 0.02


def model_folder(model: str | Path, workspace: Folder) -> Path:
    """MLflow takes two seconds to open, so lookups are cached until its store changes."""
    folder = Path(os.path.expanduser(model))
    if any(map(os.path.isfile, (folder / "MLmodel", folder / "seqflow.json"))):
        return folder
    (place := Workspace.at(workspace)).require_models(f'There is no model folder "{model!s:.80}". ')
    cache_file, state, cached = place.mlflow / "lookups.json", _store_state(place), {}
    with suppress(OSError, ValueError):
        cached = read_json(cache_file).get(state, {})
    if str(model) not in cached:
        from seqflow.store.registry import Registry

        registry = Registry(place)
        cached[str(model)] = str(registry.folder_of(registry.find(str(model))))
        if state:
            with suppress(OSError), atomic(cache_file) as temporary:
                write_json(temporary, {state: cached})
    return Path(cached[str(model)])


def _store_state(place: Workspace) -> str | None:
    """The cache key, or None if a change to the store might not alter it."""
    if os.environ.get("MLFLOW_TRACKING_URI") or place.store.with_suffix(".db-wal").exists():
        return None
    stat = place.store.stat()
    if time.time() - stat.st_mtime < _CLOCK_TICK_SECONDS:  # a second write could get the same time
        return None
    return f"{place.root} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_size}"
