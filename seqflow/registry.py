"""A workspace's MLflow store, and finding models in it."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from seqflow.errors import InputError, did_you_mean
from seqflow.files import atomic, value_digest
from seqflow.lease import leased
from seqflow.relocation import follow_moves, store_uri
from seqflow.settings import MODEL_NAME
from seqflow.workspace import Workspace

CHAMPION = "champion"
PAGE_SIZE = 1000


def every(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    """All the pages of one of MLflow's searches."""
    found = list(page := search(*arguments, max_results=PAGE_SIZE))
    while page.token:
        found += (page := search(*arguments, max_results=PAGE_SIZE, page_token=page.token))
    return found


class Registry:
    """`MLFLOW_TRACKING_URI` if it is set, and otherwise SQLite in the workspace."""

    def __init__(self, workspace: Workspace) -> None:
        logging.getLogger("mlflow").setLevel(logging.WARNING)
        self.folder = workspace.mlflow
        self.folder.mkdir(parents=True, exist_ok=True)
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or store_uri(workspace.store)
        self.is_own, self.downloads = self.uri == store_uri(workspace.store), workspace.downloads
        follow_moves()
        # Two processes that create the same store at once crash in its migrations.
        with FileLock(self.folder / "store.lock"):
            try:
                self.client = MlflowClient(self.uri, self.uri)
            except MlflowException:
                if "MLFLOW_TRACKING_URI" not in os.environ:
                    raise
                raise InputError(
                    "MLflow cannot use the store that MLFLOW_TRACKING_URI names.\n"
                    "Set it to a server's address or a database, or unset it to use the workspace's own."
                ) from None

    def experiment(self, name: str) -> str:
        with FileLock(self.folder / "store.lock"):
            if found := self.client.get_experiment_by_name(name):
                if found.lifecycle_stage == "deleted":
                    self.client.restore_experiment(found.experiment_id)
                return str(found.experiment_id)
            # A server chooses where its files go. A bare database would use the current folder.
            location = (self.folder / "files").as_uri() if self.uri.startswith("sqlite:") else None
            return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})

    def versions(self, name: str) -> list[ModelVersion]:
        return every(self.client.search_model_versions, f"name = '{name}'")

    def names(self) -> list[str]:
        return [found.name for found in every(self.client.search_registered_models) if MODEL_NAME.fullmatch(found.name)]

    @contextmanager
    def publishing(self, name: str = "") -> Iterator[None]:
        """Inside this, no other run on any machine publishes or promotes under `name`."""
        note, holder = self.folder / f"publish-{value_digest(name)[:16]}.holder", uuid.uuid4().hex
        # The file lock is free once a run in this workspace has died, so its lease need not be waited out.
        with FileLock(note.with_suffix(".lock")):
            before = note.read_text(encoding="utf-8") if note.exists() else ""
            note.write_text(holder, encoding="utf-8")
            with leased(self.client, f"{name} (publishing)", holder, known_dead=before):
                yield

    def champion(self, name: str) -> ModelVersion | None:
        try:
            number = self.client.get_registered_model(name).aliases.get(CHAMPION)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return self.client.get_model_version(name, number) if number else None

    def require_versions(self, name: str) -> list[ModelVersion]:
        """Oldest first."""
        if versions := self.versions(name) if MODEL_NAME.fullmatch(name) else []:
            return sorted(versions, key=lambda found: int(found.version))
        known = f"The models here are: {', '.join(names)}." if (names := self.names()) else "There are no models here."
        raise InputError(
            f'There is no model or model folder "{name}".{did_you_mean(name, names)}\n'
            f"{known} Train one, or name another workspace with --workspace."
        )

    def find(self, model: str) -> ModelVersion:
        """model: a name, for its champion, or name:3."""
        name, _, number = model.partition(":")
        versions = {str(found.version): found for found in self.require_versions(name)}
        if found := self.champion(name) if number in ("", CHAMPION) else versions.get(number):
            return found
        numbers = list(versions)
        raise InputError(
            f'"{name}" has no {f"version {number}" if number else CHAMPION}. Its versions are {", ".join(numbers)}.\n'
            f"Name one, as in {name}:{numbers[-1]}"
        )

    def folder_of(self, version: ModelVersion) -> Path:
        """The version's MLflow model on this machine. It is downloaded, once, if the store is elsewhere."""
        uri = self.client.get_model_version_download_uri(version.name, version.version)
        files = get_artifact_repository(uri, self.uri, self.uri)
        if isinstance(files, LocalArtifactRepository):
            return Path(files.artifact_dir)
        folder = self.downloads / "models" / value_digest([uri, version.creation_timestamp])[:16]
        with FileLock(self.folder / "download.lock"):
            if not folder.is_dir():
                with atomic(folder) as draft:
                    draft.mkdir()
                    files.download_artifacts("", str(draft))
        return folder
