"""The job that only counts a corpus."""

from typing import Any

from seqflow.core.job import Job
from seqflow.report.wording import number, visible
from seqflow.sources.frames import as_lines
from seqflow.sources.text import Files
from seqflow.text.config import CorpusConfig


class StatsJob(Job):
    config = CorpusConfig
    flow = "seqflow.flows.corpus:count_corpus"

    def as_file(self, data: Any, settings: dict[str, Any]) -> tuple[str | bytes, str]:
        return super().as_file(data, settings) if settings.get("text") else (as_lines(data), "texts-{digest}.txt")

    def check(self, config: Any, files: Files, is_complete: bool) -> None:
        from seqflow.text.corpus import opening

        for paths in files.values():
            opening(paths, config)

    def summary(self, result: dict[str, Any], model: str) -> tuple[list[str], list[list[str]]]:
        data = result["data"]
        lines = [f"{result['name']}   lines: {data['rows']:,}   tokens: {data['tokens']:,}"]
        for n, (distinct, top) in enumerate(zip(data["distinct"], data["top"], strict=True), start=1):
            lines.append(f"\n{n}-grams: {distinct:,} distinct")
            lines += [f"{number(count):>12}  {visible(ngram, data['tokenizer'])}" for ngram, count in top]
        return [*lines, f"\nTables: {result['tables']}"], []
