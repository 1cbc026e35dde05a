"""From a job file to settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.settings import FlowConfig, TrainConfig
from seqflow.core.sweep import Sweep
from seqflow.jobs import JOBS, job_named
from seqflow.sources.job_file import read_job_file


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None


def _read(path: str | Path, cluster: str | None) -> tuple[FlowConfig, Any]:
    job, settings = read_job_file(Path(path))
    sweep = settings.pop("sweep", {})
    with _naming(path):
        return job_named(job).config.parse(settings | ({"cluster": cluster} if cluster else {})), sweep


def read_job(path: str | Path, cluster: str | None = None) -> FlowConfig:
    return _read(path, cluster)[0]


def read_sweep(
    path: str | Path, minutes: float | None, trials: int | None, cluster: str | None
) -> tuple[TrainConfig, Sweep]:
    if not find_spec("optuna"):
        raise InputError("A sweep needs Optuna. In seqflow's folder, run: pip install '.[sweep]'")
    config, section = _read(path, cluster)
    given = {name: value for name, value in (("minutes", minutes), ("trials", trials)) if value is not None}
    with _naming(path):
        if not isinstance(config, TrainConfig) or not isinstance(section, dict):
            raise InputError('A sweep needs a job that trains, and "sweep" must hold minutes, trials or space.')
        sweep = Sweep.parse(section | given)
        sweep.space_for(config, JOBS[config.job].member("network"))
    return config, sweep
