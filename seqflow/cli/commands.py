"""The commands. Their options come from the settings models."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter
from pydantic import create_model
from pydantic.fields import FieldInfo

from seqflow import __version__, api
from seqflow.base.errors import InputError
from seqflow.base.progress import log
from seqflow.base.settings import FileReading, FlowConfig, Settings
from seqflow.base.workspace import Workspace
from seqflow.cli import display
from seqflow.core.job import Job
from seqflow.jobs import JOBS
from seqflow.report.wording import overlap_notes
from seqflow.serving.answers import check_output, write_answers
from seqflow.sources.catalogue import CATALOGUE
from seqflow.sources.outputs import OutputRecord
from seqflow.sources.paths import local_files

app = App(
    name="seqflow",
    help="Turn your own file into a small sequence model, scored beside an honest baseline.",
    version=__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=(), consume_multiple=True),
)
train = App(name="train", help="Train a model, and publish it if it beats the champion.")
app.command(train)

Flat = Parameter(name="*")


@Flat
@dataclass(frozen=True, kw_only=True)
class Common:
    workspace: Path | None = None
    """Where runs and models are kept. By default SEQFLOW_WORKSPACE, or else the current folder."""
    json: bool = False
    """Print only JSON on standard output."""


NO_FLAGS = Common()


def show_run(result: api.Result, common: Common) -> None:
    display.print_json(result) if common.json else display.print_run(result, common.workspace)


def _options_of(name: str, fields_of: Callable[[Job], dict[str, FieldInfo]]) -> Any:
    """The flags of every job's models. One that only some jobs have is listed under the first of them."""
    fields: dict[str, Any] = {}
    for job in (job for job in JOBS.values() if job.members):
        for key, field in fields_of(job).items():
            group = "Reading files" if key in FileReading.model_fields else f"Models of train {job.config.job}"
            fields.setdefault(key, (Annotated[field.annotation, Parameter(group=group)], field))
    return create_model(name, __base__=Settings, **fields)


PredictOptions = _options_of(
    "PredictOptions",
    lambda job: (
        job.options.model_fields
        | {key: field for key, field in job.reading.model_fields.items() if key not in job.references}
    ),
)
EvaluateOptions = _options_of("EvaluateOptions", lambda job: job.reading.model_fields)


def _given(options: Settings | None) -> dict[str, Any]:
    """Only what the user typed, so that a model is not handed another job's defaults."""
    return options.model_dump(exclude_defaults=True) if options else {}


def prefect_home(common: Common) -> Path | None:
    """Importing Prefect makes its home. This process is ours, so that can be the workspace's from the start."""
    if not os.environ.get("PREFECT_API_URL"):
        os.environ["PREFECT_HOME"] = str(Workspace.at(common.workspace).prefect)
    return common.workspace


def _add_command(job: Job) -> None:
    def start(config: FlowConfig, *, common: Common = NO_FLAGS) -> None:
        show_run(api.start(config, prefect_home(common)), common)

    start.__annotations__["config"], start.__doc__ = Annotated[job.config, Flat], job.config.__doc__
    (train if job.members else app).command(start, name=job.config.job)


for _job in JOBS.values():
    _add_command(_job)


@app.command
def run(job_file: Path, /, *, cluster: str | None = None, common: Common = NO_FLAGS) -> None:
    """Run the job that a YAML file describes.

    Parameters
    ----------
    cluster
        The address of a Dask scheduler for the pieces of a corpus.
    """
    show_run(api.run(job_file, cluster=cluster, workspace=prefect_home(common)), common)


@app.command
def demo(*, common: Common = NO_FLAGS) -> None:
    """Train a language model on Python's own documentation, in about a minute and with no network."""
    show_run(api.train(CATALOGUE["python-docs"].job, "python-docs", workspace=prefect_home(common)), common)


@app.command
def predict(
    model: str,
    /,
    *texts: str,
    file: Path | None = None,
    output: Path | None = None,
    force: bool = False,
    device: str = "cpu",
    options: Annotated[PredictOptions | None, Flat] = None,  # type: ignore[valid-type]
    common: Common = NO_FLAGS,
) -> None:
    """Label, translate, continue or score each text, or forecast series.

    Parameters
    ----------
    model
        A name (its champion), name:3, or a model folder.
    texts
        What to answer. With none, a language model starts from nothing. For a forecaster, names of series.
    file
        Take the texts from this file: a table, a text a line, or for a translator .po, .tmx or .xliff.
    output
        Write the answers here: .csv, .tsv, .xlsx, .parquet, .jsonl or plain text. A table keeps its own columns.
        A translator fills .po, .tmx or .xliff, and with --explain draws its heat maps into .html.
    force
        Let --output replace a file that predict did not write, or that was edited since.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    if file and texts:
        raise InputError("Give texts or --file, not both.")
    if record := output and OutputRecord(output := output.expanduser(), Workspace.at(common.workspace)):
        check_output(record.path, local_files(str(file)) if file else [])
        if not (force or record.is_replaceable()):
            raise InputError(
                f"--output would overwrite {output}, which predict did not write, or which was edited since.\n"
                "Give another name, or add --force."
            )
    predictor = api.load(model, workspace=common.workspace, device=device)
    if not (file or texts) and JOBS[predictor.model.job].needs_input(_given(options)):
        raise InputError("There is nothing to answer. Give texts, or a --file of them.")
    inputs, answers = predictor.stream(file or texts or [""], **_given(options))
    write_answers(answers, inputs, output, as_json=common.json, alone=not file and len(texts) <= 1)
    if record:
        record.save()


@app.command
def evaluate(
    model: str,
    data: str,
    /,
    *,
    device: str = "auto",
    options: Annotated[EvaluateOptions | None, Flat] = None,  # type: ignore[valid-type]
    common: Common = NO_FLAGS,
) -> None:
    """Score a model and its members on data of your choice.

    Parameters
    ----------
    model
        A name (its champion), name:3, or a model folder.
    data
        A file, a folder, a glob, a URL, or a name from `seqflow datasets`.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    result = api.evaluate(model, data, workspace=common.workspace, device=device, **_given(options))
    for note in overlap_notes(result):
        log.warning(note)
    display.print_json(result) if common.json else display.print_scores(result)


@app.command
def export(model: str, folder: Path, /, *, common: Common = NO_FLAGS) -> None:
    """Copy a model to a folder that mlflow.pyfunc.load_model opens anywhere.

    Parameters
    ----------
    model
        A name (its champion), name:3, or a model folder.
    folder
        A new folder. A name that ends in .arpa gets the Kneser-Ney baseline as an ARPA file instead.
    """
    path = api.export(model, folder, workspace=common.workspace)
    display.print_json({"name": model, "path": str(path)}) if common.json else print(f"Exported {model} to {path}")


@app.command
def datasets(*, fetch: Path | None = None, common: Common = NO_FLAGS) -> None:
    """List the data sets that can be named in place of a file.

    Parameters
    ----------
    fetch
        Download them all into this folder, for use as SEQFLOW_MIRROR.
    """
    listing = api.datasets(fetch)
    display.print_json(listing) if common.json else display.print_datasets(listing)
