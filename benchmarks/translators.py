"""A translator's BLEU, its speed beside the plain way, and what attention and teacher forcing are worth."""

import json
import sys
from pathlib import Path

from common import ANSWERING, mirrored, run, run_parts, state, textbook, train


def scored(workspace, name, *options):
    result = train(workspace, "translator", name, *options)
    print(
        f"      {name}",
        *options,
        {member: {key: round(value, 2) for key, value in own.items()} for member, own in result["scores"].items()},
    )
    return result["scores"]["model"]


def speed(workspace, target):
    """Of the last training in the workspace, validation included."""
    record = max(Path(workspace).glob("data/stages/train-*/stage.json"), key=lambda path: path.stat().st_mtime)
    training = json.loads(record.read_bytes())
    ours = training["epochs"] * training["pairs"] / training["seconds"]
    theirs = textbook(
        "translate", *map(mirrored, ("multi30k/train.en.gz", "multi30k/train.fr.gz")), "--steps", 6
    ).output["examples_per_second"]
    state(
        "speed of training",
        f"{ours / theirs:.1f}x ({ours:.0f} against {theirs:.1f} pairs a second)",
        f"{target}x",
        ours / theirs >= target,
    )


def french(workspace):
    scores = scored(workspace, "multi30k-en-fr", "--minutes", 5)
    state("lower-cased BLEU", f"{scores['bleu_lowercase']:.1f}", "56, aiming at 60", scores["bleu_lowercase"] >= 56)
    state("cased BLEU", f"{scores['bleu']:.1f}", "within 1", scores["bleu_lowercase"] - scores["bleu"] <= 1)
    speed(workspace, 25)
    ours = run(
        sys.executable, ANSWERING, workspace, "multi30k-en-fr", mirrored("multi30k/test_2016_flickr.en.gz")
    ).output["rate"]
    theirs = textbook("beam", *map(mirrored, ("multi30k/train.en.gz", "multi30k/train.fr.gz"))).output[
        "sentences_per_second"
    ]
    state(
        "beam 5",
        f"{ours / theirs:.0f}x ({ours:.0f} against {theirs:.1f} sentences a second)",
        "30x",
        ours / theirs >= 30,
    )


def german(workspace):
    bleu = scored(workspace, "multi30k-en-de", "--minutes", 5)["bleu_lowercase"]
    state("lower-cased BLEU", f"{bleu:.1f}", 32, bleu >= 32)


def classroom(workspace):
    scored(workspace, "multi30k-en-fr", "--preset", "textbook", "--minutes", 1)
    speed(workspace, 2)


def variants(workspace):
    for options in ([], ["--attention", "none"], ["--teacher-forcing", "fixed"], ["--teacher-forcing", "linear"]):
        scored(workspace, "multi30k-en-fr", "--epochs", 3, "--width", 128, "--use", "network", *options)


run_parts(__doc__, french, german, classroom, variants)
