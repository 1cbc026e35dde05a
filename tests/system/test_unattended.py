"""Schedules, serving and other servers, all real and on loopback."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pandas as pd
import pytest
from processes import ROOT, answers, free_port, interfaces, post, running, wait_until

import seqflow
from seqflow.base.workspace import Workspace
from seqflow.store.registry import Registry


def test_a_schedule_follows_a_url_and_moves_the_champion_only_when_it_should(web, saved, tmp_path, monkeypatch):
    def table(days):
        return pd.DataFrame(
            {"date": pd.date_range("2024-01-01", periods=days), "n": [day * day % 7 for day in range(days)]}
        )

    def runs(state):
        return post(f"{prefect}/api/flow_runs/count", flow_runs={"state": {"type": {"any_": [state]}}})

    def standing():
        versions = [(found["version"], found["champion"]) for found in seqflow.compare("meter", workspace=workspace)]
        return versions, pd.read_csv(tmp_path / "next.csv")["time"][0]

    web.replies["/meter.csv"], workspace = [table(100).to_csv(index=False).encode()], tmp_path / "café (2)%20"
    monkeypatch.setenv("http_proxy", web.url)  # which must see no call to Prefect or MLflow
    url = web.url.replace("://", "://me:hunter2@")
    job = saved(f"job: forecaster\ndata: {url}/meter.csv\npreset: debug\npredictions: next.csv\n", "job.yaml")
    with interfaces("schedule", job, "--every", "10s", workspace=workspace) as (prefect, mlflow):
        wait_until(lambda: runs("COMPLETED") >= 2)
        assert standing() == ([(1, True)], "2024-04-10")
        web.replies["/meter.csv"], so_far = [table(110).to_csv(index=False).encode()], runs("COMPLETED")
        wait_until(lambda: runs("RUNNING") > 1 or runs("COMPLETED") > so_far + 1 or standing()[1] != "2024-04-10")
        assert standing() == ([(1, False), (2, True)], "2024-04-20")
        assert not runs("FAILED") and not runs("CRASHED")
        wait_until(lambda: not runs("RUNNING"))
        run = seqflow.compare("meter", workspace=workspace)[0]["run_id"]
        assert answers(f"{mlflow}/get-artifact?run_uuid={run}&path=report.html")
    assert set(web.requests) == {"/meter.csv"}
    assert not [path for path in workspace.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("served")
    seqflow.train("lm", "python-docs", preset="debug", workspace=workspace)
    for job in ("classifier", "forecaster"):
        seqflow.run(ROOT / "examples" / f"{job}.yaml", workspace=workspace)
    seqflow.train("translator", ROOT / "examples/dates.tsv", preset="debug", use="network", workspace=workspace)
    return workspace


REQUESTS = {
    "python-docs": (["The"], {"seed": 1}),
    "tickets": (["my card was declined", ""], {}),
    "bakery": (["rye"], {"horizon": 3}),
    "dates": (["3 May 1999"], {"beam": 2}),
}


def flat(rows):
    return [next(iter(row.values())) if len(row.keys() - {"origin"}) == 1 else row for row in rows]


@pytest.mark.parametrize("name", REQUESTS)
def test_each_kind_of_model_answers_over_http_and_names_what_is_wrong(models, name):
    inputs, params = REQUESTS[name]
    expected = flat(seqflow.predict(name, inputs, workspace=models, **params))
    with running("seqflow", "serve", name, "--port", 0, "--workspace", models, stdout=subprocess.PIPE) as server:
        url = server.stdout.readline().split()[-1]
        with ThreadPoolExecutor(4) as clients:
            assert (
                list(clients.map(lambda _: post(url, inputs=inputs, params=params)["predictions"], range(8)))
                == [expected] * 8
            )
        for body, status, cause in [
            (b"{not json", 400, "not valid JSON"),
            (b'{"inputs": ["a"], "params": {"colour": 1}}', 400, "no setting .*colour"),
            (b'{"dataframe_records": [{"a": "x y z", "b": "u v w"}]}', 400, "column"),
            (b" " * 21_000_000, 413, "limit"),
        ]:
            reply = httpx.post(url, content=body, headers={"content-type": "application/json"}, trust_env=False)
            assert reply.status_code == status and re.search(cause, reply.json()["message"]), reply.text
        assert post(url, inputs=inputs, params=params)["predictions"] == expected


def test_the_server_follows_the_champion(models):
    seqflow.train("forecaster", [5.0] * 60, name="level", use="baseline", workspace=models)
    with running("seqflow", "serve", "level", "--port", 0, "--workspace", models, stdout=subprocess.PIPE) as server:
        url = server.stdout.readline().split()[-1]
        assert post(url, inputs=[])["predictions"][0]["time"] == 61
        seqflow.train("forecaster", [5.0] * 70, name="level", use="baseline", workspace=models)
        wait_until(lambda: post(url, inputs=[])["predictions"][0]["time"] == 71, 30)


def test_a_run_against_mlflow_over_http(prose, saved, tmp_path, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--workers",
        1,
        "--backend-store-uri",
        "sqlite:///m.db",
    ]
    with running(*command, cwd=tmp_path, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        wait_until(lambda: answers(f"{url}/health"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        for order in (1, 3):
            result = seqflow.train(
                "lm", saved(prose(300)), use="baseline", tokens="word", order=order, workspace=tmp_path / "w"
            )
        assert (result["version"], result["champion"]) == (2, True)
        assert seqflow.promote("text", 1, workspace=tmp_path / "elsewhere")["previous"] == 2
        with ThreadPoolExecutor() as threads, Registry(Workspace.at(tmp_path / "w")).publishing("text"):
            waiting = threads.submit(seqflow.promote, "text", 2, workspace=tmp_path / "elsewhere")
            assert not wait([waiting], 2).done
        assert waiting.result()["previous"] == 1
        assert seqflow.predict("text", "The", workspace=tmp_path / "elsewhere")[0]["text"].startswith("The")
    assert not Workspace.at(tmp_path / "w").store.exists()


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(prose, saved, tmp_path):
    corpus, address = saved(prose(20_000) * 8), f"tcp://127.0.0.1:{(port := free_port())}"
    local = seqflow.stats(corpus, workspace=tmp_path / "local")
    local_sweep = seqflow.sweep(ROOT / "examples/sweep.yaml", trials=6, minutes=10, workspace=tmp_path / "local")
    options = {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    worker = [
        "dask",
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        1,
        "--no-nanny",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with (
        running(
            "dask",
            "scheduler",
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            **options,
        ),
        running(*worker, **options) as doomed,
        running(*worker, **options),
        ThreadPoolExecutor(1) as killer,
    ):
        from distributed import Client

        with Client(address, set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            [victim] = [name for name, pid in client.run(os.getpid).items() if pid == doomed.pid]
            assert seqflow.stats(corpus, cluster=address, workspace=tmp_path / "spread")["data"] == local["data"]
            assert client.run(lambda dask_worker: dask_worker.state.executed_count)[victim] > 1

            killed = killer.submit(lambda: wait_until(lambda: client.processing()[victim]) and doomed.kill())
            spread = seqflow.sweep(
                ROOT / "examples/sweep.yaml", trials=6, minutes=10, cluster=address, workspace=tmp_path / "spread"
            )
            killed.result()
    assert (spread["sweep"], spread["scores"]) == (local_sweep["sweep"], local_sweep["scores"])


def test_two_runs_at_once_in_a_new_workspace(prose, saved, tmp_path):
    command = [
        sys.executable,
        "-m",
        "seqflow",
        "train",
        "lm",
        saved(prose(300)),
        "--preset",
        "debug",
        "--workspace",
        tmp_path / "w",
        "--json",
    ]
    both = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"}) for _ in range(2)
    ]
    results = [json.loads(process.communicate()[0]) for process in both]
    assert [(result["version"], result["champion"]) for result in results] == [(1, True)] * 2
    client = Registry(Workspace.at(tmp_path / "w")).client
    assert {run.info.status for run in client.search_runs([client.get_experiment_by_name("text").experiment_id])} == {
        "FINISHED"
    }
