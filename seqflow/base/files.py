"""Files that appear whole or not at all, and digests of their content."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft path beside `path`, and rename the file or folder made there on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


@contextmanager
def overwriting(path: Path) -> Iterator[Path]:
    """`atomic` for a user's file: a link to it stays a link, and it keeps its mode and group."""
    with atomic(path := path.resolve()) as draft:
        if exists := path.exists():
            draft.touch(0o600)
        yield draft
        if exists:
            with suppress(OSError, AttributeError):  # not ours to give, or Windows
                os.chown(draft, -1, path.stat().st_gid)
            shutil.copymode(path, draft)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(value: Any) -> str:
    """The digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def folder_digest(folder: Path, pattern: str = "**/*") -> str:
    files = (path for path in folder.glob(pattern) if path.is_file())
    return value_digest({path.relative_to(folder).as_posix(): file_digest(path) for path in files})


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
