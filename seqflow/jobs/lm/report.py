"""A language model's report."""

import math
from collections.abc import Iterator
from typing import Any

from seqflow.jobs.lm.job import pruning_words
from seqflow.report.blocks import Block, Paragraph, Sample, Section
from seqflow.report.corpus import cleaning_notes, ngram_section, reading_section
from seqflow.report.page import Contents
from seqflow.report.training import learning_section, scores_section
from seqflow.report.wording import overlap_notes


def contents(metadata: dict[str, dict[str, Any]]) -> Contents:
    evaluation = metadata["evaluate"]
    scores = scores_section(evaluation)
    scores.blocks.append(
        Paragraph(
            f"Lower is better. The baseline is a Kneser-Ney model of order {len(metadata['statistics']['top'])}. "
            "Loss and perplexity are for each token, so only bits per character compares across kinds of token."
        )
    )
    scores.blocks += [Paragraph(words) for words in [pruning_words(evaluation.get("pruning"))] if words]
    sections = [
        scores,
        reading_section(metadata["clean"], metadata["tokenize"]),
        ngram_section(metadata["statistics"], metadata["tokenize"]),
        *([_learning(metadata["train"], evaluation)] if "train" in metadata else []),
        Section("Samples", [_sample(sample) for sample in evaluation["samples"]]),
    ]
    return Contents(
        evaluation["verdict"],
        [*cleaning_notes(metadata["clean"]), *_split_notes(metadata), *overlap_notes(evaluation)],
        sections,
    )


def _split_notes(metadata: dict[str, dict[str, Any]]) -> Iterator[str]:
    if (unused := metadata["split"]["unused_characters"] / metadata["clean"]["characters"]) >= 0.01:
        yield f"The counts in --split leave the last {unused:.0%} of the text unused."
    if "train" in metadata and (tokens := metadata["tokenize"]["splits"]["valid"]) < 100:
        yield f"Validation text of {tokens} tokens is too little to choose a model by. Give more text."


def _learning(training: dict[str, Any], evaluation: dict[str, Any]) -> Section:
    section = learning_section(training)
    comparison = (
        f"Its perplexity is {training['train_perplexity']:.2f} on training text and "
        f"{evaluation['scores']['network']['perplexity']:.2f} on test text. The second is the one that counts."
    )
    if training["best_check"] < len(training["checks"]) - 1:
        last = training["checks"][-1]
        comparison += (
            f" Training went on past those weights, to a perplexity of {math.exp(last['train_loss']):.2f} on training "
            f"text and {math.exp(last['valid_loss']):.2f} on validation text."
        )
    section.blocks.insert(1, Paragraph(comparison))
    return section


def _sample(sample: dict[str, Any]) -> Block:
    caption = f"At temperature {sample['temperature']:g}. The prompt, in bold, is from the validation text."
    return Sample(caption, sample["prompt"], sample["text"].removeprefix(sample["prompt"]))
