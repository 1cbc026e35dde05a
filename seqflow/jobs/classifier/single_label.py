"""One label a text: a softmax chooses among the classes."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.calibration import Logits, Targets, choose
from seqflow.jobs.classifier.labels import respelt, stars_of
from seqflow.jobs.classifier.rule import Flags, Rule, Shares
from seqflow.jobs.classifier.scores import UNKNOWN, evaluation
from seqflow.text.fingerprints import Fingerprints

BALANCES = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass
class SingleLabel(Rule):
    answer: ClassVar[dict[str, Any]] = {"label": str}

    balance: float = 0.0
    """How far it favours rare classes."""

    @property
    def rows(self) -> int:
        return sum(self.class_sizes)

    def tuned(self, found: Logits, targets: Targets, metric: str) -> Self:
        def cost(rule: Self) -> float:
            answers = {"model": (found, rule.choose(found)[0])}
            return rule.evaluation(answers, targets, np.zeros(len(found), np.uint64)).cost(metric)

        return min((replace(self, balance=own) for own in BALANCES), key=cost) if metric == "macro_f1" else self

    def choose(self, found: Logits) -> tuple[Targets, Shares]:
        return choose(found, self.class_sizes, self.balance)

    def targets(self, given: pd.Series) -> Targets:
        return pd.Index(self.labels).get_indexer(pd.Index(respelt(given.tolist(), self.labels)))

    def known(self, targets: Targets) -> tuple[Flags, Targets]:
        return targets != UNKNOWN, targets

    def matrix(self, targets: Targets) -> Flags:
        return np.asarray(targets[:, None] == np.arange(len(self.labels)))

    def is_right(self, chosen: Targets, targets: Targets) -> Flags:
        return np.asarray(chosen == targets)

    def evaluation(
        self, answers: dict[str, tuple[Logits, Targets]], targets: Targets, units: Fingerprints
    ) -> Evaluation:
        return evaluation(answers, targets, units, stars_of(self.labels))

    def named(self, found: Logits, chosen: Any) -> dict[str, Any]:
        return {"label": self.labels[chosen]}

    def log_odds(self, found: Logits, chosen: Any) -> Shares:
        return np.asarray(found[:, chosen] - logsumexp(np.delete(found, chosen, axis=1), axis=1))

    def doubt(self, found: Logits, targets: Targets) -> Shares:
        return np.asarray(-found[np.arange(len(found)), targets])
