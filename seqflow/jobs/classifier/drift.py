"""Whether new labelled rows are of the same kind as those that the champion learnt."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from seqflow.core.contest import shrinkage
from seqflow.jobs.classifier.calibration import wilson_interval
from seqflow.jobs.classifier.labels import label_key, quoted
from seqflow.jobs.classifier.prepared import Examples
from seqflow.jobs.classifier.scores import UNKNOWN

if TYPE_CHECKING:
    from seqflow.jobs.classifier.predictor import Classifier


def data_concerns(model: "Classifier", champion: "Classifier", valid: Examples) -> Iterator[str]:
    # Validation data has none of a class that was lost, so no score would show it. A very rare one may go.
    now, total = dict(zip(map(label_key, model.labels), model.class_sizes, strict=True)), sum(champion.class_sizes)
    least = total * min(0.01, 0.25 / len(champion.labels))
    sizes = zip(champion.labels, champion.class_sizes, strict=True)
    if lost := [label for label, size in sizes if size > least and now.get(label_key(label), 0) < size / 10]:
        yield f"all or nearly all rows of the champion's classes {quoted(lost)} are missing"
    else:
        yield from shrinkage(sum(model.class_sizes), total, "rows")

    # The champion is calibrated, so its confidence on held-out rows is the share that it should get right.
    held_out = {name: logits.astype(float) for name, logits in champion.out_of_fold.logits.items()}
    expected = champion.choose(champion.blends["model"].log_probabilities(held_out))[1].mean()
    by_guessing = float(np.square(champion.class_sizes).sum()) / total**2
    targets, was_learnt = champion.targets(valid), np.isin(valid.rows["hash"].to_numpy(), champion.out_of_fold.seen)
    is_right = champion.choose(champion.evaluate(valid).answers)[0] == targets
    for rows, which in ((was_learnt, "rows that it learnt from"), (~was_learnt, "new rows")):
        rows = rows & (targets != UNKNOWN)
        right, count = int(is_right[rows].sum()), int(rows.sum())
        # A few added rows may well be the champion's own mistakes, corrected.
        if count > len(valid) / 5 and wilson_interval(right, count, z=2.5)[1] < (2 * expected + by_guessing) / 3:
            yield (
                f"the labels have changed or are out of step with the texts: the champion agrees with "
                f"{right / count:.0%} of {count:,} {which}, and usually with {expected:.0%}"
            )
            return
