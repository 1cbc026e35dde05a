"""From what the user typed as MODEL to a folder."""

import os
from pathlib import Path

from seqflow.workspace import Folder, Workspace


def model_folder(model: str | Path, workspace: Folder) -> Path:
    folder = Path(os.path.expanduser(model))
    if any(map(os.path.isfile, (folder / "MLmodel", folder / "seqflow.json"))):
        return folder
    (place := Workspace.at(workspace)).require_models(f'There is no model folder "{model!s:.80}". ')
    from seqflow.registry import Registry

    registry = Registry(place)
    return registry.folder_of(registry.find(str(model)))
