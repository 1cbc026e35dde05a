"""Mistakes get a short message and exit status 2, before any server starts."""

import subprocess
import sys

import pytest

from seqflow.cli import main
from seqflow.jobs.lm.config import LanguageModelConfig
from seqflow.sources.job_file import read_job_file


@pytest.fixture
def files(saved, prose, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEQFLOW_WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.setenv("SEQFLOW_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("PREFECT_HOME", "restored after the test")
    contents = {
        "good.txt": prose(100),
        "empty.txt": "",
        "short.txt": "kettles whistle loudly",
        "picture.png": b"\x89PNG\r\n\x1a\n\0\0",
        "gbk.txt": "冬天农夫在村口等雨。".encode("gbk"),
        "mirror/timemachine/timemachine.txt": "not the book",
        "twice.yaml": "job: lm\ndata: good.txt\nseed: 1\nseed: 2",
        "table.csv": "text,mood\na fine day,good\nnot my day,bad\n",
        "typo.yaml": "job: lm\ndata: good.txt\nminuts: 1",
        "job.yaml": "job: poet\ndata: good.txt",
        "broken.yaml": "job: lm\ndata: [",
        "devices.yaml": "job: lm\ndata: good.txt\ndevices: {evaluate: 'cuda:99'}",
    }
    for name, content in contents.items():
        saved(content, name)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("stats god.txt", ["no file", "good.txt"]),
        ("stats timemachin", ['"timemachine"']),
        ("stats empty.txt", ["empty.txt is empty"]),
        ("stats picture.png", ["picture.png", "binary"]),
        ("stats gbk.txt", ["gbk.txt", "--encoding"]),
        ("stats good.txt --encoding klingon", ["klingon"]),
        ("stats timemachine", ["wrong checksum", "SEQFLOW_MIRROR"]),
        ("stats good.txt --order 7", ["order", "6"]),
        ("stats good.txt other.txt", ["other.txt"]),
        ("stats good.txt --workspace good.txt", ["--workspace"]),
        ("train lm short.txt", ["short.txt", "3 words", "at least 100"]),
        ("train lm good.txt --tokens word --batch-size 64 --steps 64", ["at least 5,200", "--batch-size"]),
        ("train lm good.txt --max-tokens 5", ["--max-tokens", "at least 100"]),
        ("train lm good.txt --test empty.txt", ["empty.txt is empty"]),
        ("train lm good.txt --test good.txt", ["training data itself"]),
        ("train lm good.txt --minuts 1", ["--minuts", "--minutes"]),
        ("train lm good.txt --minutes 1 --epochs 1", ["one of them"]),
        ("train lm good.txt --minutes nan", ["minutes"]),
        ("train lm good.txt --split 1 0 0", ["--split"]),
        ("train lm good.txt --cell transformer", ["lstm"]),
        ("train lm good.txt --device cuda:99", ["cuda:99", "cpu"]),
        ("train lm good.txt --device gpu", ["gpu", "cuda"]),
        ("train lm good.txt --name ../outside", ["cannot be a name"]),
        ("train lm", ["data"]),
        ("run typo.yaml", ["typo.yaml", '"minutes"']),
        ("run job.yaml", ["poet", "lm"]),
        ("run broken.yaml", ["line 2"]),
        ("run devices.yaml", ["cuda:99"]),
        ("run twice.yaml", ['"seed"', "more than once"]),
        ("train lm good.txt --valid short.txt --test short.txt", ["same data"]),
        ("train lm sst5", ["train classifier sst5"]),
        ("train classifier table.csv --label stars", ['"text", "mood"', "--label"]),
        ("train classifier table.csv", ["2 usable rows"]),
        ("train classifier table.csv --precision 95", ["precision", "less than 1"]),
        ("stats ~nobody-here/a.txt", ["no file"]),
        ("predict nothing hello --output mirror", ["is a folder"]),
        ("run good.txt", ["job: lm"]),
        ("predict nothing hello", ["no models"]),
        ("predict nothing --top-p 2", ["top_p"]),
        ("predict nothing --file good.txt --output good.txt", ["overwrite"]),
        ("predict nothing hello --output table.csv", ["overwrite table.csv", "--force"]),
        ("train classifier table.csv --separator ;;", ["separator", "one character"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_explained(files, tmp_path, capsys, command, words):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    printed = capsys.readouterr()
    assert (stopped.value.code, printed.out) == (2, "")
    assert [word for word in words if word not in printed.err] == []
    assert len(printed.err.splitlines()) <= 3
    assert not (tmp_path / "workspace" / "artifacts").exists()


def test_help_imports_no_heavy_library():
    code = "import sys, seqflow.cli; print({'torch', 'mlflow', 'prefect', 'pyarrow', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_job_files_paths_are_beside_it_and_its_values_stay_as_written(saved):
    data = saved("text", "jobs/novel.txt")
    job, settings = read_job_file(saved("Job: lm\ndata: novel.txt\nname: no\nmax-tokens: 500\nseed:", "jobs/a.yaml"))
    config = LanguageModelConfig.parse(settings)
    assert (job, config.data, config.name, config.max_tokens) == ("lm", str(data), "no", 500)


@pytest.mark.parametrize(("given", "is_folder"), [("weights", True), ("none", False), ("maker/name", False)])
def test_a_job_files_pretrained_folder_is_beside_it(saved, given, is_folder):
    weights, _ = saved("{}", "jobs/weights/config.json").parent, saved("{}", "jobs/none/config.json")
    _, settings = read_job_file(saved(f"job: classifier\ndata: sst5\npretrained: {given}", "jobs/a.yaml"))
    assert settings["pretrained"] == (str(weights) if is_folder else given)


def test_a_setting_wins_over_its_preset():
    config = LanguageModelConfig(data="a.txt", preset="textbook", minutes=1, width=64)
    assert (config.width, config.epochs, config.steps, config.use) == (64, None, 35, "network")


@pytest.mark.parametrize(
    ("data", "name"),
    [("a/My Novel.TXT.gz", "My-Novel"), ("books/*.txt", "books"), ("https://example.org/红楼梦.txt?k=1", "红楼梦")],
)
def test_a_model_is_named_after_its_data(data, name):
    assert LanguageModelConfig(data=data).title == name
