"""Which files `predict` has written, so that it replaces no others."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from seqflow.base.files import atomic, file_digest, read_json, value_digest, write_json
from seqflow.base.progress import log
from seqflow.base.workspace import Workspace


@dataclass
class OutputRecord:
    path: Path
    workspace: Workspace

    @property
    def _file(self) -> Path:
        path, root = self.path.resolve(), self.workspace.root
        # What is inside a workspace moves with it.
        name = os.path.relpath(path, root) if path.is_relative_to(root) else str(path)
        return self.workspace.outputs / f"{value_digest(name)[:16]}.json"

    def _recorded(self, key: str) -> object:
        return read_json(self._file).get(key) if self._file.exists() else None

    def is_replaceable(self) -> bool:
        """Whether it holds nothing, or only what was written."""
        is_empty = not (self.path.exists() and self.path.stat().st_size)
        return is_empty or file_digest(self.path) == self._recorded("sha256")

    def belongs_to_job(self) -> bool:
        return bool(self._recorded("job"))

    def save(self, by_job: bool = False) -> None:
        record = {"sha256": file_digest(self.path), "job": by_job or self.belongs_to_job()}
        with suppress(OSError), atomic(self._file) as draft:  # a workspace may be read-only
            write_json(draft, record)

    def keep_copy(self) -> None:
        copy = self.workspace.outputs / f"{self.path.stem}-{file_digest(self.path)[:8]}{self.path.suffix}"
        with atomic(copy) as draft:
            shutil.copy(self.path, draft)
        log.warning(f"{self.path} may have been edited since it was written. It is replaced, and kept as {copy}")
