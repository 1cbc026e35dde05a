"""The download stage: find or fetch the data, and hash it. It always runs, since it is how a change is noticed."""

import os
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from seqflow.base.errors import InputError
from seqflow.base.files import atomic, file_digest, value_digest, write_json
from seqflow.base.settings import FlowConfig, TrainConfig, without_secrets
from seqflow.runtime.stage import METADATA_FILE, Output, stage_run, stage_task
from seqflow.runtime.tracking import current_run
from seqflow.serving.answers import check_predictions, claim_predictions
from seqflow.sources.locate import TARGET, locate
from seqflow.sources.table_files import partitions
from seqflow.sources.text import Files


@dataclass
class Download(Output):
    files: Files = field(default_factory=dict)
    stamps: str = ""

    def require_unchanged(self) -> None:
        """What is made from a file that changed after hashing must not be stored under the old hash."""
        if _stamps(self.files) != self.stamps:
            raise InputError("The data changed while it was being read. Run again once it is written.")


def _stamps(files: Files) -> str:
    found = (path.stat() for paths in files.values() for path in paths)
    return value_digest([(stat.st_size, stat.st_mtime_ns) for stat in found])


@stage_task
def download(config: FlowConfig) -> Download:
    with stage_run("download") as own:
        own.run.log({split: without_secrets(source) for split, source in config.sources.items()})
        files = locate(config.sources, own.run.workspace, config.official_splits)
        stamps = _stamps(files)
        if isinstance(config, TrainConfig) and config.predictions:
            check_predictions(config, files)
            claim_predictions(config, own.run.workspace, own.run.registry.client)
        contents = {split: _contents(paths) for split, paths in files.items()}
        _refuse_copies(contents)
        digest = value_digest({split: own for split, own in contents.items() if split not in config.side_sources})
        record = own.run.workspace.stages / f"download-{digest[:16]}" / METADATA_FILE
        own.cached = record.exists()
        with atomic(record) as draft:
            write_json(draft, contents)
        sizes = {f"{split}_bytes": sum(path.stat().st_size for path in paths) for split, paths in files.items()}
        own.run.log(metadata=sizes, tags={"digest": digest})
        own.run.log_files([record])
        current_run().log_data(config.sources, {split: value_digest(own) for split, own in contents.items()}, digest)
    return own.returning(Download("download", record.parent, digest, files=files, stamps=stamps))


def _refuse_copies(contents: dict[str, list[dict[str, str]]]) -> None:
    for one, other in combinations(contents, 2):
        if {file["sha256"] for file in contents[one]} == {file["sha256"] for file in contents[other]}:
            if other == one + TARGET:
                raise InputError("The target file is a copy of the source file. Name the file of translations.")
            raise InputError(
                f"The {other} data is a copy of the {one} data, so scores would not be fair. Give other data."
            )


def _contents(paths: list[Path]) -> list[dict[str, str]]:
    """Names count too: a suffix says how the bytes are read, and a folder may be a label or a cell."""
    root = Path(os.path.commonpath(paths)).parent
    names = ["".join(paths[0].suffixes)] if len(paths) == 1 else [path.relative_to(root).as_posix() for path in paths]
    return [
        {"sha256": file_digest(path), "name": name, **{f"{key}=": cell for key, cell in partitions(path).items()}}
        for path, name in zip(paths, names, strict=True)
    ]
