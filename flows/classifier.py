"""The classifier flow."""

from prefect import flow

from seqflow.classifier.config import ClassifierChoice, ClassifierConfig, Columns, NetworkSettings
from seqflow.classifier.labels import quoted
from seqflow.classifier.report import contents
from seqflow.progress import log
from seqflow.sources.locate import with_known_columns
from seqflow.tasks.baseline import baseline
from seqflow.tasks.download import download
from seqflow.tasks.evaluate import evaluate_models
from seqflow.tasks.publish import publish_model
from seqflow.tasks.report import report_on
from seqflow.tasks.stage import Facts
from seqflow.tasks.tables import clean_table, split_table, statistics_table, tokenize_table
from seqflow.tasks.tracking import tracked
from seqflow.tasks.train import train_network


@flow(name="classifier", flow_run_name="{config.title}", persist_result=False)
def train_classifier(config: ClassifierConfig, workspace: str | None = None) -> Facts:
    """Train a text classifier, and make it the champion if it beats the current one."""
    with tracked(config, workspace) as run:
        config = with_known_columns(config)
        run.log(config.model_dump(mode="json"))
        cleaned = clean_table(download(config), config.part(Columns))
        columns, labels = cleaned.facts["columns"], cleaned.facts["labels"]
        log.info(f'The text is {quoted(columns["text"])}. The label is "{columns["label"]}": {quoted(labels)}.')

        examples = split_table(cleaned, config.split)
        encoded = tokenize_table(examples)
        counted = statistics_table(encoded)
        ngrams = baseline(config.job, encoded, counted)
        network = train_network(config, encoded, config.part(NetworkSettings))
        evaluated = evaluate_models(config, config.part(ClassifierChoice), examples, ngrams, network)
        report = report_on(config, contents, cleaned, counted, network, evaluated)

        findings = {name: value for name, value in evaluated.facts.items() if name != "details"}
        data = cleaned.facts | counted.facts
        return publish_model(config, evaluated, examples) | run.result(config, report, data) | findings
