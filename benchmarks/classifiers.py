"""A classifier's accuracy, its speed of training beside the plain way, and its speed of answering."""

import json
import sys
from pathlib import Path

from common import ANSWERING, mirrored, run, run_parts, seqflow, state, textbook, train


def at_least(result, targets):
    print(
        f"      {result['name']}:",
        {member: round(scores["accuracy"], 4) for member, scores in result["scores"].items() if scores},
    )
    for member, target in targets.items():
        found = result["scores"][member]["accuracy"]
        state(f"{result['name']}, {member} accuracy", f"{found:.2%}", f"{target:.1%}", found >= target)


def imdb(workspace):
    at_least(train(workspace, "classifier", "imdb", "--minutes", 2), {"network": 0.895, "model": 0.917})
    reviews = mirrored("imdb/test.csv.gz")
    rate = run(sys.executable, ANSWERING, workspace, "imdb", reviews).output["rate"]
    state("reading, tokenizing and answering 25,000 reviews", f"{rate:,.0f} a second", "2,500", rate >= 2500)
    whole = seqflow(workspace, "predict", "imdb", "--file", reviews, "--output", Path(workspace, "answers.csv"))
    rate = 25_000 / whole.seconds
    state("the whole command, with starting and writing", f"{rate:,.0f} a second", "2,500", rate >= 2500)
    state("its memory", f"{whole.peak_megabytes:,.0f} MB", "under 2,000 MB", whole.peak_megabytes < 2000)


def classroom(workspace):
    result = train(workspace, "classifier", "imdb", "--preset", "textbook", "--name", "imdb-textbook")
    at_least(result, {"network": 0.85})
    [record] = Path(workspace).glob("data/stages/train-*/stage.json")
    training = json.loads(record.read_text(encoding="utf-8"))
    ours = training["epochs"] * result["data"]["splits"]["training"] / training["seconds"]
    theirs = textbook("classify", mirrored("imdb/train.csv.gz")).output["examples_per_second"]
    measured = f"{ours / theirs:.1f}x ({ours:.0f} against {theirs:.0f} texts a second)"
    state("speed of training, validation included", measured, "1.5x", ours / theirs >= 1.5)


def defaults(workspace):
    at_least(train(workspace, "classifier", "sst5"), {"model": 0.50})
    at_least(train(workspace, "classifier", "waimai"), {"model": 0.915})


run_parts(__doc__, imdb, classroom, defaults)
