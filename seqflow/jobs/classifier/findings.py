"""What a classifier's answers on test data show, beyond the scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.calibration import wilson_interval
from seqflow.jobs.classifier.predictor import Classifier
from seqflow.jobs.classifier.prepared import Examples, Prepared
from seqflow.jobs.classifier.scores import UNKNOWN, confidence_bins
from seqflow.jobs.classifier.tokens import words_of
from seqflow.text.sentences import Rows

MISTAKES, SHADED_TEXTS, SHADED_WORDS, MOST_IN_MATRIX = 10, 4, 120, 25


def findings(model: Classifier, data: Prepared, test: Examples, on_test: Evaluation) -> dict[str, Any]:
    rows, targets = test.rows, model.targets(test)
    chosen, confidence = model.choose(on_test.answers)
    is_right = chosen == targets
    wrong = [row for row in np.argsort(-confidence, kind="stable") if not is_right[row]][:MISTAKES]
    details = {
        "classes": _classes(model, targets, chosen),
        "confusion": _confusion(model.labels, targets, chosen),
        "calibration": _calibration(confidence, is_right),
        "mistakes": [
            rows.iloc[row][["place", "label"]].to_dict()
            | {"text": rows["text"].iloc[row][:400], "answer": model.labels[chosen[row]], "confidence": confidence[row]}
            for row in wrong
        ],
        "shaded": _shaded(model, test, chosen),
    }
    found = {
        "headline": _headline(model, targets, is_right),
        "test_texts_in_training": len(test) - len(model.unseen(test)),
        "details": details,
    }
    if model.precision:
        found["sure"] = _sure(model, model.is_sure(model.encode(rows["text"].tolist()), confidence), is_right)
    return found


def _headline(model: Classifier, targets: Rows, is_right: NDArray[np.bool_]) -> str:
    low, high = wilson_interval(int(is_right.sum()), len(targets), z=1.96)
    commonest = int(np.argmax(model.class_sizes))
    return (
        f"It labels {is_right.mean():.1%} of {len(targets):,} test texts correctly (95% interval: {low:.1%} to "
        f'{high:.1%}). Always answering "{model.labels[commonest]}" would get {(targets == commonest).mean():.1%}.'
    )


def _sure(model: Classifier, is_sure: NDArray[np.bool_], is_right: NDArray[np.bool_]) -> dict[str, Any]:
    sure = {
        "target": model.precision,
        "threshold": model.threshold,
        "answered": float(is_sure.mean()),
        "precision": float(is_right[is_sure].mean()) if is_sure.any() else None,
    }
    return sure | {"summary": _sure_sentence(sure)}


def _sure_sentence(sure: dict[str, Any]) -> str:
    if sure["threshold"] is None:
        return f"No confidence reached {sure['target']:.1%} precision on validation data, so no answer is marked sure."
    right = "" if sure["precision"] is None else f", and {sure['precision']:.1%} of those are right"
    return (
        f"For {sure['target']:.1%} precision, an answer is sure from a confidence of {sure['threshold']:.1%}. "
        f"On test data {sure['answered']:.1%} of answers are sure{right}."
    )


def _classes(model: Classifier, targets: Rows, chosen: Rows) -> list[dict[str, Any]]:
    count = len(model.labels)
    true, answered = np.bincount(targets[targets != UNKNOWN], minlength=count), np.bincount(chosen, minlength=count)
    hits = np.bincount(chosen[chosen == targets], minlength=count)

    def share(part: int, whole: int) -> float | None:
        return float(part / whole) if whole else None

    return [
        {
            "label": label,
            "learnt": model.class_sizes[index],
            "tested": int(true[index]),
            "precision": share(hits[index], answered[index]),
            "recall": share(hits[index], true[index]),
            "f1": share(2 * hits[index], true[index] + answered[index]),
        }
        for index, label in enumerate(model.labels)
    ]


def _confusion(labels: list[str], targets: Rows, chosen: Rows) -> dict[str, Any]:
    """Of the classes that are most often part of a mistake, if there are too many to draw."""
    matrix = np.zeros((len(labels), len(labels)), int)
    np.add.at(matrix, (targets[targets != UNKNOWN], chosen[targets != UNKNOWN]), 1)
    mistakes = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_IN_MATRIX])
    return {"labels": [labels[index] for index in shown], "counts": matrix[np.ix_(shown, shown)].tolist()}


def _calibration(confidence: NDArray[np.float64], is_right: NDArray[np.bool_]) -> list[dict[str, float]]:
    bins = confidence_bins(confidence)
    return [
        {"confidence": confidence[inside].mean(), "accuracy": is_right[inside].mean(), "texts": int(inside.sum())}
        for inside in (bins == index for index in np.unique(bins))
    ]


def _shaded(model: Classifier, test: Examples, chosen: Rows) -> list[dict[str, Any]]:
    """A few texts of readable length, of different answers, with each word's attention."""
    network: Any = model.members["network"] if "network" in model.weights else None
    if not network or network.ensemble.shape.pooling == "last":
        return []
    lengths = test.rows["text"].str.len().to_numpy()
    by_fit = np.argsort(abs(lengths - 250), kind="stable")
    firsts = np.sort(np.unique(chosen[by_fit], return_index=True)[1])
    shaded = []
    for row in list(dict.fromkeys([*by_fit[firsts], *by_fit[:SHADED_TEXTS]]))[:SHADED_TEXTS]:
        text = test.rows["text"].iloc[row]
        weights = network.saliency(model.encode([text]).encoded, chosen[row])
        words = list(zip(words_of(text), weights.tolist(), strict=False))[:SHADED_WORDS]
        shaded.append({"words": words, "label": test.rows["label"].iloc[row], "answer": model.labels[chosen[row]]})
    return shaded
