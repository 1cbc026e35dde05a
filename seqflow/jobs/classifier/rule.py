"""How probabilities become an answer, and how that answer is judged. There is a rule for one label, and for several."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.calibration import Logits, Targets
from seqflow.text.fingerprints import Fingerprints

Shares = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass
class Rule(ABC):
    """`found` is calibrated log-probabilities, (texts, labels). What is `chosen` has the form of targets."""

    answer: ClassVar[dict[str, Any]]
    """The fields that `named` gives."""

    labels: list[str]
    class_sizes: list[int]

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many it learnt from."""

    @property
    def prior(self) -> Logits:
        return np.asarray(np.log(np.maximum(self.class_sizes, 0.5) / self.rows))

    @abstractmethod
    def tuned(self, found: Logits, targets: Targets, metric: str) -> Self:
        """The rule that does best on these validation rows."""

    @abstractmethod
    def choose(self, found: Logits) -> tuple[Targets, Shares]:
        """Each text's answer, and the probability that it is right."""

    def choose_out_of_sample(self, found: Logits, targets: Targets, units: Fingerprints) -> Targets:
        """The answers for rows that the rule was tuned on, as if it had not been."""
        return self.choose(found)[0]

    @abstractmethod
    def targets(self, given: pd.Series) -> Targets:
        """From a column of labels, which may have some that it never saw."""

    @abstractmethod
    def known(self, targets: Targets) -> tuple[Flags, Targets]:
        """Which rows it could have learnt from, and the targets without labels that it never saw."""

    @abstractmethod
    def matrix(self, targets: Targets) -> Flags:
        """Whether each text has each of its labels: (texts, labels)."""

    @abstractmethod
    def is_right(self, chosen: Targets, targets: Targets) -> Flags: ...

    @abstractmethod
    def evaluation(
        self, answers: dict[str, tuple[Logits, Targets]], targets: Targets, units: Fingerprints
    ) -> Evaluation:
        """answers: by member, what it found and what it chose."""

    @abstractmethod
    def named(self, found: Logits, chosen: Any) -> dict[str, Any]:
        """One text's answer, as users get it."""

    @abstractmethod
    def log_odds(self, found: Logits, chosen: Any) -> Shares:
        """For one answer, in each of several texts."""

    @abstractmethod
    def doubt(self, found: Logits, targets: Targets) -> Shares:
        """Minus the log-probability of each row's label, or of its least likely yes or no."""

    def written(self, targets: Targets) -> list[str]:
        """Each row's labels, for a person to read."""
        return ["; ".join(self.labels[place] for place in np.flatnonzero(row)) for row in self.matrix(targets)]
