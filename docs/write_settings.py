"""Writes settings.md from the settings models. A test checks that it is up to date."""

from pathlib import Path
from typing import Literal, get_args, get_origin

from seqflow.base.settings import TableReading, TrainConfig
from seqflow.core.sweep import Sweep
from seqflow.jobs import JOBS
from seqflow.jobs.classifier.config import Answering
from seqflow.jobs.forecaster.config import Forecasting
from seqflow.jobs.lm.config import Generation

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

Each is a flag (`--max-tokens`), a key in a job file and an argument in Python (`max_tokens`).
Where no default is shown, it
follows from the data or is unset.
[`write_settings.py`](write_settings.py) makes this page from the code.
"""


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


def section(title, fields):
    rows = [f"\n## {title}\n", "| setting | default | meaning |", "| --- | --- | --- |"]
    for name, field in fields.items():
        default = f"`{field.default}`" if isinstance(field.default, str | int | float) else ""
        options = ", ".join(f"`{choice}`" for choice in choices(field.annotation))
        rows.append(f"| `{name}` | {default} | {field.description}{f' One of {options}.' * bool(options)} |")
    return "\n".join(rows) + "\n"


def page():
    shared = {
        name: field
        for name, field in (TrainConfig.model_fields | TableReading.model_fields).items()
        if name not in ("metric", "preset")
    }
    sections = {"Every job that trains": shared}
    for job, config in ((name, job.config) for name, job in JOBS.items()):
        own = {name: field for name, field in config.model_fields.items() if name not in shared or job == "stats"}
        sections["`stats`" if job == "stats" else f"`train {job}`"] = own
    for title, options in (
        (", classifiers", Answering),
        (", language models", Generation),
        (", forecasters", Forecasting),
        (", translators", JOBS["translator"].options),
    ):
        sections[f"`predict`{title}"] = options.model_fields
    sections["A job file's `sweep`"] = Sweep.model_fields
    return INTRODUCTION + "".join(section(*item) for item in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
