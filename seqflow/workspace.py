"""Where a workspace keeps its things."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seqflow.errors import InputError


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, folder: str | Path | None = None) -> Self:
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
    def checkpoints(self) -> Path:
        return self.root / "artifacts" / "checkpoints"

    @property
    def reports(self) -> Path:
        return self.root / "artifacts" / "reports"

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
        return [self.downloads, self.stages, self.checkpoints, self.reports, self.mlflow, self.prefect]
