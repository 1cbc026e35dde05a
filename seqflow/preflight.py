"""The checks that take a moment, made before any server starts."""

from seqflow.base.errors import InputError
from seqflow.base.settings import FlowConfig, TrainConfig
from seqflow.base.workspace import Workspace
from seqflow.jobs.classifier.config import ClassifierConfig, Columns
from seqflow.jobs.forecaster.config import ForecasterConfig, SeriesReading
from seqflow.jobs.lm.config import LanguageModelConfig
from seqflow.jobs.lm.data import settle
from seqflow.jobs.translator.config import Filtering, PairColumns, TranslatorConfig
from seqflow.serving.answers import check_predictions
from seqflow.sources.locate import at_hand, catalogued, locate, with_known_columns
from seqflow.sources.text import Files
from seqflow.text.config import CorpusConfig
from seqflow.text.corpus import opening

QUICKLY_READ_BYTES = 1_000_000


def check(config: FlowConfig, workspace: Workspace) -> None:
    if (data_set := catalogued(config.data)) and config.job not in (data_set.job, "stats"):
        raise InputError(
            f'The data set "{data_set.name}" is for another job. Try: seqflow train {data_set.job} {data_set.name}'
        )
    sources = {split: source for split, source in config.sources.items() if at_hand(source)}
    files = locate(sources, workspace, config.official_splits and "train" in sources)
    if isinstance(config, TrainConfig):
        check_predictions(config, files)
    _check_text(config, files, is_complete=sources == config.sources)
    if (
        sources == config.sources
        and sum(path.stat().st_size for paths in files.values() for path in paths) <= QUICKLY_READ_BYTES
    ):
        _check_tables(with_known_columns(config), files)
    if isinstance(config, TrainConfig):
        for name in {config.device_for("train"), config.device_for("evaluate")} - {"auto", "cpu"}:
            from seqflow.base.devices import choose_device  # it brings torch, which takes a second

            choose_device(name)


def _check_text(config: FlowConfig, files: Files, is_complete: bool) -> None:
    if isinstance(config, CorpusConfig):
        for paths in files.values():
            opening(paths, config)
    if isinstance(config, LanguageModelConfig) and is_complete:
        settle(config, files)


def _check_tables(config: FlowConfig, files: Files) -> None:
    if isinstance(config, ForecasterConfig):
        from seqflow.jobs.forecaster.prepared import clean_series, split_series

        split_series(*clean_series(files, config.part(SeriesReading))[:2], config.horizon, config.split)
    if isinstance(config, TranslatorConfig):
        from seqflow.jobs.translator.data import clean_pairs, split_pairs

        split_pairs(clean_pairs(files, config.part(PairColumns), config.part(Filtering))[0], config.split)
    if isinstance(config, ClassifierConfig):
        from seqflow.jobs.classifier.data import clean_tables  # these bring pandas
        from seqflow.jobs.classifier.splitting import split_examples

        split_examples(clean_tables(files, config.part(Columns))[0], config.split)
