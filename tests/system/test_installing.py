"""seqflow and its models outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from processes import ROOT


def environment(folder, requirements):
    """One that has only these packages and what they require. They are linked in, since torch is large to fetch."""
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    waiting, seen = list(map(Requirement, requirements)), set()
    while waiting:
        wanted = waiting.pop()
        if (key := (canonicalize_name(wanted.name), *sorted(wanted.extras))) in seen:
            continue
        seen.add(key)
        found = distribution(wanted.name)
        assert wanted.specifier.contains(found.version, prereleases=True)
        needs = map(Requirement, found.requires or [])
        waiting += [
            need
            for need in needs
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras))
        ]
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
    return folder / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_seqflow_trains_and_its_exports_need_only_their_requirements(tmp_path, origin):
    source, work = tmp_path / "source", shutil.copytree(ROOT / "examples", tmp_path / "work")
    for name in ("seqflow", "flows", "tasks"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    def run(*command, cwd=work):
        plain = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "SEQFLOW_WORKSPACE")}
        return subprocess.check_output(list(map(str, command)), cwd=cwd, env=plain, text=True)

    if origin == "git":
        for words in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "All"],
        ):
            run("git", *words, cwd=source)
    else:
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    own = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    programs = environment(tmp_path / "installed", [*own, "pip", "setuptools"])
    package = f"git+{source.as_uri()}" if origin == "git" else next(tmp_path.glob("*.whl"))
    run(programs / "python", "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation", package)

    jobs = {
        "wheel": {"python-docs": ["lm", "python-docs"], "bakery": ["forecaster", "bakery.csv"]},
        "git": {
            "tickets": ["classifier", "tickets.csv", "--text", "Body", "--label", "Queue"],
            "dates": ["translator", "dates.tsv"],
        },
    }
    for name, words in jobs[origin].items():
        run(programs / "seqflow", "train", *words, "--preset", "debug", "--use", "network")
        assert json.loads(run(programs / "seqflow", "predict", name, "rye", "--json").splitlines()[0])
        run(programs / "seqflow", "export", name, f"{name}-model")
        bare = environment(
            tmp_path / name, (work / f"{name}-model" / "requirements.txt").read_text(encoding="utf-8").split()
        )
        code = f"import mlflow.pyfunc; print(len(mlflow.pyfunc.load_model('{name}-model').predict(['rye'])))"
        assert int(run(bare / "python", "-c", code)) >= 1
