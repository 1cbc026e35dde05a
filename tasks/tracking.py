"""MLflow's record of a flow run: one parent run, and a child run for each stage."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlflow.entities import LoggedModelOutput, Metric, Param, RunTag
from prefect.runtime import flow_run

from seqflow import __version__
from seqflow.registry import Registry
from seqflow.settings import FlowConfig
from seqflow.workspace import Workspace

_current: ContextVar["Run"] = ContextVar("run")


@dataclass
class Run:
    """An MLflow run. It is named by its id in every call, since MLflow's active run belongs to one thread."""

    workspace: Workspace
    registry: Registry
    experiment_id: str
    id: str
    stages: list[dict[str, Any]] = field(default_factory=list)
    is_aside: bool = False
    """Whether the stages now running are for another model than this run's own."""

    def log(
        self,
        parameters: Mapping[str, Any] | None = None,
        facts: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Every number in `facts` becomes a metric."""
        now = int(time.time() * 1000)
        self.registry.client.log_batch(
            self.id,
            [Metric(name, value, now, step) for name, value, step in _numbers(facts or {})],
            [Param(name, str(value)[:6000]) for name, value in (parameters or {}).items() if value is not None],
            [RunTag(name, str(value)[:5000]) for name, value in (tags or {}).items()],
        )

    def log_files(self, files: list[Path]) -> None:
        for file in files:
            self.registry.client.log_artifact(self.id, str(file))

    def log_model(self, folder: Path, name: str, digest: str) -> str:
        """Record the model as this run's output, and return its id. The same model is stored only once."""
        client = self.registry.client
        same = f"tags.digest = '{digest}' AND name = '{name}' AND status = 'READY'"
        stored = client.search_logged_models([self.experiment_id], same, max_results=1)
        model_id: str = stored[0].model_id if stored else self._store_model(folder, name, digest)
        client.log_outputs(self.id, [LoggedModelOutput(model_id, 0)])
        return model_id

    def _store_model(self, folder: Path, name: str, digest: str) -> str:
        from seqflow.serving import save_mlflow_model  # it brings torch, which counting a corpus does without

        client = self.registry.client
        model_id: str = client.create_logged_model(self.experiment_id, name, self.id, {"digest": digest}).model_id
        try:
            with tempfile.TemporaryDirectory(dir=self.workspace.mlflow) as scratch:
                save_mlflow_model(folder, Path(scratch, "model"), self.id, model_id)
                client.log_model_artifacts(model_id, str(Path(scratch, "model")))
        except BaseException:
            client.finalize_logged_model(model_id, "FAILED")
            raise
        client.finalize_logged_model(model_id, "READY")
        return model_id

    def result(self, config: FlowConfig, report: Path, data: dict[str, Any]) -> dict[str, Any]:
        """What every flow returns."""
        return {
            "name": config.title,
            "run_id": self.id,
            "report": str(report),
            "data": data,
            "stages": self.stages,
        }

    @contextmanager
    def aside(self) -> Iterator[None]:
        self.is_aside = True
        try:
            yield
        finally:
            self.is_aside = False

    @contextmanager
    def child(self, name: str) -> Iterator["Run"]:
        tags = {"mlflow.parentRunId": self.id, "stage": name}
        with _opened(self.workspace, self.registry, self.experiment_id, name, tags) as run:
            yield run


def current_run() -> Run:
    return _current.get()


@contextmanager
def tracked(config: FlowConfig, workspace: str | None) -> Iterator[Run]:
    """Open the parent run, under which the tasks called inside this record themselves."""
    place = Workspace.at(workspace)
    registry = Registry(place)
    tags = {
        "job": config.job,
        "mlflow.source.name": f"seqflow {__version__}",
        "prefect.flow_run_id": str(flow_run.id),
        "prefect.flow_run_name": str(flow_run.name),
    }
    with _opened(place, registry, registry.experiment(config.title), config.title, tags) as run:
        token = _current.set(run)
        try:
            yield run
        finally:
            _current.reset(token)


@contextmanager
def _opened(
    workspace: Workspace, registry: Registry, experiment_id: str, name: str, tags: dict[str, str]
) -> Iterator[Run]:
    client = registry.client
    run = Run(
        workspace,
        registry,
        experiment_id,
        client.create_run(experiment_id, tags=tags, run_name=name).info.run_id,
    )
    status = "KILLED"
    try:
        yield run
        status = "FINISHED"
    except Exception as error:
        status = "FAILED"
        run.log(tags={"error": error})
        raise
    finally:
        client.set_terminated(run.id, status)


def _numbers(facts: Mapping[str, Any], prefix: str = "", step: int = 0) -> Iterator[tuple[str, float, int]]:
    """Nested names join with "_". A list of records that have a `step` is a curve, and one of numbers is numbered."""
    for key, value in facts.items():
        if key in ("details", "layout"):  # the report's, and a reader's
            continue
        name = prefix + key.replace(" ", "_")
        if isinstance(value, int | float):
            yield name, float(value), step
        elif isinstance(value, Mapping):
            yield from _numbers(value, f"{name}_", step)
        elif isinstance(value, list):
            for place, item in enumerate(value, start=1):
                if isinstance(item, int | float):
                    yield f"{name}_{place}", float(item), step
                elif isinstance(item, Mapping) and "step" in item:
                    yield from _numbers(item, prefix, item["step"])
