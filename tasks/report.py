"""The report stage."""

from collections.abc import Callable, Sequence
from pathlib import Path

from seqflow.progress import log
from seqflow.report.blocks import Paragraph, Section
from seqflow.report.page import Contents, settings_section, write_report
from seqflow.settings import FlowConfig
from seqflow.sources.locate import catalogued
from seqflow.tasks.stage import Draft, Facts, Output, stage
from seqflow.tasks.tracking import current_run

Composer = Callable[[dict[str, Facts]], Contents]
"""Makes a report's contents from each stage's facts."""


def report_on(config: FlowConfig, compose: Composer, *outputs: Output | None, notes: Sequence[str] = ()) -> Path:
    """Write the report, log it to the parent run as well, and repeat its notes on the console."""
    written = report(config.title, config, compose, [output for output in outputs if output], list(notes))
    current_run().log_files([written.folder / "report.html", *written.folder.glob("*.svg")])
    for note in written.facts["notes"]:
        log.warning(note)
    return written.folder / "report.html"


@stage
def report(
    out: Draft, title: str, config: FlowConfig, compose: Composer, outputs: list[Output], notes: list[str]
) -> Facts:
    contents = compose({output.stage: output.facts for output in outputs})
    contents.notes += notes
    contents.sections.append(settings_section(config.model_dump(mode="json")))
    if data_set := catalogued(config.data):
        contents.sections.append(Section("Credit for the data", [Paragraph(f"{data_set.credit} {data_set.terms}")]))
    write_report(out.folder, title, contents)
    return {"notes": contents.notes}
