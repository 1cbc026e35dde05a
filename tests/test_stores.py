"""MLflow's and Prefect's stores, as several machines and odd folders use them."""

import functools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest

import seqflow
from seqflow.base.ports import listen
from seqflow.base.workspace import Workspace
from seqflow.runtime.orchestration import Server, prefect_session
from seqflow.store.registry import Registry


@pytest.fixture(scope="module")
def registry(flow_workspace):
    return Registry(Workspace.at())


def test_any_fact_becomes_a_metric_of_its_own(registry):
    from seqflow.runtime.tracking import Run  # here, since importing Prefect makes its home

    keys = ["a, b", "a; b", "a b", "a_b", "A_b", "", ".", "..", "../x", "a//b", "/", "x\n", "€ (%)", "\ud83d", 7]
    keys += ["k" * 300 + "1", "k" * 300 + "2"]
    metadata = {key: place for place, key in enumerate(keys)} | {"a": {"b": -1}}
    experiment = registry.experiment("metadata")
    run = Run(Workspace.at(), registry, experiment, registry.client.create_run(experiment).info.run_id)
    run.log(metadata=metadata)
    run.log(metadata={"curve": [{"step": step, "loss, raw": -2} for step in (1, 2)]})
    metrics = registry.client.get_run(run.id).data.metrics
    assert sorted(metrics.values()) == list(range(-2, len(keys))) and metrics["a_b"] == 2
    with registry.publishing("metadata"):
        assert "metadata (publishing)" not in registry.names()


def test_two_workspaces_on_one_store_never_publish_at_once(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.uri)
    monkeypatch.setattr("seqflow.store.lease.LEASE_SECONDS", 1.0)
    monkeypatch.setattr("seqflow.store.lease._POLL_SECONDS", 0.02)
    machines, events = [Registry(Workspace.at(tmp_path / name)) for name in "abc"], []
    registry.client.create_registered_model("race (publishing)", {"holder": "one that was killed"})

    def publish(machine):
        machine.experiment("race")
        with machine.publishing("race"), machine.publishing("another name"):
            events.append("in")
            time.sleep(1.5 if len(events) == 1 else 0.1)  # a live holder may outlast the lease
            events.append("out")

    with ThreadPoolExecutor() as threads:
        list(threads.map(publish, machines))
    assert events == ["in", "out"] * 3
    assert not [found.name for found in registry.client.search_registered_models() if " " in found.name]


def test_a_holder_that_was_killed_does_not_hold_up_its_own_workspace(registry):
    script = (
        "import os, seqflow.store.registry as r\n"
        "with r.Registry(r.Workspace.at()).publishing('killed'):\n    os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    started = time.monotonic()
    with registry.publishing("killed"):
        assert time.monotonic() - started < 10


def test_searches_read_every_page(registry, prose, saved, monkeypatch):
    for order in (1, 2):
        seqflow.train("lm", saved(prose(200)), name="paged", use="baseline", tokens="word", order=order)
    registry.client.create_registered_model("unused")

    def found():
        return registry.names(), registry.experiment_ids(), len(registry.versions("paged")), seqflow.prune()

    whole = found()
    monkeypatch.setattr("seqflow.store.registry.PAGE_SIZE", 1)
    assert found() == whole


def test_a_database_keeps_no_model_in_the_current_folder(registry, tmp_path, monkeypatch):
    registry.client.create_experiment("strayed", str(tmp_path / "mlruns" / "7"))
    for uri in ("postgresql://db/m", "postgresql+psycopg://db/m", "mysql+pymysql://db/m"):
        monkeypatch.setattr(registry, "uri", uri)
        for name in ("strayed", uri.partition(":")[0]):
            location = registry.client.get_experiment(registry.experiment(name)).artifact_location
            assert location == (Workspace.at().mlflow / "files").as_uri()


def test_recovery_closes_all_its_own_dead_runs_and_no_other_machines(registry, monkeypatch):
    from prefect import flow, get_client
    from prefect.states import Running

    from seqflow.runtime.recovery import close_dead_runs

    monkeypatch.setattr("seqflow.runtime.recovery._TIME_TO_TAKE_THE_LOCK", timedelta(0))
    monkeypatch.setattr("seqflow.store.registry.PAGE_SIZE", 1)
    workspace = Workspace.at()

    @flow
    def idle(workspace): ...

    def states():
        close_dead_runs(workspace, registry)
        in_prefect = [client.read_flow_run(run.id).state.type.value for run in runs]
        return list(zip(in_prefect, [registry.client.get_run(run).info.status for run in tracked], strict=True))

    with prefect_session(workspace, lambda: None), get_client(sync_client=True) as client:
        read = type(client).read_flow_runs
        monkeypatch.setattr(type(client), "read_flow_runs", functools.partialmethod(read, limit=1))
        runs = [
            client.create_flow_run(idle, parameters={"workspace": str(workspace.root)}, state=Running()) for _ in "abc"
        ]
        tags = [{"prefect.flow_run_id": str(run.id)} for run in runs]
        tracked = [registry.client.create_run(registry.experiment("idle"), tags=own).info.run_id for own in tags]
        workspace.runs.mkdir(exist_ok=True)
        for run in runs[:2]:
            (workspace.runs / f"{run.id}.run").touch()
        with monkeypatch.context() as shared_server:
            shared_server.setattr(Server, "temporary", None)
            assert states() == [("CRASHED", "KILLED")] * 2 + [("RUNNING", "RUNNING")]
        assert states()[2][0] == "CRASHED"


def test_a_run_in_an_odd_folder_behind_a_proxy_from_inside_a_uv_project(web, prose, saved, tmp_path):
    for name in ("uv.lock", "pyproject.toml"):
        saved("# private\n", name)
    web.replies["http://data.invalid/tale.txt"] = [prose(200).encode()]
    workspace = tmp_path / "café (2) a%20b 100%"
    command = ["train", "lm", "http://data.invalid/tale.txt", "--use", "baseline", "--workspace", workspace]
    proxy = {"HTTP_PROXY": web.url, "http_proxy": web.url, "NO_PROXY": "intranet", "no_proxy": "intranet"}
    subprocess.run(
        [sys.executable, "-m", "seqflow", *command], cwd=tmp_path, env=os.environ | proxy, check=True, timeout=180
    )
    assert set(web.requests) == {"http://data.invalid/tale.txt"}
    assert {path.name for path in tmp_path.iterdir()} == {"uv.lock", "pyproject.toml", workspace.name}
    exported = seqflow.export("tale", tmp_path / "exported", workspace=workspace)
    assert not [*exported.rglob("uv.lock"), *exported.rglob("pyproject.toml")]
    assert seqflow.predict("tale", "The", workspace=workspace.rename(tmp_path / "%41%2F?"))


def test_a_prefect_server_that_is_silent_is_named_without_a_traceback(flow_workspace, monkeypatch):
    monkeypatch.setattr("seqflow.runtime.orchestration.ANSWER_SECONDS", 0.1)
    with listen(0) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/api"
        with pytest.raises(ConnectionError, match="stopped answering"), prefect_session(Workspace.at(), lambda: None):
            httpx.get(url, timeout=0.1, trust_env=False)
        monkeypatch.setenv("PREFECT_API_URL", url)
        with pytest.raises(seqflow.InputError, match="No Prefect server answers"):
            seqflow.stats(["a text"])


def test_the_server_of_prefect_config_set_is_used(flow_workspace, saved, tmp_path):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    with prefect_session(Workspace.at(), lambda: None), get_client(sync_client=True) as client:
        saved(f'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "{client.api_url}"\n', "home/profiles.toml")
        command = [sys.executable, "-m", "seqflow", "stats", saved("a text", "profiled.txt"), "--workspace", tmp_path]
        own = {name: value for name, value in os.environ.items() if name != "PREFECT_PROFILES_PATH"}
        subprocess.run(command, env=own | {"PREFECT_HOME": str(tmp_path / "home")}, check=True)
        assert client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"like_": "profiled"}))
