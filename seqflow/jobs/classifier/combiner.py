"""Weighing a classifier's members by their logits for rows that they had not learnt."""

import numpy as np

from seqflow.core.combiner import Combiner, Mix
from seqflow.jobs.classifier.calibration import Blend, Logits, Targets
from seqflow.jobs.classifier.rule import Rule


class LogitCombiner(Combiner):
    """A mix's parameters are its blend, and the rule as it was tuned for that."""

    def __init__(self, logits: dict[str, Logits], targets: Targets, rule: Rule, metric: str) -> None:
        self.logits, self.targets, self.rule, self.metric = logits, targets, rule, metric

    def mix(self, names: list[str]) -> Mix:
        blend = Blend.fit({name: self.logits[name] for name in names}, self.targets)
        found = blend.log_probabilities(self.logits)
        rule = self.rule.tuned(found, self.targets, self.metric)
        answers = {"model": (found, rule.choose(found)[0])}
        scores = rule.evaluation(answers, self.targets, np.zeros(len(found), np.uint64))
        # Each further weight must win by more than one weight gains by luck (Akaike's rule).
        log_loss = scores.cost("log_loss") + (len(names) - 1) / len(found)
        cost = log_loss if self.metric == "log_loss" else scores.cost(self.metric) + 1e-6 * log_loss
        # Logits differ in scale, so a share is counted in units of the member's own calibration.
        units = {name: self.alone[name].parameters[0].weights[name] if len(names) > 1 else 1 for name in names}
        sizes = {name: blend.weights[name] / units[name] for name in names}
        return Mix({name: size / sum(sizes.values()) for name, size in sizes.items()}, cost, (blend, rule))
