"""Opening a model's folder."""

import pkgutil
import tempfile
from pathlib import Path

from safetensors import SafetensorError

from seqflow import __version__
from seqflow.base.errors import InputError
from seqflow.base.files import read_json
from seqflow.base.memory import keep_freed_memory
from seqflow.core.model import FORMAT, MANIFEST, Model
from seqflow.jobs import JOBS
from seqflow.store.migrations import migrated, needs_migration

INSIDE_MLFLOW_MODEL = Path("data", "model")


def load_model(folder: Path, device: str = "cpu") -> Model:
    """Open a model's own folder, or the MLflow model that holds it. Nothing in it is changed."""
    keep_freed_memory()
    own = folder / INSIDE_MLFLOW_MODEL if (folder / "MLmodel").is_file() else folder
    if not (own / MANIFEST).is_file():
        raise InputError(f"{folder} holds no seqflow model. Name a folder that `seqflow export` wrote.")
    try:
        manifest = read_json(own / MANIFEST)
        job = JOBS.get(manifest["job"])
        if job and needs_migration(manifest):
            with tempfile.TemporaryDirectory() as scratch:
                return load_model(migrated(own, Path(scratch, "model")), device)
        if job and manifest["format"] in (2, FORMAT) and set(manifest["members"]) <= job.members.keys():
            kind: type[Model] = pkgutil.resolve_name(job.model)
            members = {name: job.member(name).load(own / "members" / name, device) for name in manifest["members"]}
            return kind(
                members=members, weights=manifest["weights"], baseline=manifest["baseline"], **kind.load_own(own)
            )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy or export it again.") from error
    raise InputError(
        f'The model in {folder} is from {manifest.get("made_by")}: job "{manifest["job"]}", format '
        f"{manifest['format']}, members {', '.join(manifest.get('members', ['unknown']))}.\nThis is seqflow "
        f"{__version__}, which reads up to format {FORMAT}. Upgrade it, or name the plug-in in SEQFLOW_PLUGINS."
    )
