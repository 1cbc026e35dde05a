"""Every job, by name. A plug-in is a module that calls `register` or `add_member` as it is imported."""

import os
from importlib import import_module

from seqflow.base.errors import InputError, did_you_mean
from seqflow.core.job import Job
from seqflow.jobs.classifier.job import ClassifierJob
from seqflow.jobs.forecaster.job import ForecasterJob
from seqflow.jobs.lm.job import LanguageModelJob
from seqflow.jobs.stats import StatsJob
from seqflow.jobs.translator.job import TranslatorJob

JOBS: dict[str, Job] = {}


def register(job: Job) -> None:
    JOBS[job.config.job] = job


def add_member(job: str, name: str, member: str) -> None:
    """member: its class, as "package.module:Class"."""
    JOBS[job].members = {**JOBS[job].members, name: member}


def job_named(name: str) -> Job:
    if name not in JOBS:
        raise InputError(f'There is no job "{name}".{did_you_mean(name, JOBS)} The jobs are: {", ".join(JOBS)}.')
    return JOBS[name]


for _job in (StatsJob, LanguageModelJob, ForecasterJob, ClassifierJob, TranslatorJob):
    register(_job())
for _plugin in os.environ.get("SEQFLOW_PLUGINS", "").replace(",", " ").split():
    import_module(_plugin)
