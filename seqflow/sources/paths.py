"""The files that a path, a folder or a glob names."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from seqflow.base.errors import InputError, did_you_mean
from seqflow.base.settings import without_secrets
from seqflow.sources.catalogue import CATALOGUE
from seqflow.sources.text import is_clutter, natural_order


def local_files(source: str, left_out: Sequence[Path] = ()) -> list[Path]:
    if "\n" in source or "\0" in source:
        raise InputError(f"{source!r:.40} is a text and not a path. In Python, pass texts in a list.")
    path = Path(os.path.expanduser(source))
    if path.is_file():
        return [path.resolve()]
    if path.is_dir():
        found = [file for file in path.rglob("*") if not is_clutter(file.relative_to(path).parts)]
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]
        found = [file for file in found if file.name.startswith(".") or not is_clutter((file.name,))]
    own = [folder for folder in left_out if not path.resolve().is_relative_to(folder)]
    files = [file.resolve() for file in sorted(found, key=natural_order) if file.is_file()]
    files = [file for file in files if not any(file.is_relative_to(folder) for folder in own)]
    if files:
        return files
    if path.is_dir():
        raise InputError(f"The folder {source} is empty. Put the data in it, or name another.")
    neighbours = [str(other) for other in path.parent.glob("*")] if path.parent.is_dir() else []
    source = without_secrets(source)
    raise InputError(
        f"There is no file, folder or data set {source}.{did_you_mean(source, [*CATALOGUE, *neighbours])}\n"
        "Check the path, or see the names that `seqflow datasets` lists."
    )
