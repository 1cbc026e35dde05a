"""From what the user typed as DATA to files on this machine."""

import hashlib
import re
from pathlib import Path
from typing import TypeVar

from seqflow.base.errors import InputError
from seqflow.base.files import atomic, value_digest
from seqflow.base.settings import FlowConfig, is_url, without_secrets
from seqflow.base.workspace import Workspace
from seqflow.sources.catalogue import CATALOGUE, DataSet
from seqflow.sources.download import download, fetch_split, in_local_mirror
from seqflow.sources.paths import local_files
from seqflow.sources.text import Files

TARGET = "_target"
"""After a split's name, the other side of its pairs."""

Config = TypeVar("Config", bound=FlowConfig)


def catalogued(source: str) -> DataSet | None:
    """The data set of that name, unless the user has a file of that name."""
    return None if source not in CATALOGUE or Path(source).is_file() else CATALOGUE[source]


def with_known_columns(config: Config) -> Config:
    """A name from the catalogue brings its columns, unless others were named."""
    data_set = catalogued(config.data)
    known = data_set.columns if data_set else {}
    return config.changed(**{name: known[name] for name in known if not getattr(config, name, True)})


def at_hand(source: str) -> bool:
    """Whether its files can be had without the network."""
    data_set = catalogued(source)
    return all(map(in_local_mirror, data_set.files.values())) if data_set else not is_url(source)


def locate(sources: dict[str, str], workspace: Workspace, official_splits: bool = False) -> Files:
    """Find or fetch each split's files. Those that are named win over official ones."""
    wanted = dict(sources)
    if official_splits and (data_set := catalogued(sources["train"])):
        wanted = {split: data_set.name for split in data_set.files if not split.endswith(TARGET)} | sources
    for split, source in list(wanted.items()):
        if (data_set := catalogued(source)) and split + TARGET in data_set.files:
            wanted.setdefault(split + TARGET, source)
    files = {split: _files_of(source, split, workspace) for split, source in wanted.items()}
    # A folder or a glob may well hold the held-out files too, and they must not be trained on.
    held_out = {path for split in files if split != "train" for path in files[split]}
    if "train" in files:
        files["train"] = [path for path in files["train"] if path not in held_out]
        if not files["train"]:
            raise InputError("--valid or --test names the training data itself. Give it other data, or none.")
    if set(files.get("valid", ())) & set(files.get("test", ())):
        raise InputError("--valid and --test name the same data, so the test would not be fair. Give only --test.")
    return files


def _files_of(source: str, split: str, workspace: Workspace) -> list[Path]:
    if data_set := catalogued(source):
        if data_set.make:
            return [keep_text(data_set.make(), f"{data_set.name}.txt", workspace)]
        if data_set.reshape:
            target = workspace.downloads / data_set.name / f"{split}.csv"
            originals = {name: fetch_split(data_set, name, workspace.downloads) for name in data_set.files}
            data_set.reshape(originals, split if split in originals else "train", target)
            return [target]
        return [fetch_split(data_set, split, workspace.downloads)]
    if is_url(source):
        name = re.sub(r"[^\w.-]", "_", without_secrets(source).rpartition("/")[2]).lstrip(".")[-60:]
        target = workspace.downloads / value_digest(source)[:12] / (name or "download")
        return [download(source, target, find_suffix=True)]
    return local_files(source, workspace.own_folders)


def keep_text(text: str | bytes, name: str, workspace: Workspace) -> Path:
    """Store text that has no file of its own, so that stages can pass its path. `name` may hold {digest}."""
    digest = (hashlib.sha256(text).hexdigest() if isinstance(text, bytes) else value_digest(text))[:12]
    target = workspace.downloads / digest / name.format(digest=digest[:6])
    with atomic(target) as draft:
        draft.write_bytes(text if isinstance(text, bytes) else text.encode(errors="replace"))
    return target
