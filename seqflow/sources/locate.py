"""From what the user typed as DATA to files on this machine."""

import glob
import re
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from seqflow.errors import InputError, did_you_mean
from seqflow.files import atomic, value_digest
from seqflow.settings import is_url
from seqflow.sources.catalogue import CATALOGUE, DataSet
from seqflow.sources.download import download, fetch, in_local_mirror
from seqflow.workspace import Workspace

Files = dict[str, list[Path]]
"""The files of each split."""

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}


def is_clutter(parts: tuple[str, ...]) -> bool:
    """Whether a path inside a folder or an archive is hidden, or one that a desktop leaves behind."""
    return any(part.startswith((".", "~$")) or part.lower() in _CLUTTER for part in parts)


def natural_order(name: object) -> list[str | int]:
    """A sort key that puts chapter 2 before chapter 10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", str(name)))]


def catalogued(source: str) -> DataSet | None:
    """The data set of that name, unless the user has a file of that name."""
    return None if source not in CATALOGUE or Path(source).is_file() else CATALOGUE[source]


def at_hand(source: str) -> bool:
    """Whether its files can be had without the network."""
    data_set = catalogued(source)
    return all(map(in_local_mirror, data_set.files.values())) if data_set else not is_url(source)


def locate(sources: dict[str, str], workspace: Workspace, official_splits: bool = False) -> Files:
    """Find or fetch each split's files. Those that are named win over official ones."""
    wanted = dict(sources)
    if official_splits and (data_set := catalogued(sources["train"])):
        wanted = dict.fromkeys(data_set.files, data_set.name) | sources
    files = {split: _files_of(source, split, workspace) for split, source in wanted.items()}
    # A folder or a glob may well hold the held-out files too, and they must not be trained on.
    held_out = {path for split in files if split != "train" for path in files[split]}
    if "train" in files:
        files["train"] = [path for path in files["train"] if path not in held_out]
        if not files["train"]:
            raise InputError("--valid or --test names the training data itself. Give it other data, or none.")
    return files


def _files_of(source: str, split: str, workspace: Workspace) -> list[Path]:
    if data_set := catalogued(source):
        if data_set.make:
            return [keep_text(data_set.make(), data_set.name, workspace)]
        return [fetch(data_set.files.get(split, data_set.files["train"]), workspace.downloads)]
    if is_url(source):
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(urlsplit(source).path).name).lstrip(".")[-60:]
        target = workspace.downloads / value_digest(source)[:12] / (name or "download")
        download(source, target)
        return [target]
    return _local_files(source, workspace)


def _local_files(source: str, workspace: Workspace) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_file():
        return [path.resolve()]
    if path.is_dir():
        found = [file for file in path.rglob("*") if not is_clutter(file.relative_to(path).parts)]
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]
    own = [folder for folder in workspace.own_folders if not path.resolve().is_relative_to(folder)]
    files = [file.resolve() for file in sorted(found, key=natural_order) if file.is_file()]
    files = [file for file in files if not any(file.is_relative_to(folder) for folder in own)]
    if files:
        return files
    if path.is_dir():
        raise InputError(f"The folder {source} is empty. Put the data in it, or name another.")
    neighbours = [str(other) for other in path.parent.glob("*")] if path.parent.is_dir() else []
    raise InputError(
        f"There is no file, folder or data set {source}.{did_you_mean(source, [*CATALOGUE, *neighbours])}\n"
        "Check the path, or see the names that `seqflow datasets` lists."
    )


def keep_text(text: str, name: str, workspace: Workspace) -> Path:
    """Store text that has no file of its own, so that stages can pass its path."""
    target = workspace.downloads / value_digest(text)[:12] / f"{name}.txt"
    with atomic(target) as draft:
        draft.write_bytes(text.encode())
    return target
