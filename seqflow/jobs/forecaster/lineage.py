"""A published forecaster has learnt all its data and cannot be scored on it again, so its record competes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqflow.core.contest import Decision, both_scores, changes, no_comparison
from seqflow.jobs.forecaster.framing import Frame
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.scores import METRICS, Backtest

_NOT_COMPARED = ("horizon", "level")
"""One is checked apart, and the other changes no forecast."""


@dataclass(frozen=True)
class Lineage:
    recipe: dict[str, Any]
    """The settings that would make it again."""
    data: str
    inputs: str
    split: str
    """Digests: of what it predicts, of what else it is given, and of what was held out."""
    costs: dict[str, float]
    """By metric, on validation data, from before it learnt that."""
    points: int

    def cost(self, metric: str, frame: Frame) -> float:
        metric = frame.addable(metric)
        return self.costs[metric] + (self.costs[f"{metric}_bias"] if frame.adds_bias(metric) else 0)

    def changes_from(self, champion: "Lineage") -> str:
        return changes({name: old for name, old in champion.recipe.items() if name not in _NOT_COMPARED}, self.recipe)

    def settings_to_retrain(self, champion: "Lineage") -> dict[str, Any] | None:
        is_outdated = self.data != champion.data and self.changes_from(champion)
        return champion.recipe | {name: self.recipe[name] for name in _NOT_COMPARED} if is_outdated else None

    def contest(self, champion: "Lineage", metric: str, frame: Frame) -> Decision:
        changed = self.changes_from(champion)
        if not changed and (self.data, self.inputs) != (champion.data, champion.inputs):
            return Decision(True, "it has the champion's settings, and has learnt from the data as it is now")
        if self.data != champion.data:
            return no_comparison(f"the champion's settings read this data differently or not at all ({changed})")
        if self.split != champion.split:
            return no_comparison("it holds out other times than the champion")
        if not changed and (asked := changes({"level": champion.recipe["level"]}, self.recipe)):
            return Decision(True, f"it differs from the champion only in how it answers ({asked})")
        new, old = self.cost(metric, frame), champion.cost(metric, frame)
        words = frame.addable(metric) + " plus bias" * frame.adds_bias(metric)
        return Decision(new < old - 1e-6 * abs(old), both_scores(new, old, words))


def validation_costs(
    whole: Backtest, sample: Backtest, forecast: Values, answers: dict[str, Values]
) -> dict[str, float]:
    """For all of `whole`, so that runs with different samples compare. `forecast` is for `sample`.

    A member whose `answers` are complete shows how the two differ.
    """
    costs = {f"{metric}_bias": sample.bias(sample.defined(metric), forecast) for metric in ("mae", "mase")}
    complete = [name for name, found in answers.items() if len(whole) > len(sample) and np.isfinite(found).all()]
    for metric in METRICS:
        costs[metric] = sample.cost(own := sample.defined(metric), forecast)
        for name in complete[-1:]:
            costs[metric] *= whole.cost(own, answers[name]) / (sample.cost(own, (sample.predictions or {})[name]) or 1)
    return costs
