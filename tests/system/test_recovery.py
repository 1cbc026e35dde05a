"""Runs that are killed, cancelled or out of disk."""

import json
import os
import random
import resource
import signal
import subprocess
import time

import pytest
from processes import interfaces, post, running, wait_until

import seqflow
from seqflow.base.files import folder_digest
from seqflow.base.workspace import Workspace
from seqflow.store.lookup import model_folder
from seqflow.store.registry import Registry

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("recovery")
    with interfaces("ui", workspace=workspace) as (prefect, _):
        yield Workspace.at(workspace), f"{prefect}/api"


def open_runs(workspace, api):
    client = Registry(workspace).client
    in_mlflow = client.search_runs([found.experiment_id for found in client.search_experiments()], "status = 'RUNNING'")
    return len(in_mlflow) + post(
        f"{api}/flow_runs/count", flow_runs={"state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}}
    )


def weights(name, workspace):
    return folder_digest(model_folder(name, workspace) / "data")


def test_killed_at_twenty_random_moments(live, prose, saved):
    (workspace, api), chance, path = live, random.Random(0), saved("")
    settings = {"epochs": 2, "width": 16, "tokens": "word", "name": "killed", "workspace": workspace.root}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    saved(prose(200))
    length = sum(stage["seconds"] for stage in seqflow.train("lm", path, **settings)["stages"])
    for turn in range(1, 21):
        saved(prose(200 + 20 * turn))
        with running("seqflow", "train", "lm", path, *flags, **PIPES) as process:
            wait_until(workspace.live_runs)
            time.sleep(chance.uniform(0, 1.2 * length))
            process.kill()
        assert seqflow.predict("killed", "The", workspace=workspace.root)[0]["text"]
        assert seqflow.train("lm", path, **settings)["version"] == turn + 1
        assert not open_runs(workspace, api)


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill"])
def test_the_same_command_ends_with_the_weights_of_a_run_never_interrupted(live, prose, saved, tmp_path_factory, how):
    workspace, api = live
    settings = {"epochs": 60, "width": 32, "tokens": "word", "seed": sum(map(ord, how)), "name": how}
    path = saved(prose(1500))
    command = ["seqflow", "train", "lm", path, "--workspace", workspace.root, "--json"]
    command += [word for name, value in settings.items() for word in (f"--{name}", value)]
    with running(*command, **PIPES) as process:
        wait_until(lambda: list(workspace.checkpoints.glob("*.safetensors")))
        [run] = workspace.live_runs()
        if how == "cancel":
            post(f"{api}/flow_runs/{run}/set_state", state={"type": "CANCELLING"})
        else:
            os.kill(process.pid, signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    wait_until(lambda: not open_runs(workspace, api), 40)
    [state] = [found["state_type"] for found in post(f"{api}/flow_runs/filter", flow_runs={"id": {"any_": [run]}})]
    assert state == ("CANCELLED" if how == "cancel" else "CRASHED")
    with running(*command, **PIPES) as process:
        output, progress = process.communicate()
    assert "resuming from step" in progress and json.loads(output)["version"] == 1
    seqflow.train("lm", path, workspace=(untouched := tmp_path_factory.getbasetemp() / "untouched"), **settings)
    assert weights(how, workspace.root) == weights(how, untouched)


@pytest.mark.parametrize("room", [20_000, 1_500_000])
def test_a_write_that_fails_harms_nothing(live, prose, saved, room):
    """A limit on a file's size stands in for a full disk. The small one stops the store, the large one a checkpoint."""
    (workspace, api), name = live, f"full-{room}"
    seqflow.train("lm", path := saved(prose(300)), name=name, use="baseline", workspace=workspace.root)
    before = weights(name, workspace.root)
    command = [
        "seqflow",
        "train",
        "lm",
        path,
        "--name",
        name,
        "--width",
        400,
        "--epochs",
        1,
        "--seed",
        room,
        "--workspace",
        workspace.root,
    ]
    with running(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), **PIPES
    ) as process:
        process.communicate()
    assert process.returncode == 1 and weights(name, workspace.root) == before
    assert seqflow.train("lm", path, name=name, preset="debug", workspace=workspace.root)["version"] == 2
    assert not open_runs(workspace, api)
