"""Whether a new model should replace the champion."""

from collections.abc import Sized
from typing import Any, NamedTuple

from seqflow.core.inputs import Lineage, Model
from seqflow.core.scores import FEWEST_BLOCKS, Evaluation


class Decision(NamedTuple):
    promote: bool
    reason: str
    needs_a_person: bool = False
    """Whether later runs will fare no better, until someone accepts this one or mends the data."""
    held_back: bool = False
    """Whether that is because the data is suspect."""


def no_comparison(why: str) -> Decision:
    return Decision(False, f"{why}, so no fair comparison exists", needs_a_person=True)


def contest(challenger: Model, champion: Model, valid: Sized, metric: str) -> Decision:
    """Compare the two on validation data that neither was fitted to. A lead that chance could explain moves nothing."""
    if why := incompatibility(challenger, champion, metric):
        return no_comparison(why)
    if (ours := _lineage(challenger)) and (theirs := _lineage(champion)):
        return _by_lineage(ours, theirs, metric)
    too_little = no_comparison("the two were trained on nearly all the validation data")
    if not len(fair := champion.unseen(challenger.unseen(valid))):
        return too_little
    new, old = challenger.evaluate(fair), champion.evaluate(fair)
    if new.blocks < FEWEST_BLOCKS:
        return too_little
    return judge(new, old, metric, _changes(getattr(champion, "answering", {}), getattr(challenger, "answering", {})))


def judge(new: Evaluation, old: Evaluation, metric: str, asked: str = "") -> Decision:
    """`asked` names a change in how it answers. No score shows that, so it then wins unless it is clearly worse."""
    low, high = new.lead_interval(metric, "model", old) or (0, 0)
    rounding = 1e-6 * abs(old.cost(metric))
    scores = _scores(new.cost(metric), old.cost(metric), metric)
    if low > rounding or high < -rounding:
        return Decision(low > rounding, scores)
    if asked:
        return Decision(True, f"it answers as was asked ({asked}), and {scores}")
    return Decision(False, f"{scores}, a difference that chance could explain")


def _by_lineage(ours: Lineage, theirs: Lineage, metric: str) -> Decision:
    changed = _changed_settings(ours, theirs)
    if not changed and (ours.data, ours.inputs) != (theirs.data, theirs.inputs):
        return Decision(True, "it has the champion's settings, and has learnt from the data as it is now")
    if ours.data != theirs.data:
        return no_comparison(f"with the champion's settings ({changed}) this data is read differently or not at all")
    if ours.split != theirs.split:
        return no_comparison("it holds out other times than the champion")
    if not changed and (asked := _changes({"level": theirs.recipe["level"]}, {"level": ours.recipe["level"]})):
        return Decision(True, f"it differs from the champion only in how it answers ({asked})")
    new, old = ours.costs[metric], theirs.costs[metric]
    return Decision(new < old - 1e-6 * abs(old), _scores(new, old, metric))


def outdated_recipe(challenger: Model, champion: Model, metric: str) -> dict[str, Any] | None:
    """The champion's settings, if they must first be trained on the challenger's data to compete."""
    ours, theirs = _lineage(challenger), _lineage(champion)
    if not ours or not theirs or incompatibility(challenger, champion, metric):
        return None
    if ours.data == theirs.data or not _changed_settings(ours, theirs):
        return None
    return theirs.recipe | {name: ours.recipe[name] for name in ("horizon", "level")}


def _lineage(model: Model) -> Lineage | None:
    return getattr(model, "lineage", None)


def _changed_settings(ours: Lineage, theirs: Lineage) -> str:
    """Horizons that would matter have been objected to already."""
    return _changes({name: old for name, old in theirs.recipe.items() if name not in ("horizon", "level")}, ours.recipe)


def _changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    changed = (name for name in old if old[name] != new.get(name))
    return ", ".join(f"{name} {old[name]} → {new.get(name)}".replace("None", "unset") for name in changed)


def incompatibility(challenger: Model, champion: Model, metric: str) -> str | None:
    return (
        "the champion does another job"
        if challenger.job != champion.job
        else challenger.incompatibility(champion, metric)
    )


def _scores(new: float, old: float, metric: str) -> str:
    return (
        f"it scores {abs(new):.5g} {metric.replace('_', ' ')} against the champion's {abs(old):.5g}, "
        "on validation data that neither was trained on"
    )


def validation_cost(model: Model, valid: Sized, metric: str) -> float:
    """Lower is better."""
    return lineage.costs[metric] if (lineage := _lineage(model)) else model.evaluate(valid).cost(metric)
