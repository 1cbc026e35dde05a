"""The language-model flow."""

from prefect import flow

from seqflow.lm.config import LanguageModelConfig, NetworkSettings
from seqflow.lm.data import settle
from seqflow.lm.report import contents
from seqflow.progress import log
from seqflow.report.corpus import TOKEN_NAMES
from seqflow.settings import Choice
from seqflow.tasks.baseline import baseline
from seqflow.tasks.clean import clean
from seqflow.tasks.download import download
from seqflow.tasks.evaluate import evaluate_models
from seqflow.tasks.publish import publish_model
from seqflow.tasks.report import report_on
from seqflow.tasks.split import split
from seqflow.tasks.stage import Facts
from seqflow.tasks.statistics import statistics
from seqflow.tasks.tokenize import tokenize
from seqflow.tasks.tracking import tracked
from seqflow.tasks.train import train_network
from seqflow.text.config import Cleaning, Reading, Tokenizing


@flow(name="language-model", flow_run_name="{config.title}", persist_result=False)
def train_language_model(config: LanguageModelConfig, workspace: str | None = None) -> Facts:
    """Train a language model, and make it the champion if it beats the current one."""
    with tracked(config, workspace) as run:
        source = download(config)
        config, why = settle(config, source.files)
        assert config.tokens and config.order
        if why:
            log.info(f"The tokens are {TOKEN_NAMES[config.tokens]} (--tokens {config.tokens}): {why}.")
        run.log(config.model_dump(mode="json"))

        cleaned = clean(source, config.part(Reading), config.tokens if config.max_tokens else None)
        examples = split(cleaned, config.split, config.tokens, config.lines)
        encoded = tokenize(examples, config.part(Cleaning), config.part(Tokenizing), None)
        counted = statistics(encoded, config.order)
        ngrams = baseline(config.job, encoded, counted)
        network = train_network(config, encoded, config.part(NetworkSettings))
        evaluated = evaluate_models(config, config.part(Choice), examples, ngrams, network)
        report = report_on(config, contents, cleaned, examples, encoded, counted, network, evaluated)

        own_splits = [
            count for name, count in encoded.facts["splits"].items() if name == "train" or name not in source.files
        ]
        data = cleaned.facts | encoded.facts | {"tokens": sum(own_splits)}
        return publish_model(config, evaluated, examples) | run.result(config, report, data) | evaluated.facts
