"""The seconds that seqflow takes to encode a table's texts: WORKSPACE MODEL TABLE."""

import json
import sys
import time

import pandas as pd

from seqflow.base.memory import keep_freed_memory
from seqflow.base.workspace import Workspace
from seqflow.jobs.classifier.embedding import SentenceEncoder
from seqflow.sources.pretrained import resolve

keep_freed_memory()
workspace, texts = Workspace.at(sys.argv[1]), pd.read_csv(sys.argv[3])["text"].tolist()
encoder = SentenceEncoder(workspace.pretrained / resolve(sys.argv[2], workspace).key, "cpu")
encoder.embed([])
started = time.perf_counter()
encoder.embed(texts)
print(json.dumps({"seconds": time.perf_counter() - started}))
