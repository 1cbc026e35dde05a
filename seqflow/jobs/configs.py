"""Each job's settings and flow, by the job's name."""

import importlib
from typing import Any

from seqflow.base.errors import InputError, did_you_mean
from seqflow.base.settings import FlowConfig
from seqflow.jobs.classifier.config import ClassifierConfig
from seqflow.jobs.forecaster.config import ForecasterConfig
from seqflow.jobs.lm.config import LanguageModelConfig
from seqflow.jobs.translator.config import TranslatorConfig
from seqflow.text.config import CorpusConfig

_JOBS: dict[type[FlowConfig], tuple[str, str]] = {
    CorpusConfig: ("corpus", "count_corpus"),
    LanguageModelConfig: ("language_model", "train_language_model"),
    ClassifierConfig: ("classifier", "train_classifier"),
    ForecasterConfig: ("forecaster", "train_forecaster"),
    TranslatorConfig: ("translator", "train_translator"),
}
CONFIGS = {config.job: config for config in _JOBS}


def config_of(job: str) -> type[FlowConfig]:
    if job not in CONFIGS:
        raise InputError(f'There is no job "{job}".{did_you_mean(job, CONFIGS)} The jobs are: {", ".join(CONFIGS)}.')
    return CONFIGS[job]


def flow_module(job: str) -> Any:
    """On demand, since it brings Prefect, MLflow and torch."""
    return importlib.import_module(f"seqflow.flows.{_JOBS[CONFIGS[job]][0]}")


def flow_of(job: str) -> Any:
    return getattr(flow_module(job), _JOBS[CONFIGS[job]][1])
