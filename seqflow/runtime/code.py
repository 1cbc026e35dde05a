"""The code that a stage depends on: the modules that it imports, near or far, and the versions of their libraries."""

import functools
import importlib.metadata
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from seqflow.base.files import file_digest, value_digest

_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_SHAPES_NO_OUTPUT = re.compile(r"seqflow\.(jobs$|(api|operations|flows|tasks|runtime|serving|store)\b)|prefect|mlflow")
"""What runs and records a stage, and the list of all jobs."""


def code_digest(modules: Iterable[str]) -> str:
    """Imports are followed within seqflow, and within the packages of `modules`."""
    found, waiting = dict[str, str](), list(modules)
    own = {"seqflow", *(name.partition(".")[0] for name in waiting)}
    while waiting:
        if (name := waiting.pop()) in found:
            continue
        if (package := name.partition(".")[0]) in own:
            found[name], imported = _module(name)
            waiting += [other for other in imported if not _SHAPES_NO_OUTPUT.match(other)]
        elif package not in sys.stdlib_module_names:
            found[package] = library_version(package)
    return value_digest(found)


@functools.cache
def _module(name: str) -> tuple[str, list[str]]:
    """Its digest, with that of templates of the same name, and what it may import. It is not imported for that."""
    package, *parts = name.split(".")
    top = Path(sys.modules[package].__file__ or "")
    places = [top]
    if parts:
        # flows and tasks are packages whose folders lie elsewhere.
        inner = getattr(sys.modules.get(name), "__file__", None) or top.parent.joinpath(*parts).with_suffix(".py")
        places = [Path(inner), top.parent.joinpath(*parts, "__init__.py")]
    for path in (path for path in places if path.is_file()):
        imported = []
        for source, names, plain in _IMPORT.findall(path.read_text(encoding="utf-8")):
            source = (
                ".".join([*name.split(".")[: -source.count(".", 0, 2)], source.lstrip(".")])
                if source[:1] == "."
                else source
            )
            imported += [source or plain, *(f"{source}.{one}" for one in re.findall(r"\w+", names))]
        return value_digest(sorted(map(file_digest, path.parent.glob(f"{path.stem}.*")))), imported
    return "", []


@functools.cache
def library_version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # its distribution has another name, or it is optional
        return ""
