"""Whether one model has beaten another."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from seqflow.core.scores import Evaluation


class Decision(NamedTuple):
    promote: bool
    reason: str
    needs_a_person: bool = False
    """Whether later runs will fare no better, until someone accepts this one or mends the data."""
    held_back: bool = False
    """Whether that is because the data is suspect."""


def no_comparison(why: str) -> Decision:
    return Decision(False, f"{why}, so no fair comparison exists", needs_a_person=True)


def judge(
    new: Evaluation, old: Evaluation, metric: str, answering: tuple[dict[str, Any], ...] = ({}, {}), gain: str = ""
) -> Decision:
    """A lead that chance could explain moves nothing.

    `answering` is the old model's and the new one's. No score shows a change there, so it wins unless clearly worse.
    So does a `gain`, such as a new class.
    """
    low, high = new.lead_interval(metric, "model", old) or (0, 0)
    rounding, scores = 1e-6 * abs(old.cost(metric)), both_scores(new.cost(metric), old.cost(metric), metric)
    if gain and high >= -rounding:
        return Decision(True, f"{gain}, and {scores}")
    if low > rounding or high < -rounding:
        return Decision(low > rounding, scores)
    if asked := changes(*answering):
        return Decision(True, f"it answers as was asked ({asked}), and {scores}")
    return Decision(False, f"{scores}, a difference that chance could explain")


def changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    changed = (name for name in old if old[name] != new.get(name))
    return ", ".join(f"{name} {old[name]} → {new.get(name)}".replace("None", "unset") for name in changed)


def both_scores(new: float, old: float, metric: str) -> str:
    return (
        f"it scores {abs(new):.5g} {metric.replace('_', ' ')} against the champion's {abs(old):.5g}, "
        "on validation data that neither was trained on"
    )


def shrinkage(now: int, before: int, unit: str) -> Iterator[str]:
    """The concern, if an export has been cut short."""
    if now < 0.7 * before:
        yield f"the data has {now:,} {unit}, and the champion learnt from {before:,}"
