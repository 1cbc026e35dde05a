"""The digest of seqflow's own source, which is part of every stage's key."""

import functools
from importlib import import_module
from pathlib import Path

import seqflow
from seqflow.base.files import folder_digest, value_digest


@functools.cache
def source_digest() -> str:
    package = Path(seqflow.__file__).parent
    folders = (package, *(Path(str(import_module(f"seqflow.{name}").__file__)).parent for name in ("flows", "tasks")))
    return value_digest([folder_digest(folder, f"**/*.{kind}") for folder in folders for kind in ("py", "html", "css")])
