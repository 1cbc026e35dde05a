"""The commands. Their options come from the settings models."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from seqflow import __version__, api
from seqflow.base.errors import InputError
from seqflow.base.progress import log
from seqflow.base.settings import Explaining, FileReading, Settings
from seqflow.base.workspace import Workspace
from seqflow.cli import display
from seqflow.jobs.classifier.config import ClassifierConfig
from seqflow.jobs.forecaster.config import ForecasterConfig, Forecasting, SeriesColumns
from seqflow.jobs.lm.config import Generation, LanguageModelConfig
from seqflow.jobs.translator.config import Searching, TranslatorConfig
from seqflow.report.wording import overlap_notes
from seqflow.serving.answers import check_output, write_answers
from seqflow.sources.outputs import OutputRecord
from seqflow.sources.paths import local_files
from seqflow.text.config import CorpusConfig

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


def _given(*groups: Settings, **others: Any) -> dict[str, Any]:
    """Only what the user typed, so that a model is not handed another job's defaults."""
    typed = {name: value for group in groups for name, value in group.model_dump(exclude_defaults=True).items()}
    return typed | {name: value for name, value in others.items() if value}


def prefect_home(common: Common) -> Path | None:
    """Importing Prefect makes its home. This process is ours, so that can be the workspace's from the start."""
    if not os.environ.get("PREFECT_API_URL"):
        os.environ["PREFECT_HOME"] = str(Workspace.at(common.workspace).prefect)
    return common.workspace


@app.command
def stats(config: Annotated[CorpusConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """Count a text's tokens and n-grams, and plot Zipf's law."""
    show_run(api.start(config, prefect_home(common)), common)


@train.command
def lm(config: Annotated[LanguageModelConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """A language model: Kneser-Ney n-grams, a recurrent network, and their blend."""
    show_run(api.start(config, prefect_home(common)), common)


@train.command
def classifier(config: Annotated[ClassifierConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """A text classifier from a table of texts and labels: n-grams, a bidirectional LSTM, and their blend."""
    show_run(api.start(config, prefect_home(common)), common)


@train.command
def forecaster(config: Annotated[ForecasterConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """A forecaster from a table of times and values: baselines, an LSTM, their blend, and intervals."""
    show_run(api.start(config, prefect_home(common)), common)


@train.command
def translator(config: Annotated[TranslatorConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """A translator from pairs of texts: an encoder and a decoder with attention, beside a word-by-word baseline."""
    show_run(api.start(config, prefect_home(common)), common)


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
    show_run(api.train("lm", "python-docs", workspace=prefect_home(common)), common)


@app.command
def predict(
    model: str,
    /,
    *texts: str,
    file: Path | None = None,
    output: Path | None = None,
    force: bool = False,
    device: str = "cpu",
    reading: Annotated[FileReading, Flat] = FileReading(),
    asking: Annotated[Explaining, Flat] = Explaining(),
    generation: Annotated[Generation, Parameter(name="*", group="Language models")] = Generation(),
    forecasting: Annotated[Forecasting, Parameter(name="*", group="Forecasters")] = Forecasting(),
    searching: Annotated[Searching, Parameter(name="*", group="Translators")] = Searching(),
    source: Annotated[str | None, Parameter(group="Translators")] = None,
    series: Annotated[SeriesColumns, Parameter(name="*", group="Forecasters")] = SeriesColumns(),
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
        Take the texts from this file: a table, or a text a line.
    output
        Write the answers here: .csv, .tsv, .xlsx, .parquet, .jsonl or plain text. A table keeps its own columns.
        With --explain, a translator draws its heat maps into .html.
    force
        Let --output replace a file that predict did not write, or that was edited since.
    source
        A table's column to translate, if it is not named as in training.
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
    if not (file or texts) and (generation.score or predictor.model.job not in ("lm", "forecaster")):
        raise InputError("There is nothing to answer. Give texts, or a --file of them.")
    inputs, answers = predictor.stream(
        file or texts or [""], **_given(reading, asking, generation, forecasting, series, searching, source=source)
    )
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
    reading: Annotated[FileReading, Flat] = FileReading(),
    label: str | None = None,
    source: Annotated[str | None, Parameter(group="Translators")] = None,
    target_file: Annotated[str | None, Parameter(group="Translators")] = None,
    series: Annotated[SeriesColumns, Parameter(name="*", group="Forecasters")] = SeriesColumns(),
    common: Common = NO_FLAGS,
) -> None:
    """Score a model, its network and its baseline on data of your choice.

    Parameters
    ----------
    model
        A name (its champion), name:3, or a model folder.
    data
        A file, a folder, a glob, a URL, or a name from `seqflow datasets`.
    device
        auto, cpu, cuda, cuda:N or mps.
    label
        A table's column of labels, if it is not named as in training.
    source
        A table's column to translate, if it is not named as in training. --target names the other.
    target_file
        If DATA is a file of lines: their translations.
    """
    result = api.evaluate(
        model,
        data,
        workspace=common.workspace,
        device=device,
        **_given(reading, series, label=label, source=source, target_file=target_file),
    )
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
