"""The checks that take a moment, made before any server starts."""

from seqflow.lm.config import LanguageModelConfig
from seqflow.lm.data import settle
from seqflow.settings import FlowConfig, TrainConfig
from seqflow.sources.locate import Files, at_hand, locate
from seqflow.text.config import CorpusConfig
from seqflow.text.corpus import opening
from seqflow.workspace import Workspace


def check(config: FlowConfig, workspace: Workspace) -> None:
    sources = {split: source for split, source in config.sources.items() if at_hand(source)}
    files = locate(sources, workspace, config.official_splits and "train" in sources)
    _check_text(config, files, is_complete=sources == config.sources)
    if isinstance(config, TrainConfig):
        for name in {config.device_for("train"), config.device_for("evaluate")} - {"auto", "cpu"}:
            from seqflow.devices import choose_device  # it brings torch, which takes a second

            choose_device(name)


def _check_text(config: FlowConfig, files: Files, is_complete: bool) -> None:
    if isinstance(config, CorpusConfig):
        for paths in files.values():
            opening(paths, config)
    if isinstance(config, LanguageModelConfig) and is_complete:
        settle(config, files)
