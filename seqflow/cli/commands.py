"""The commands. Their options come from the settings models."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from seqflow import __version__, api
from seqflow.cli import display
from seqflow.cli.answers import write_answers
from seqflow.errors import InputError
from seqflow.lm.config import Generation, LanguageModelConfig
from seqflow.progress import log
from seqflow.report.wording import overlap_notes
from seqflow.text.config import CorpusConfig
from seqflow.workspace import Workspace

app = App(
    name="seqflow",
    help="Turn your own file into a small sequence model, scored beside an honest baseline.",
    version=__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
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


def _show_run(result: api.Result, common: Common) -> None:
    display.print_json(result) if common.json else display.print_run(result, common.workspace)


def _prefect_home(common: Common) -> Path | None:
    """Importing Prefect makes its home. This process is ours, so that can be the workspace's from the start."""
    if not os.environ.get("PREFECT_API_URL"):
        os.environ["PREFECT_HOME"] = str(Workspace.at(common.workspace).prefect)
    return common.workspace


@app.command
def stats(config: Annotated[CorpusConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """Count a text's tokens and n-grams, and plot Zipf's law."""
    _show_run(api.start(config, _prefect_home(common)), common)


@train.command
def lm(config: Annotated[LanguageModelConfig, Flat], *, common: Common = NO_FLAGS) -> None:
    """A language model: Kneser-Ney n-grams, a recurrent network, and their blend."""
    _show_run(api.start(config, _prefect_home(common)), common)


@app.command
def run(job_file: Path, /, *, common: Common = NO_FLAGS) -> None:
    """Run the job that a YAML file describes."""
    _show_run(api.run(job_file, workspace=_prefect_home(common)), common)


@app.command
def demo(*, common: Common = NO_FLAGS) -> None:
    """Train a language model on Python's own documentation, in about a minute and with no network."""
    _show_run(api.train("lm", "python-docs", workspace=_prefect_home(common)), common)


@app.command
def predict(
    model: str,
    /,
    *text: str,
    file: Path | None = None,
    output: Path | None = None,
    encoding: str = "utf-8",
    device: str = "cpu",
    options: Annotated[Generation, Flat] = Generation(),
    common: Common = NO_FLAGS,
) -> None:
    """Continue each text, or score it.

    Parameters
    ----------
    model
        A name (its champion), name:3, or a model folder.
    text
        Prompts. With none, the model starts from nothing.
    file
        Take the texts from this file, one a line.
    output
        Write the answers to this file: .csv, .tsv, .jsonl, or plain text.
    encoding
        The encoding of --file.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    from seqflow.sources.text import read_lines

    if file and text:
        raise InputError("Give texts or --file, not both.")
    if options.score and not (file or text):
        raise InputError("--score needs texts, or a --file of them.")
    if file and not file.exists():
        raise InputError(f"There is no file {file}. Check the path.")
    if file and output and output.exists() and output.samefile(file):
        raise InputError(f"--output would overwrite the input, {file}. Give it another name.")
    inputs = read_lines(file, encoding) if file else text or [""]
    answers = api.load(model, workspace=common.workspace, device=device).stream(inputs, **options.model_dump())
    write_answers(answers, output, as_json=common.json, alone=not file and len(text) <= 1)


@app.command
def evaluate(
    model: str, data: str, /, *, encoding: str = "utf-8", device: str = "auto", common: Common = NO_FLAGS
) -> None:
    """Score a model, its network and its baseline on data of your choice.

    Parameters
    ----------
    model
        A name (its champion), name:3, or a model folder.
    data
        A file, a folder, a glob, a URL, or a name from `seqflow datasets`.
    encoding
        The files' encoding.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    result = api.evaluate(model, data, workspace=common.workspace, device=device, encoding=encoding)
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
