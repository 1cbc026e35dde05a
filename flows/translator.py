"""The translator flow."""

from prefect import flow

from seqflow.progress import log
from seqflow.tasks.baseline import baseline
from seqflow.tasks.download import download
from seqflow.tasks.evaluate import evaluate_models
from seqflow.tasks.pairs import clean_pairs, split_pairs, statistics_pairs, tokenize_pairs
from seqflow.tasks.publish import publish_model
from seqflow.tasks.report import report_on
from seqflow.tasks.stage import Facts
from seqflow.tasks.tracking import tracked
from seqflow.tasks.train import train_network
from seqflow.translator.config import (
    Filtering,
    NetworkSettings,
    PairColumns,
    PairTokens,
    TranslatorChoice,
    TranslatorConfig,
)
from seqflow.translator.report import contents


@flow(name="translator", flow_run_name="{config.title}", persist_result=False)
def train_translator(config: TranslatorConfig, workspace: str | None = None) -> Facts:
    """Train a translator, and make it the champion if it beats the current one."""
    with tracked(config, workspace) as run:
        run.log(config.model_dump(mode="json"))
        cleaned = clean_pairs(download(config), config.part(PairColumns), config.part(Filtering))
        if (columns := cleaned.facts["columns"])["source"]:
            log.info(f'The source is "{columns["source"]}" and the target "{columns["target"]}".')

        examples = split_pairs(cleaned, config.split)
        encoded = tokenize_pairs(examples, config.part(PairTokens))
        counted = statistics_pairs(encoded)
        word_by_word = baseline(config.job, encoded, counted)
        network = train_network(config, encoded, config.part(NetworkSettings))
        evaluated = evaluate_models(config, config.part(TranslatorChoice), examples, word_by_word, network)
        report = report_on(config, contents, cleaned, counted, network, evaluated)

        findings = {name: value for name, value in evaluated.facts.items() if name != "details"}
        data = cleaned.facts | counted.facts
        return publish_model(config, evaluated, examples) | run.result(config, report, data) | findings
