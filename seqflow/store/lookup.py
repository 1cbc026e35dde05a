"""From what the user typed as MODEL to a folder."""

import os
import time
from contextlib import suppress
from pathlib import Path

from seqflow.base.files import atomic, read_json, write_json
from seqflow.base.workspace import Folder, Workspace

_CLOCK_TICK_SECONDS = 0.02


def model_folder(model: str | Path, workspace: Folder) -> Path:
    """MLflow takes two seconds to open, so its answers are remembered for as long as its store is unchanged."""
    folder = Path(os.path.expanduser(model))
    if any(map(os.path.isfile, (folder / "MLmodel", folder / "seqflow.json"))):
        return folder
    (place := Workspace.at(workspace)).require_models(f'There is no model folder "{model!s:.80}". ')
    memo, state, known = place.mlflow / "lookups.json", _state(place), {}
    with suppress(OSError, ValueError):
        known = read_json(memo).get(state, {})
    if str(model) not in known:
        from seqflow.store.registry import Registry

        registry = Registry(place)
        known[str(model)] = str(registry.folder_of(registry.find(str(model))))
        if state:
            with suppress(OSError), atomic(memo) as draft:
                write_json(draft, {state: known})
    return Path(known[str(model)])


def _state(place: Workspace) -> str | None:
    """None where a change could go unseen."""
    if os.environ.get("MLFLOW_TRACKING_URI") or place.store.with_suffix(".db-wal").exists():
        return None
    stat = place.store.stat()
    if time.time() - stat.st_mtime < _CLOCK_TICK_SECONDS:  # a second write could get the same time
        return None
    return f"{place.root} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_size}"
