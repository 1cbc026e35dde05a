"""Whether a new model should replace the champion."""

from collections.abc import Sized
from typing import Any, NamedTuple

from seqflow.contract import Lineage, Model
from seqflow.scores import FEWEST_BLOCKS


class Decision(NamedTuple):
    promote: bool
    reason: str


def contest(challenger: Model, champion: Model, valid: Sized, metric: str) -> Decision:
    """Compare the two on the validation data that neither was trained on. A tie keeps the champion."""
    if objection := _objection(challenger, champion, metric):
        return Decision(False, f"{objection}, so no fair comparison exists")
    if (ours := _lineage(challenger)) and (theirs := _lineage(champion)):
        if _same_settings(ours, theirs) and (ours.data, ours.inputs) != (theirs.data, theirs.inputs):
            return Decision(True, "it has the champion's settings, and has learnt from the data as it is now")
        if ours.data == theirs.data:
            return _by_cost(ours.costs[metric], theirs.costs[metric], metric)
        return Decision(False, "the champion's settings have no model of this data, so no fair comparison exists")
    too_little = Decision(False, "the two were trained on nearly all the validation data, so no fair comparison exists")
    if not len(fair := champion.unseen(challenger.unseen(valid))):
        return too_little
    new, old = challenger.evaluate(fair), champion.evaluate(fair)
    if new.blocks < FEWEST_BLOCKS:
        return too_little
    return _by_cost(new.cost(metric), old.cost(metric), metric)


def outdated_recipe(challenger: Model, champion: Model, metric: str) -> dict[str, Any] | None:
    """The champion's settings, if they must first be trained on the challenger's data to compete."""
    ours, theirs = _lineage(challenger), _lineage(champion)
    if not ours or not theirs or _objection(challenger, champion, metric):
        return None
    if ours.data == theirs.data or _same_settings(ours, theirs):
        return None
    return theirs.recipe | {"horizon": ours.recipe["horizon"]}


def _lineage(model: Model) -> Lineage | None:
    return getattr(model, "lineage", None)


def _same_settings(ours: Lineage, theirs: Lineage) -> bool:
    """Horizons that would matter have been objected to already."""
    return ours.recipe | {"horizon": None} == theirs.recipe | {"horizon": None}


def _objection(challenger: Model, champion: Model, metric: str) -> str | None:
    if challenger.job != champion.job:
        return "the champion does another job"
    objection = challenger.objection(champion, metric)
    if not objection and (ours := _lineage(challenger)) and (theirs := _lineage(champion)):
        if ours.newest < theirs.newest:
            return "its data ends before the champion's"
        if ours.data == theirs.data and ours.split != theirs.split:
            return "it holds out other times than the champion"
    return objection


def _by_cost(new_cost: float, old_cost: float, metric: str) -> Decision:
    return Decision(
        # The margin is rounding error, which must not break a tie.
        new_cost < old_cost - 1e-6 * abs(old_cost),
        f"it scores {abs(new_cost):.5g} {metric.replace('_', ' ')} against the champion's {abs(old_cost):.5g}, "
        "on validation data that neither was trained on",
    )


def validation_cost(model: Model, valid: Sized, metric: str) -> float:
    """Lower is better."""
    return lineage.costs[metric] if (lineage := _lineage(model)) else model.evaluate(valid).cost(metric)
