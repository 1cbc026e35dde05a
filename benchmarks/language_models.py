"""How good a language model gets in a fixed time, and with no options at all."""

import argparse
import tempfile
from pathlib import Path

from common import mirrored, seqflow, state


def train(workspace, *arguments):
    finished = seqflow(workspace, "train", "lm", *arguments)
    stages = {stage["name"]: stage["seconds"] for stage in finished.output["stages"]}
    print(f"      {finished.seconds:.0f} s in all, {stages['train']:.0f} s training, {finished.peak_megabytes:.0f} MB")
    return finished.output


def at_most(title, scores, metric, targets):
    print(f"      {title}, baseline {metric}: {scores['baseline'][metric]:.3f}")
    for member, target in targets.items():
        found = scores[member][metric]
        state(f"{title}, {member} {metric}", f"{found:.3f}", f"at most {target}", found <= target)


def shakespeare(workspace):
    text = mirrored("tinyshakespeare/input.txt").read_bytes()
    head, tail, cut = Path(workspace, "head.txt"), Path(workspace, "tail.txt"), len(text) * 9 // 10
    head.write_bytes(text[:cut])
    tail.write_bytes(text[cut:])
    result = train(workspace, head, "--test", tail, "--tokens", "char", "--clean", "none", "--minutes", 1)
    at_most("Tiny Shakespeare", result["scores"], "loss", {"network": 1.50, "model": 1.47})


def ptb(workspace):
    result = train(workspace, "ptb", "--tokens", "whitespace", "--lines", "--minutes", 5)
    at_most("Penn Treebank", result["scores"], "perplexity", {"network": 100, "model": 85})


def defaults(workspace):
    for data in ("python-docs", mirrored("gutenberg/35-0.txt"), mirrored("chinese_novel/hongloumeng.txt")):
        result = train(workspace, data)
        bits = {member: round(scores["bits_per_character"], 3) for member, scores in result["scores"].items()}
        state(f"{result['name']}, bits a character", bits, "model below baseline", bits["model"] < bits["baseline"])
        print(result["samples"][0]["text"])


PARTS = {part.__name__: part for part in (shakespeare, ptb, defaults)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS)
only = parser.parse_args().only
for name in [only] if only else PARTS:
    with tempfile.TemporaryDirectory() as scratch:
        PARTS[name](scratch)
