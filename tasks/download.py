"""The download stage: find or fetch the data, and hash it. It always runs, since it is how a change is noticed."""

from dataclasses import dataclass, field
from pathlib import Path

from seqflow.errors import InputError
from seqflow.files import atomic, file_digest, value_digest, write_json
from seqflow.settings import FlowConfig, without_secrets
from seqflow.sources.locate import Files, locate
from seqflow.tasks.stage import FACTS_FILE, Output, stage_task, visiting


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
    with visiting("download") as visit:
        visit.run.log({split: without_secrets(source) for split, source in config.sources.items()})
        files = locate(config.sources, visit.run.workspace, config.official_splits)
        stamps = _stamps(files)
        contents = {split: [_content(path) for path in paths] for split, paths in files.items()}
        digest = value_digest(contents)
        record = visit.run.workspace.stages / f"download-{digest[:16]}" / FACTS_FILE
        visit.cached = record.exists()
        with atomic(record) as draft:
            write_json(draft, contents)
        sizes = {f"{split}_bytes": sum(path.stat().st_size for path in paths) for split, paths in files.items()}
        visit.run.log(facts=sizes, tags={"digest": digest})
        visit.run.log_files([record])
    return visit.returning(Download("download", record.parent, digest, files=files, stamps=stamps))


def _content(path: Path) -> dict[str, str]:
    """The suffix counts too, since it says how the bytes are read."""
    return {"sha256": file_digest(path), "suffix": path.suffix.lower()}
