"""Each line's perplexity. Arguments: "kenlm" or a workspace; the model; the lines; and a table to write, if any."""

import csv
import json
import math
import sys
import time
from pathlib import Path

place, name, path, *output = sys.argv[1:]
if place == "kenlm":
    import kenlm

    model = kenlm.Model(name)

    def scored(lines):
        for line in lines:
            nats, tokens = model.score(line) * math.log(10), len(line.split()) + 1
            perplexity, bits = math.exp(-nats / tokens), -nats / math.log(2) / (len(line) + 1)
            yield {"text": line, "log_probability": nats, "tokens": tokens, "perplexity": perplexity, "bits": bits}
else:
    import seqflow

    model = seqflow.load(name, workspace=place)

    def scored(lines):
        return model.predict(lines, score=True)


if output:
    with Path(path).open(encoding="utf-8") as file, Path(output[0]).open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows(row.values() for row in scored(line.rstrip("\n") for line in file))
else:
    lines, started = Path(path).read_text(encoding="utf-8").splitlines(), time.perf_counter()
    rows = list(scored(lines))
    seconds = time.perf_counter() - started
    loss = sum(row["tokens"] * math.log(row["perplexity"]) for row in rows) / sum(row["tokens"] for row in rows)
    print(json.dumps({"seconds": seconds, "perplexity": math.exp(loss)}))
