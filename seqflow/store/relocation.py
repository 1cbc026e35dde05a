"""Keeping MLflow's files in reach after a workspace is moved or copied.

Its store names files by absolute path. The tables are left as they are: each such path is read as one inside
the workspace whose store is open.
"""

from pathlib import Path
from urllib.parse import quote, unquote

from mlflow.store.artifact.artifact_repository_registry import _artifact_repository_registry
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

_STORE, _FILES = "/artifacts/mlflow/mlflow.db", "/artifacts/mlflow/files"


def store_uri(store: Path) -> str:
    return f"sqlite:///{quote(store.as_posix(), safe='/: ')}"


def follow_moves(default_store: str | None = None) -> None:
    """`default_store` is for a server, which does not tell a repository which store it is of."""

    def repository(
        uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> LocalArtifactRepository:
        store, (_, is_ours, inside) = tracking_uri or default_store or "", uri.rpartition(_FILES)
        if is_ours and store.startswith("sqlite:///") and store.endswith(_STORE):
            uri = Path(unquote(store.removeprefix("sqlite:///"))).absolute().with_name("files").as_uri() + inside
        return LocalArtifactRepository(uri, tracking_uri, registry_uri)

    _artifact_repository_registry.register("file", repository)
