"""Pretrained weights, from Hugging Face's hub or a folder. A workspace keeps one copy for all its models.

Only safetensors and JSON are ever taken, so opening them runs no code.
"""

import math
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from seqflow.base.errors import InputError
from seqflow.base.files import atomic, file_digest, value_digest
from seqflow.base.ports import bypass_proxy_on_loopback
from seqflow.base.progress import log
from seqflow.base.workspace import Workspace

IN_EXPORT = "pretrained"
HUB_SECONDS = 5
_FILES = (
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
    "tokenizer.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)
_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>[\w.-]+))?", re.ASCII)
_opening = threading.RLock()


class Unavailable(InputError):
    """There is no copy here, and the hub did not give one."""


class Checkpoint(NamedTuple):
    name: str
    revision: str
    """The hub's commit, or the digest of a folder's files."""
    is_on_hub: bool = True

    @property
    def key(self) -> str:
        return f"{_slug(self.name)}@{'' if self.is_on_hub else 'local-'}{self.revision}"


def _slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "--", name)


def resolve(given: str, workspace: Workspace) -> Checkpoint:
    """Keep what the user named: FOLDER, NAME@REVISION, or NAME, which stays at the revision that it first had."""
    if os.access(folder := Path(os.path.expanduser(given)), os.R_OK) and folder.is_dir():
        digest = value_digest({path.relative_to(folder).as_posix(): file_digest(path) for path in _files(folder)})
        checkpoint = Checkpoint(folder.resolve().name, digest[:40], is_on_hub=False)
        _copy(folder, workspace.pretrained / checkpoint.key)
        return checkpoint
    # What looks like a mistyped path is not sent to the hub.
    if not (found := _HUB_NAME.fullmatch(given)) or Path(given.partition("/")[0]).exists():
        raise InputError(f'--pretrained takes auto, none, a name on the hub or a folder. There is no folder "{given}".')
    name, revision = found["name"], found["revision"]
    for kept in sorted(workspace.pretrained.glob(f"{_slug(name)}@{revision or '[0-9a-f]'}*"), key=os.path.getmtime):
        return Checkpoint(name, kept.name.rpartition("@")[2])
    folder = _from_hub(name, revision or "main")
    _copy(folder, workspace.pretrained / (checkpoint := Checkpoint(name, folder.name)).key)
    return checkpoint


def keep(checkpoint: Checkpoint, workspace: Workspace, may_download: bool = True) -> None:
    if not (target := workspace.pretrained / checkpoint.key).is_dir():
        _copy(_from_hub(checkpoint.name, checkpoint.revision, may_download), target)


def workspace_with(checkpoint: Checkpoint, member: Path) -> Workspace | None:
    """The one that holds the folder `member`, or else the current one, if it has the weights."""
    places = (*map(Workspace, (*member.absolute().parents, *member.resolve().parents)), Workspace.at())
    return next((place for place in places if os.access(place.pretrained / checkpoint.key, os.R_OK)), None)


def locate(checkpoint: Checkpoint, member: Path) -> Path:
    """The weights that the member in that folder was built on."""
    if (member / IN_EXPORT).is_dir():
        return member / IN_EXPORT
    if place := workspace_with(checkpoint, member):
        return place.pretrained / checkpoint.key
    if checkpoint.is_on_hub:
        return _from_hub(checkpoint.name, checkpoint.revision)
    raise InputError(
        f'The model is built on the weights "{checkpoint.name}", which are in the workspace where it was trained.\n'
        "Use it there, or copy it with `seqflow export`, which takes them along."
    )


def copy_into_export(weights: Path, member: Path) -> None:
    if not (member / IN_EXPORT).is_dir():
        shutil.copytree(weights, member / IN_EXPORT)


def weight_count(folder: Path) -> int:
    count = 0
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "np") as file:
            count += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    return count


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """One at a time: transformers changes torch's defaults meanwhile, and a server's first requests come together."""
    with _opening:
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(f"The pretrained model in {folder} does not open: {error}") from error


def _files(folder: Path) -> list[Path]:
    files = [path for pattern in _FILES for path in sorted(folder.glob(pattern))]
    if folder / "config.json" not in files or not any(path.suffix == ".safetensors" for path in files):
        raise InputError(
            f"{folder} lacks config.json or model.safetensors. Other formats of weights can run code, and are not "
            "opened.\nSave the model with transformers' save_pretrained, or name another."
        )
    return files


def _copy(source: Path, target: Path) -> None:
    from filelock import FileLock

    files = _files(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / ".lock"):
        if not target.is_dir():
            with atomic(target) as draft:
                for path in files:
                    (copy := draft / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)


def _from_hub(name: str, revision: str, may_download: bool = True) -> Path:
    """By way of the hub's own cache, so that a second workspace needs no download."""
    import huggingface_hub as hub

    def snapshot(is_local: bool) -> Path:
        return Path(
            hub.snapshot_download(name, revision=revision, allow_patterns=list(_FILES), local_files_only=is_local)
        )

    try:
        _files(folder := snapshot(is_local=True))
        return folder
    except (OSError, ValueError):
        if not may_download:
            raise Unavailable(f"{name} is not on this machine.") from None
    bypass_proxy_on_loopback()
    try:
        # A download waits and tries again for minutes, so one quick question comes first.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json", revision=revision), timeout=HUB_SECONDS)
        log.info(f"Downloading {name}, once.")
        return snapshot(is_local=False)
    except Exception as error:  # the hub's client passes on those of its transports, which share no base
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"the hub answered {status}" if status else f"the hub was not reached ({type(error).__name__})"
        raise Unavailable(f"{name} is not on this machine, and {cause}.") from None
