"""The jobs by name, and the folders that their models are kept in."""

import importlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar, cast

import torch
from safetensors import SafetensorError

from seqflow import __version__
from seqflow.base.errors import InputError
from seqflow.base.files import read_json, write_json
from seqflow.base.memory import keep_freed_memory
from seqflow.core.inputs import Job, Model


class _Jobs(Mapping[str, Job]):
    """Each is imported when it is first needed, so that one job never waits for another's libraries."""

    classes: ClassVar[dict[str, str]] = {
        "lm": "LanguageModelJob",
        "classifier": "ClassifierJob",
        "forecaster": "ForecasterJob",
        "translator": "TranslatorJob",
    }

    def __getitem__(self, name: str) -> Job:
        own = self.classes[name]
        return cast(Job, getattr(importlib.import_module(f"seqflow.jobs.{name}.job"), own)())

    def __iter__(self) -> Iterator[str]:
        return iter(self.classes)

    def __len__(self) -> int:
        return len(self.classes)


JOBS = _Jobs()

FORMAT = 1
"""Raised whenever a change means that an earlier release could misread a model folder."""
MANIFEST = "seqflow.json"
INSIDE_MLFLOW_MODEL = Path("data", "model")


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir()
    write_json(folder / MANIFEST, {"format": FORMAT, "job": model.job, "made_by": f"seqflow {__version__}"})
    model.save(folder)


def job_of(folder: Path) -> Job:
    return JOBS[read_json(folder / MANIFEST)["job"]]


def load_model(folder: Path, device: torch.device) -> Model:
    """Open a model's own folder, or the MLflow model that holds it."""
    keep_freed_memory()
    own = folder / INSIDE_MLFLOW_MODEL if (folder / "MLmodel").is_file() else folder
    if not (own / MANIFEST).is_file():
        raise InputError(f"{folder} holds no seqflow model. Name a folder that `seqflow export` wrote.")
    try:
        manifest = read_json(own / MANIFEST)
        if manifest["format"] <= FORMAT and manifest["job"] in JOBS:
            return JOBS[manifest["job"]].load(own, device)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy or export it again.") from error
    raise InputError(
        f'The model in {folder} is from {manifest.get("made_by")}: job "{manifest["job"]}", '
        f"format {manifest['format']}.\n"
        f"This is seqflow {__version__}, which reads up to format {FORMAT}. Upgrade it to open that model."
    )
