"""Where a workspace keeps its things."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from seqflow.base.errors import InputError
from seqflow.base.files import read_json

if TYPE_CHECKING:
    from filelock import BaseFileLock

Folder = str | Path | None


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, folder: Folder = None) -> Self:
        """The named folder, or else `SEQFLOW_WORKSPACE`, or else the current folder."""
        root = Path(folder or os.environ.get("SEQFLOW_WORKSPACE") or ".").expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"The workspace {root} is a file. Name a folder with --workspace.")
        return cls(root)

    @property
    def downloads(self) -> Path:
        return self.root / "data" / "downloads"

    @property
    def stages(self) -> Path:
        return self.root / "data" / "stages"

    @property
    def locks(self) -> Path:
        return self.stages / ".locks"

    @property
    def embeddings(self) -> Path:
        return self.root / "data" / "embeddings"

    @property
    def pretrained(self) -> Path:
        return self.root / "artifacts" / "pretrained"

    @property
    def checkpoints(self) -> Path:
        return self.root / "artifacts" / "checkpoints"

    @property
    def reports(self) -> Path:
        return self.root / "artifacts" / "reports"

    @property
    def outputs(self) -> Path:
        return self.root / "artifacts" / "outputs"

    @property
    def mlflow(self) -> Path:
        return self.root / "artifacts" / "mlflow"

    @property
    def store(self) -> Path:
        return self.mlflow / "mlflow.db"

    @property
    def prefect(self) -> Path:
        return self.root / "artifacts" / "prefect"

    @property
    def own_folders(self) -> list[Path]:
        """What seqflow writes, and so must never read as part of a user's folder of data."""
        data, models = [self.downloads, self.stages, self.embeddings], [self.pretrained, self.checkpoints, self.mlflow]
        return [*data, *models, self.reports, self.outputs, self.prefect]

    def require_models(self, preface: str = "") -> None:
        if not self.store.exists() and not os.environ.get("MLFLOW_TRACKING_URI"):
            raise InputError(
                f"{preface}The workspace {self.root} has no models.\nTrain one, or name another workspace "
                "with --workspace."
            )

    @property
    def runs(self) -> Path:
        """Each live run has a marker here, named by its Prefect id, and holds a lock of the same name."""
        return self.mlflow / "runs"

    def live_runs(self) -> set[str]:
        return {path.stem for path in self.runs.glob("*.run") if _is_held(path.with_suffix(".lock"))}

    def gate(self) -> "BaseFileLock":
        """No run starts while this is held."""
        from filelock import FileLock

        self.runs.mkdir(parents=True, exist_ok=True)
        return FileLock(self.mlflow / "gate.lock")

    @property
    def servers_file(self) -> Path:
        return self.prefect / "servers.json"

    def running_servers(self) -> dict[str, str]:
        """The addresses of `seqflow ui`'s servers. A copy of the workspace has the file, but not the lock."""
        return (
            read_json(self.servers_file)
            if self.servers_file.exists() and _is_held(self.servers_file.with_suffix(".lock"))
            else {}
        )


def _is_held(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, timeout=0.02, poll_interval=0.005):  # someone else may only be looking, too
            return False
    except Timeout:
        return True
