"""Whether new labelled rows are of the same kind as those that the champion learnt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from seqflow.core.contest import shrinkage
from seqflow.jobs.classifier.calibration import wilson_interval
from seqflow.jobs.classifier.labels import label_key, quoted
from seqflow.jobs.classifier.prepared import Examples

if TYPE_CHECKING:
    from seqflow.jobs.classifier.predictor import Classifier


def data_concerns(model: "Classifier", champion: "Classifier", valid: Examples) -> Iterator[str]:
    # Validation data has none of a class that was lost, so no score would show it. A very rare one may go.
    ours, rule = model.rule, champion.rule
    now, total = dict(zip(map(label_key, ours.labels), ours.class_sizes, strict=True)), rule.rows
    least = total * min(0.01, 0.25 / len(rule.labels))
    sizes = zip(rule.labels, rule.class_sizes, strict=True)
    if lost := [label for label, size in sizes if size > least and now.get(label_key(label), 0) < size / 10]:
        yield f"all or nearly all rows of the champion's classes {quoted(lost)} are missing"
    else:
        yield from shrinkage(ours.rows, total, "rows")

    # The champion is calibrated, so on held-out rows its likeliest label's probability is how often that should hold.
    held_out = {name: logits.astype(float) for name, logits in champion.out_of_fold.logits.items()}
    expected = np.exp(champion.blends["model"].log_probabilities(held_out).max(1)).mean()
    by_guessing = float(np.square(rule.class_sizes).sum()) / sum(rule.class_sizes) / total
    is_known, targets = rule.known(champion.targets(valid))
    was_learnt = np.isin(valid.rows["hash"].to_numpy(), champion.out_of_fold.seen)
    is_right = rule.matrix(targets)[np.arange(len(valid)), champion.evaluate(valid).answers.found.argmax(1)]
    for rows, which in ((was_learnt, "rows that it learnt from"), (~was_learnt, "new rows")):
        rows = rows & is_known
        right, count = int(is_right[rows].sum()), int(rows.sum())
        # A few added rows may well be the champion's own mistakes, corrected.
        if count > len(valid) / 5 and wilson_interval(right, count, z=2.5)[1] < (2 * expected + by_guessing) / 3:
            yield (
                f"the labels have changed or are out of step with the texts: the champion agrees with "
                f"{right / count:.0%} of {count:,} {which}, and usually with {expected:.0%}"
            )
            return
