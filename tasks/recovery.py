"""Closing the runs whose process died without a word, in MLflow and in Prefect.

A live run holds a lock in its workspace, which the system frees however its process ends.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.states import Crashed

from seqflow.progress import log
from seqflow.registry import Registry
from seqflow.workspace import Workspace

_OPEN: dict[str, Any] = {"state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}}}
_TIME_TO_TAKE_THE_LOCK = timedelta(minutes=1)
_WHY = "Its process ended without a word. The same command goes on from the last checkpoint."


def close_dead_runs(workspace: Workspace, registry: Registry) -> None:
    with workspace.gate():
        live = workspace.live_runs()
        dead = {path.stem for path in workspace.runs.glob("*.run")} - live
        closed = _close_in_mlflow(registry, live, dead) | _close_in_prefect(workspace, live, dead)
        for path in [path for path in workspace.runs.iterdir() if path.stem not in live]:
            path.unlink(missing_ok=True)
    if closed:
        log.info(f"Closed {len(closed)} earlier run{'s' * (len(closed) > 1)} whose process had died.")


def _close_in_mlflow(registry: Registry, live: set[str], dead: set[str]) -> set[str]:
    client, closed = registry.client, set[str]()
    if not (dead or registry.is_own):
        return closed
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments, "status = 'RUNNING'") if experiments else []
    for run in runs:
        flow_run = run.data.tags.get("prefect.flow_run_id")
        # A shared server also has other machines' runs, whose locks are not here.
        if flow_run in dead or (flow_run and registry.is_own and flow_run not in live):
            for own in [other for other in runs if other.data.tags.get("mlflow.parentRunId") == run.info.run_id] + [
                run
            ]:
                client.set_tag(own.info.run_id, "error", _WHY)
                client.set_terminated(own.info.run_id, "KILLED")
            closed.add(flow_run)
    return closed


def _close_in_prefect(workspace: Workspace, live: set[str], dead: set[str]) -> set[str]:
    closed, long_ago = set(), datetime.now(UTC) - _TIME_TO_TAKE_THE_LOCK
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter(**_OPEN)):
            # One that a worker has yet to start belongs to that worker.
            is_ours = run.parameters.get("workspace") == str(workspace.root) and (
                run.start_time or not run.deployment_id
            )
            never_locked = is_ours and str(run.id) not in live and run.state and run.state.timestamp < long_ago
            if str(run.id) in dead or never_locked:
                tasks = TaskRunFilter(
                    **{"flow_run_id": {"any_": [run.id]}, "state": {"type": {"any_": ["RUNNING", "PENDING"]}}}
                )
                for task in client.read_task_runs(task_run_filter=tasks):
                    client.set_task_run_state(task.id, Crashed(message=_WHY), force=True)
                client.set_flow_run_state(run.id, Crashed(message=_WHY), force=True)
                closed.add(str(run.id))
    return closed
