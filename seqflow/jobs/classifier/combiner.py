"""Weighing a classifier's members by their logits for rows that they had not learnt."""

import numpy as np

from seqflow.core.combiner import Combiner, Mix
from seqflow.jobs.classifier.calibration import Blend, Logits, choose
from seqflow.jobs.classifier.scores import evaluation
from seqflow.text.sentences import Rows

BALANCES = (0.0, 0.25, 0.5, 0.75, 1.0)


class LogitCombiner(Combiner):
    """A mix's parameters are its blend, and how far it favours rare classes."""

    def __init__(self, logits: dict[str, Logits], targets: Rows, class_sizes: list[int], metric: str) -> None:
        self.logits, self.targets, self.class_sizes, self.metric = logits, targets, class_sizes, metric

    def mix(self, names: list[str]) -> Mix:
        blend = Blend.fit({name: self.logits[name] for name in names}, self.targets)
        found = blend.log_probabilities(self.logits)

        def cost(balance: float) -> float:
            answers = {"model": (found, choose(found, self.class_sizes, balance)[0])}
            scores = evaluation(answers, self.targets, np.zeros(len(found), np.uint64), None)
            # Each further weight must win by more than one weight gains by luck (Akaike's rule).
            log_loss = scores.cost("log_loss") + (len(names) - 1) / len(found)
            return log_loss if self.metric == "log_loss" else scores.cost(self.metric) + 1e-6 * log_loss

        costs = {balance: cost(balance) for balance in (BALANCES if self.metric == "macro_f1" else BALANCES[:1])}
        balance = min(costs, key=costs.__getitem__)
        # Logits differ in scale, so a share is counted in units of the member's own calibration.
        units = {name: self.alone[name].parameters[0].weights[name] if len(names) > 1 else 1 for name in names}
        sizes = {name: blend.weights[name] / units[name] for name in names}
        return Mix({name: size / sum(sizes.values()) for name, size in sizes.items()}, costs[balance], (blend, balance))
