"""The classifier flow."""

from seqflow.classifier.config import ClassifierConfig, Columns
from seqflow.classifier.labels import quoted
from seqflow.classifier.report import contents
from seqflow.flows.training import Material, train_and_publish
from seqflow.progress import log
from seqflow.sources.locate import with_known_columns
from seqflow.tasks.baseline import baseline
from seqflow.tasks.download import download
from seqflow.tasks.stage import Facts
from seqflow.tasks.tables import clean_table, split_table, statistics_table, tokenize_table
from seqflow.tasks.tracking import job_flow, tracked


@job_flow("classifier")
def train_classifier(config: ClassifierConfig, workspace: str | None = None) -> Facts:
    """Train a text classifier, and make it the champion if it beats the current one."""
    with tracked(config, workspace):
        return train_and_publish(prepare(config))


def prepare(config: ClassifierConfig) -> Material:
    config = with_known_columns(config)
    cleaned = clean_table(download(config), config.part(Columns))
    columns, labels = cleaned.facts["columns"], cleaned.facts["labels"]
    log.info(f'The text is {quoted(columns["text"])}. The label is "{columns["label"]}": {quoted(labels)}.')

    examples = split_table(cleaned, config.split)
    encoded = tokenize_table(examples)
    counted = statistics_table(encoded)
    ngrams = baseline(config.job, encoded, counted)
    return Material(config, examples, encoded, ngrams, contents, [cleaned, counted], cleaned.facts | counted.facts)
