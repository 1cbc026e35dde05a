"""What makes a function a stage: a Prefect task, a child run in MLflow, and a folder that is made only once.

The folder is named by a hash of all the function's arguments and of the package's source, and appears by an
atomic rename. So unchanged work is skipped, and nothing stale or half-written is ever read.
"""

import functools
import inspect
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from filelock import FileLock
from prefect import State, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed
from prefect.utilities.engine import link_state_to_task_run_result

from seqflow.base.files import atomic, folder_digest, read_json, value_digest, write_json
from seqflow.base.memory import release_freed_memory
from seqflow.base.progress import log
from seqflow.base.settings import Settings
from seqflow.base.workspace import Workspace
from seqflow.runtime.source import source_digest
from seqflow.runtime.tracking import Run, current_run

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Metadata = dict[str, Any]

METADATA_FILE = "stage.json"
_LISTING_FILE = ".listing"
MODEL_FOLDER = "model"
_NOT_LOGGED = ("train", "valid", "test", "examples", _LISTING_FILE)
_LARGEST_LOGGED_FILE = 2_000_000


@dataclass
class Output:
    """What one stage hands to the next: a path, never data."""

    stage: str
    folder: Path
    digest: str
    model_id: str | None = None
    weights: str = ""
    """The digest of its model."""

    @property
    def metadata(self) -> Metadata:
        return dict(read_json(self.folder / METADATA_FILE))

    @property
    def model(self) -> Path:
        return self.folder / MODEL_FOLDER


@dataclass
class StageContext:
    """Where a stage works."""

    folder: Path
    """Becomes the output on success, and is removed otherwise."""
    checkpoint: Path
    """Survives a failure, for the next run of the same stage to go on from."""

    @property
    def model(self) -> Path:
        return self.folder / MODEL_FOLDER


@dataclass
class StageRun:
    """One pass through a stage."""

    run: Run
    cached: bool = False
    state: str | None = None
    """What Prefect should call its end, if it is more than completed."""

    def returning(self, result: Result) -> Result:
        """Prefect takes a returned state as the task's own, and `stage_task` unwraps it for the caller."""
        name = self.state or "Cached" * self.cached
        return cast(Result, Completed(name=name, data=result)) if name else result


def _stage_name(function: Callable[..., Any]) -> str:
    """clean_text and clean_table are both the clean stage."""
    return function.__name__.partition("_")[0]


def stage_task(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    # Prefect's own cache would miss a changed file or helper, and would pickle results.
    as_task = task(name=_stage_name(function), cache_policy=NO_CACHE, persist_result=False)(function)

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        result: Any = as_task(*args, **kwargs)
        if isinstance(result, State):
            state, result = result, result.result()
            link_state_to_task_run_result(state, result)  # keeps the edge in the UI's graph
        return cast(Result, result)

    return call


@contextmanager
def stage_run(name: str, device: str = "cpu") -> Iterator[StageRun]:
    """Time a stage, and record it in a child run and in the flow's result."""
    parent, started = current_run(), time.perf_counter()
    with parent.child(name) as run:
        yield (own := StageRun(run))
        run.log(
            metadata={"stage_seconds": time.perf_counter() - started},
            tags={"device": device, "cached": own.cached},
        )
    seconds = time.perf_counter() - started
    parent.stages.append({"name": name, "seconds": round(seconds, 3), "cached": own.cached, "device": device})
    line = f"{name:<10} {'cached' if own.cached else f'{seconds:.1f} s':>8}  {device}"
    log.info(line)
    get_run_logger().info(line)


def stage(work: Callable[Concatenate[StageContext, Arguments], Metadata]) -> Callable[Arguments, Output]:
    """`work` fills the draft that is its first argument, and returns metadata about what it made."""
    name, signature = _stage_name(work), inspect.signature(work)
    signature = signature.replace(parameters=list(signature.parameters.values())[1:])

    @functools.wraps(work)
    def run_or_reuse(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Output:
        arguments = signature.bind(*args, **kwargs).arguments
        with stage_run(name, arguments.get("device", "cpu")) as own:
            own.run.log(_parameters(arguments))
            output, own.cached = build(own.run.workspace, work, **arguments)
            _record(own.run, output)
        return own.returning(output)

    run_or_reuse.__signature__ = signature  # type: ignore[attr-defined]
    return stage_task(run_or_reuse)


def build(workspace: Workspace, work: Callable[..., Metadata], /, **arguments: Any) -> tuple[Output, bool]:
    """The stage's output, and whether it was there already."""
    name = _stage_name(work)
    key = value_digest(
        [source_digest(), work.__name__, {label: _identity(label, value) for label, value in arguments.items()}]
    )
    folder = (workspace.reports if name == "report" else workspace.stages) / f"{name}-{key[:16]}"
    workspace.locks.mkdir(parents=True, exist_ok=True)
    # A second run that needs the same output waits for it, and so no two share a checkpoint.
    with FileLock(workspace.locks / folder.name):
        if not (was_there := _is_whole(folder)):
            shutil.rmtree(folder, ignore_errors=True)
            with atomic(folder) as draft:
                draft.mkdir()
                metadata = work(StageContext(draft, workspace.checkpoints / f"{folder.name}.safetensors"), **arguments)
                write_json(draft / METADATA_FILE, metadata)
                write_json(draft / _LISTING_FILE, _listing(draft))
            release_freed_memory()
        for used in workspace.checkpoints.glob(f"{folder.name}.*"):
            used.unlink()
    output = Output(name, folder, key)
    if output.model.is_dir():
        # Under --minutes the same settings give other weights, so later stages must depend on the weights.
        output.weights = folder_digest(output.model)
        output.digest = value_digest([key, output.weights])
    return output, was_there


def _listing(folder: Path) -> dict[str, int]:
    """Each file's size; but a report's changes, when a run writes into it how its model stands."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size * (path.suffix != ".html") for path in files}


def _is_whole(folder: Path) -> bool:
    """People move a report away, or save over a table that they opened."""
    return (folder / _LISTING_FILE).is_file() and read_json(folder / _LISTING_FILE).items() <= _listing(folder).items()


def _identity(label: str, value: Any) -> Any:
    if isinstance(value, Output):
        return value.digest
    if isinstance(value, Settings):
        return value.model_dump(mode="json")
    if isinstance(value, list):
        return [_identity(label, item) for item in value]
    if callable(value):
        return f"{value.__module__}.{value.__name__}"
    # The kind of device shapes the result; which one of that kind does not.
    return value.partition(":")[0] if label == "device" else value


def _parameters(arguments: dict[str, Any]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for label, value in arguments.items():
        if isinstance(value, Settings):
            parameters |= value.model_dump(mode="json")
        elif not isinstance(value, Output | list) and not callable(value):
            parameters[label] = value
    return parameters


def _record(run: Run, output: Output) -> None:
    """Large files, and the user's own text, stay in the workspace; the run says where."""
    run.log(metadata=output.metadata, tags={"folder": output.folder})
    files = [path for path in output.folder.iterdir() if path.is_file() and path.stem not in _NOT_LOGGED]
    run.log_files([path for path in files if path.stat().st_size <= _LARGEST_LOGGED_FILE])
    if output.weights:
        name = {"train": "network", "evaluate": "model"}.get(output.stage, output.stage)
        output.model_id = run.log_model(output.model, name, output.weights)
