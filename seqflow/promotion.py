"""Whether a new model should replace the champion."""

from collections.abc import Sized
from typing import NamedTuple

from seqflow.contract import Model
from seqflow.scores import FEWEST_BLOCKS


class Decision(NamedTuple):
    promote: bool
    reason: str


def contest(challenger: Model, champion: Model, valid: Sized, metric: str) -> Decision:
    """Compare the two on the validation data that neither was trained on. A tie keeps the champion."""
    is_same_job = challenger.job == champion.job
    if objection := challenger.objection(champion, metric) if is_same_job else "the champion does another job":
        return Decision(False, f"{objection}, so no fair comparison exists")
    too_little = Decision(False, "the two were trained on nearly all the validation data, so no fair comparison exists")
    if not len(fair := champion.unseen(challenger.unseen(valid))):
        return too_little
    new, old = challenger.evaluate(fair), champion.evaluate(fair)
    if new.blocks < FEWEST_BLOCKS:
        return too_little
    new_cost, old_cost = new.cost(metric), old.cost(metric)
    return Decision(
        # The margin is rounding error, which must not break a tie.
        new_cost < old_cost - 1e-6 * abs(old_cost),
        f"it scores {abs(new_cost):.5g} {metric.replace('_', ' ')} against the champion's {abs(old_cost):.5g}, "
        "on validation data that neither was trained on",
    )
