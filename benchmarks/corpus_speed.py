"""`seqflow stats` on IMDB's 50,000 reviews, side by side with the same work in plain Python."""

import argparse
import statistics
import tempfile
from pathlib import Path

import pandas as pd
from common import mirrored, seqflow, state, textbook

SETTINGS = ["--clean", "letters", "--tokens", "word", "--order", "3"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    corpus, line = Path(scratch, "imdb.txt"), Path(scratch, "line.txt")
    with corpus.open("w", encoding="utf-8") as file:
        for split in ("train", "test"):
            # In chunks, because a child process's peak memory starts from this one's.
            for table in pd.read_csv(mirrored(f"imdb/{split}.csv.gz"), chunksize=1000):
                file.writelines(text + "\n" for text in table["text"])
    line.write_text("a text of one line\n", encoding="utf-8")

    ratios, added = [], []
    for round_ in range(options.rounds):
        workspace = Path(scratch, str(round_))
        idle = seqflow(workspace, "stats", line, *SETTINGS)
        ours = seqflow(workspace, "stats", corpus, *SETTINGS)
        peer = textbook("prepare", corpus)
        assert ours.output["data"]["distinct"] == [peer.output[f"distinct_{n}grams"] for n in (1, 2, 3)]
        stages = {stage["name"]: stage["seconds"] for stage in ours.output["stages"]}
        peer_seconds = peer.output["encode_seconds"] + peer.output["ngram_seconds"]
        ratios.append(peer_seconds / sum(stages.values()))
        added.append(ours.peak_megabytes - idle.peak_megabytes)
        print(
            f"stages {sum(stages.values()):.2f} s against {peer_seconds:.1f} s; "
            f"whole command {ours.seconds:.1f} s against {peer.seconds:.1f} s; "
            f"peak {ours.peak_megabytes:.0f} MB against {peer.peak_megabytes:.0f} MB; {stages}"
        )
    ratio = statistics.median(ratios)
    state("speed of all stages", f"{ratio:.1f}x", "6x", ratio >= 6)
    state("memory added by the corpus", f"{max(added):.0f} MB", "under 1,000 MB", max(added) < 1000)
