"""Reading a job file."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import yaml

from seqflow.base.errors import InputError
from seqflow.base.settings import is_url
from seqflow.sources.catalogue import CATALOGUE
from seqflow.sources.text import read_lines

MAX_JOB_FILE_BYTES = 100_000
MAX_ALIASES = 12


def read_job_file(path: Path) -> tuple[str, dict[str, Any]]:
    """The job's name and its settings. A relative path in it is looked for beside the file first."""
    if not path.is_file():
        raise InputError(f"There is no job file {path}. Check the path.")
    if path.stat().st_size > MAX_JOB_FILE_BYTES:
        raise InputError(f"{path} is too large for a job file, whose limit is {MAX_JOB_FILE_BYTES:,} bytes.")
    lines = list(read_lines(path, "utf-8"))
    try:
        # Aliases of aliases make a few lines stand for billions of values.
        if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan("\n".join(lines))) > MAX_ALIASES:
            raise InputError(f"{path} has over {MAX_ALIASES} aliases, which is the limit. Write the values out.")
        # Every value is read as text and left to the settings, or YAML would turn `name: no` into False.
        content = yaml.load("\n".join(lines), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a job file.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not valid YAML: it has a control character.") from None
    keys = [match[1].lower().replace("-", "_") for line in lines if (match := re.match(r"([\w-]+) *:", line))]
    for key in sorted({key for key in keys if keys.count(key) > 1} if isinstance(content, dict) else ()):
        raise InputError(f'{path} sets "{key}" more than once. Keep one.')
    entries = content.items() if isinstance(content, dict) else ()
    settings = {key.lower().replace("-", "_"): value for key, value in entries if value not in ("", "null", "~")}
    if "job" not in settings:
        raise InputError(f"{path} must name its job and its data, as in:\n  job: lm\n  data: novel.txt")
    for key in settings:
        if key in ("data", "valid", "test", "glossary") or key.endswith("_file"):
            settings[key] = _beside(path, key, settings[key])
    if isinstance(output := settings.get("predictions"), str):
        settings["predictions"] = str(path.parent / os.path.expanduser(output))
    if isinstance(weights := settings.get("pretrained"), str) and weights not in ("auto", "none"):
        settings["pretrained"] = str(folder) if (folder := path.parent / weights).is_dir() else weights
    return str(settings.pop("job")).lower(), settings


def _beside(job_file: Path, key: str, source: object) -> str:
    if not isinstance(source, str):
        raise InputError(f'In {job_file}, "{key}" must be one path, folder, glob, URL or name.')
    if is_url(source):
        return source
    beside = job_file.parent / source
    # As on the command line, only a file hides a name from the catalogue; a folder does not.
    is_there = beside.is_file() if source in CATALOGUE else beside.exists() or glob.glob(str(beside), recursive=True)
    return str(beside) if is_there else source
