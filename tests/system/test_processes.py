"""seqflow as separate processes: killed, deployed and packaged."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from processes import ROOT, answers, free_port, running, wait_until

import seqflow


def test_a_killed_run_resumes_and_writes_only_in_its_workspace(prose, saved, tmp_path):
    (home := tmp_path / "home").mkdir()
    command = ["seqflow", "train", "lm", saved(prose(500)), "--epochs", 40, "--width", 32, "--workspace", "w", "--json"]
    options = {"cwd": tmp_path, "env": os.environ | {"HOME": str(home)}}
    with running(*command, **options) as first:
        wait_until(lambda: list(tmp_path.glob("w/artifacts/checkpoints/*.safetensors")))
        first.kill()
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as second:
        output, progress = second.communicate()
    assert "resuming from step" in progress
    assert "Traceback" not in progress and "Warning" not in progress
    assert json.loads(output)["version"] == 1
    assert not list(tmp_path.glob("w/artifacts/checkpoints/*.safetensors"))
    assert {path.name for path in tmp_path.iterdir()} == {"home", "text.txt", "w"}
    assert not (home / ".prefect").exists()


def test_output_is_utf8_whatever_the_locale(saved):
    command = [sys.executable, "-m", "seqflow", "stats", saved("山羊 café")]
    assert "山 羊 café" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}).decode()


def test_the_deployments_run_on_a_real_server_and_worker(tmp_path):
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    settings = {"PREFECT_API_URL": api, "PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_SERVER_UI_ENABLED": "false"}
    options = {"env": os.environ | settings | {"SEQFLOW_WORKSPACE": str(tmp_path / "w")}, "cwd": tmp_path}
    shutil.copy(ROOT / "prefect.yaml", tmp_path)

    def prefect(*words):
        subprocess.run([sys.executable, "-m", "prefect", "--no-prompt", *words], check=True, timeout=180, **options)

    with running("prefect", "server", "start", "--host", "127.0.0.1", "--port", port, **options):
        wait_until(lambda: answers(f"{api}/health"))
        with running("prefect", "worker", "start", "--pool", "seqflow", "--type", "process", **options):
            wait_until(lambda: answers(f"{api}/work_pools/seqflow"))
            prefect("deploy", "--all")
            tickets = {"data": str(ROOT / "examples/tickets.csv"), "text": ["Subject", "Body"], "label": "Queue"}
            jobs = {
                "language-model": "python-docs",
                "forecaster": "sine",
                "translator": str(ROOT / "examples/dates.tsv"),
            }
            settings = {flow: {"data": data, "preset": "debug"} for flow, data in jobs.items()}
            settings |= {"classifier": tickets | {"preset": "debug"}, "corpus": {"data": "python-docs"}}
            for flow, own in settings.items():
                config = f"config={json.dumps(own)}"
                prefect("deployment", "run", f"{flow}/nightly", "-p", config, "--watch", "--watch-interval", "1")
    assert {found["name"] for found in seqflow.compare(workspace=tmp_path / "w")} == {
        "tickets",
        "python-docs",
        "sine",
        "dates",
    }
    assert seqflow.predict("tickets", "my card was declined", workspace=tmp_path / "w")[0]["label"] == "billing"
    assert seqflow.predict("python-docs", "The", workspace=tmp_path / "w")[0]["text"].startswith("The")


@pytest.mark.parametrize("links", ["with links", "without links"])
def test_the_wheel_holds_every_module_and_template_under_one_name(tmp_path, links):
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns("__pycache__", *(["flows", "tasks"] if links == "without links" else []))
    for folder in ("seqflow", "flows", "tasks"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=ignored)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    expected = {
        "seqflow/" + path.relative_to(source).as_posix().removeprefix("seqflow/")
        for folder in ("seqflow", "flows", "tasks")
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
