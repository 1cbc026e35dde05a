"""What a classifier's answers on test data show, beyond the scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.calibration import Targets, wilson_interval
from seqflow.jobs.classifier.labels import each_label
from seqflow.jobs.classifier.multi_label import MultiLabel
from seqflow.jobs.classifier.predictor import Classifier
from seqflow.jobs.classifier.prepared import Examples, Prepared
from seqflow.jobs.classifier.rule import Rule
from seqflow.jobs.classifier.scores import UNKNOWN, confidence_bins
from seqflow.jobs.classifier.tokens import words_of
from seqflow.text.sentences import Rows

MISTAKES, SHADED_TEXTS, SHADED_WORDS, MOST_IN_MATRIX = 10, 4, 120, 25


def findings(model: Classifier, data: Prepared, test: Examples, on_test: Evaluation) -> dict[str, Any]:
    rows, rule, targets, (found, in_scope) = test.rows, model.rule, model.targets(test), on_test.answers
    chosen, confidence = rule.choose(found)
    is_right = rule.is_right(chosen, targets)
    wrong = [row for row in np.argsort(-confidence, kind="stable") if not is_right[row]][:MISTAKES]

    def outcome(row: int) -> dict[str, str]:
        return {"label": "; ".join(each_label([rows["label"].iloc[row]])), "answer": rule.written(chosen[[row]])[0]}

    details: dict[str, Any] = {
        "classes": _classes(rule, rule.matrix(targets), rule.matrix(chosen)),
        "mistakes": [
            outcome(row)
            | {"place": rows["place"].iloc[row], "text": rows["text"].iloc[row][:400], "confidence": confidence[row]}
            for row in wrong
        ],
        "shaded": [outcome(row) | {"words": words} for row, words in _shaded(model, test, found.argmax(1)).items()],
    }
    if isinstance(rule, MultiLabel):
        headline = _several_labels_headline(rule.matrix(targets), chosen, is_right)
        details["thresholds"] = rule.thresholds
        details["calibration"] = _calibration(np.exp(found).ravel(), rule.matrix(targets).ravel())
    else:
        headline = _headline(rule, targets, is_right)
        details["confusion"] = _confusion(rule.labels, targets, chosen)
        details["calibration"] = _calibration(confidence, is_right)
    result = {
        "headline": headline,
        "test_texts_in_training": len(test) - len(model.unseen(test)),
        "in_scope_share": float(in_scope.mean()),
        "details": details,
    }
    if model.precision:
        result["sure"] = _sure(model, model.is_sure(in_scope, confidence), is_right)
    return result


def _headline(rule: Rule, targets: Rows, is_right: NDArray[np.bool_]) -> str:
    low, high = wilson_interval(int(is_right.sum()), len(targets), z=1.96)
    commonest = int(np.argmax(rule.class_sizes))
    return (
        f"It labels {is_right.mean():.1%} of {len(targets):,} test texts correctly (95% interval: {low:.1%} to "
        f'{high:.1%}). Always answering "{rule.labels[commonest]}" would get {(targets == commonest).mean():.1%}.'
    )


def _several_labels_headline(true: Targets, chosen: Targets, is_right: NDArray[np.bool_]) -> str:
    hits = (true & chosen).sum()
    return (
        f"On {len(true):,} test texts it finds {hits / max(true.sum(), 1):.1%} of the labels, and "
        f"{hits / max(chosen.sum(), 1):.1%} of those that it gives are right. {is_right.mean():.1%} of the texts get "
        "exactly their labels."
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


def _classes(rule: Rule, targets: Targets, chosen: Targets) -> list[dict[str, Any]]:
    """Both are (texts, labels)."""
    true, answered, hits = targets.sum(0), chosen.sum(0), (targets & chosen).sum(0)

    def share(part: int, whole: int) -> float | None:
        return float(part / whole) if whole else None

    return [
        {
            "label": label,
            "learnt": rule.class_sizes[index],
            "tested": int(true[index]),
            "precision": share(hits[index], answered[index]),
            "recall": share(hits[index], true[index]),
            "f1": share(2 * hits[index], true[index] + answered[index]),
        }
        for index, label in enumerate(rule.labels)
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


def _shaded(model: Classifier, test: Examples, chosen: Rows) -> dict[int, list[tuple[str, float]]]:
    """By row, a few texts of readable length, of different answers, with each word's attention."""
    network: Any = model.members["network"] if "network" in model.weights else None
    if not network or network.ensemble.shape.pooling == "last":
        return {}
    lengths = test.rows["text"].str.len().to_numpy()
    by_fit = np.argsort(abs(lengths - 250), kind="stable")
    firsts = np.sort(np.unique(chosen[by_fit], return_index=True)[1])
    shaded = {}
    for row in list(dict.fromkeys([*by_fit[firsts], *by_fit[:SHADED_TEXTS]]))[:SHADED_TEXTS]:
        text = test.rows["text"].iloc[row]
        weights = network.saliency(model.encode([text]).encoded, chosen[row])
        shaded[row] = list(zip(words_of(text), weights.tolist(), strict=False))[:SHADED_WORDS]
    return shaded
