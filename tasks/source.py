"""The digest of seqflow's own source, which is part of every stage's key."""

import functools
from pathlib import Path

import seqflow
from seqflow.files import folder_digest, value_digest


@functools.cache
def source_digest() -> str:
    here = Path(__file__).resolve().parent
    folders = (Path(seqflow.__file__).parent, here, here.parent / "flows")
    return value_digest([folder_digest(folder, f"**/*.{kind}") for folder in folders for kind in ("py", "html", "css")])
