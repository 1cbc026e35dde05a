"""Finding MLflow's artifacts after a workspace is moved or copied.

The store holds absolute paths. They are mapped into the open workspace when read; the tables are not changed.
"""

from pathlib import Path
from urllib.parse import quote, unquote

from mlflow.store.artifact.artifact_repository_registry import _artifact_repository_registry
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

_STORE, _FILES = "/artifacts/mlflow/mlflow.db", "/artifacts/mlflow/files"


def store_uri(store: Path) -> str:
    return f"sqlite:///{quote(store.as_posix(), safe='/: ')}"


def follow_moves(default_store: str | None = None) -> None:
    """`default_store` is for a server, which passes no tracking URI to its artifact repositories."""

    def repository(
        uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> LocalArtifactRepository:
        store, (_, in_workspace, relative) = tracking_uri or default_store or "", uri.rpartition(_FILES)
        if in_workspace and store.startswith("sqlite:///") and store.endswith(_STORE):
            uri = Path(unquote(store.removeprefix("sqlite:///"))).absolute().with_name("files").as_uri() + relative
        return LocalArtifactRepository(uri, tracking_uri, registry_uri)

    # The public way, an entry point, would replace "file" for every MLflow user in the environment.
    _artifact_repository_registry.register("file", repository)
