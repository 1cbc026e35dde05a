"""The corpus flow: what is in a text?"""

from seqflow.report.corpus import corpus_contents
from seqflow.runtime.stage import Metadata
from seqflow.runtime.tracking import job_flow, tracked
from seqflow.tasks.corpus import clean, statistics, tokenize
from seqflow.tasks.download import download
from seqflow.tasks.report import report_on
from seqflow.text.config import Cleaning, CorpusConfig, Reading, Tokenizing


@job_flow("corpus")
def count_corpus(config: CorpusConfig, workspace: str | None = None) -> Metadata:
    """Clean and tokenize a text, and count its n-grams."""
    with tracked(config, workspace) as run:
        kind, order = config.tokens or "word", config.order or 3
        config = config.model_copy(update={"tokens": kind, "order": order})
        run.log(config.model_dump(mode="json"))
        cleaned = clean(download(config), config.part(Reading), kind if config.max_tokens else None)
        encoded = tokenize(cleaned, config.part(Cleaning), config.part(Tokenizing), config.max_tokens)
        counted = statistics(encoded, order)
        report = report_on(config, corpus_contents, cleaned, encoded, counted)

        data = cleaned.metadata | {"tokens": encoded.metadata["splits"]["train"], "tokenizer": kind}
        data |= {name: value for name, value in counted.metadata.items() if name != "zipf_curve"}
        run.log(metadata=data)
        return run.result(config, report, data, {"tables": str(counted.folder)})
