"""How many rows of a file a loaded model answers in a second, reading included.

python answering.py WORKSPACE MODEL FILE
"""

import json
import sys
import time
from pathlib import Path

import seqflow

workspace, name, file = sys.argv[1:]
model, started = seqflow.load(name, workspace=workspace), time.perf_counter()
answers = model.predict(Path(file))
print(json.dumps({"rate": len(answers) / (time.perf_counter() - started)}))
