"""Several labels a text: each has a sigmoid and a threshold of its own."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.calibration import Logits, Targets, fifths
from seqflow.jobs.classifier.labels import in_order, indicators, respelt
from seqflow.jobs.classifier.multi_label_scores import evaluation, log_complement, widened
from seqflow.jobs.classifier.rule import Flags, Rule, Shares
from seqflow.jobs.classifier.thresholds import label_thresholds
from seqflow.text.fingerprints import Fingerprints


@dataclass
class MultiLabel(Rule):
    answer: ClassVar[dict[str, Any]] = {"labels": list[str]}

    texts: int
    may_have_none: bool
    """Whether any text that it learnt had no label. If none had, every answer has one too."""
    metric: str = "log_loss"
    thresholds: list[float] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return self.texts

    def tuned(self, found: Logits, targets: Targets, metric: str) -> Self:
        return replace(self, metric=metric, thresholds=label_thresholds(np.exp(found), targets, metric))

    def choose(self, found: Logits) -> tuple[Targets, Shares]:
        margins = found - np.log(self.thresholds)
        chosen = margins >= 0
        if not self.may_have_none:
            chosen[np.arange(len(found)), margins.argmax(1)] = True
        return chosen, np.exp(np.where(chosen, found, log_complement(found)).sum(1))

    def choose_out_of_sample(self, found: Logits, targets: Targets, units: Fingerprints) -> Targets:
        chosen = np.empty(found.shape, bool)
        for inside in fifths(units):
            chosen[inside] = self.tuned(found[~inside], targets[~inside], self.metric).choose(found[inside])[0]
        return chosen

    def targets(self, given: pd.Series) -> Targets:
        """Labels that it never saw have further columns."""
        sets = respelt(given.tolist(), self.labels)
        return indicators(sets, self.labels + in_order(set().union(*sets) - set(self.labels)))

    def known(self, targets: Targets) -> tuple[Flags, Targets]:
        own = self.matrix(targets)
        return np.asarray(own.any(1) | ~targets.any(1)), own

    def matrix(self, targets: Targets) -> Flags:
        return targets[:, : len(self.labels)]

    def is_right(self, chosen: Targets, targets: Targets) -> Flags:
        return np.asarray((widened(chosen, targets, False) == targets).all(1))

    def evaluation(
        self, answers: dict[str, tuple[Logits, Targets]], targets: Targets, units: Fingerprints
    ) -> Evaluation:
        return evaluation(answers, targets, units)

    def named(self, found: Logits, chosen: Any) -> dict[str, Any]:
        return {"labels": [self.labels[place] for place in sorted(np.flatnonzero(chosen), key=lambda at: -found[at])]}

    def log_odds(self, found: Logits, chosen: Any) -> Shares:
        """Summed over the labels that were given. With none, it is the log-odds of there being none."""
        if chosen.any():
            return np.asarray((found - log_complement(found))[:, chosen].sum(1))
        none = log_complement(found).sum(1)
        return np.asarray(none - log_complement(none))

    def doubt(self, found: Logits, targets: Targets) -> Shares:
        return np.asarray(-np.where(targets, found, log_complement(found)).min(1))
